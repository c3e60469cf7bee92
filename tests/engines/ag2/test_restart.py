from pathlib import Path

import httpx
import pytest

from tests.support.page import entry
from tests.support.waiting import eventually

AGENTS = """
import json, os
from pydantic import BaseModel
from typing import Annotated
from autogen import ConversableAgent
from pausepoint import AG2Agent

class Money(BaseModel):
    amount: float

def refund(money: Annotated[Money, "How much"]) -> str:
    with open("effects", "a") as effects:
        print(money.amount, file=effects)
    if money.amount == 13:
        os._exit(1)
    return "Refunded."

def clerk(recipient, messages, sender, config):
    if not messages[-1]["content"].isdigit():
        return True, f"After {len(messages)}: {messages[-1]['content']}"
    function = {"name": "refund", "arguments": json.dumps({"money": {"amount": int(messages[-1]["content"])}})}
    return True, {"tool_calls": [{"id": "c", "function": function}]}

def build():
    assistant = ConversableAgent("clerk", llm_config=False, human_input_mode="NEVER")
    assistant.register_reply(ConversableAgent, clerk)
    proxy = ConversableAgent("person", llm_config=False, human_input_mode="ALWAYS")
    proxy.register_for_execution()(refund)
    return proxy, assistant

office = AG2Agent("office", build)
"""


def test_a_turn_survives_a_restart_and_a_tool_that_dies_with_its_process_is_never_repeated(spawn):
    Path("agents.py").write_text(AGENTS)
    server = spawn("agents.py", PAUSEPOINT_LEASE_SECONDS=2)
    page = server.page()
    page.say("500")
    server.kill()
    server.start()
    edited = page.resume({"decision": "override", "reply": '{"money": {"amount": 450}}'})
    assert edited.text.startswith("After 3: A person edited")
    assert Path("effects").read_text() == "450.0\n"

    page.resume({"reply": "13"})
    approval = page.body(resume=[entry(page.interrupts[0], {"reply": ""})])
    with pytest.raises(httpx.TransportError):
        page.send(approval)
    server.kill()
    server.start()
    eventually(lambda: page.stored()["pauses"])
    page.send(approval)
    assert page.messages[-2]["content"].startswith("After 7: Outcome unknown")
    assert page.resume({"reply": "Still there?"}).text == "After 9: Still there?"
    assert Path("effects").read_text() == "450.0\n13.0\n"
    assert [pause.status for pause in server.client().inbox("unknown")] == ["unknown"]
    assert server.verify()["ok"]
