"""A real AG2 conversation with no language model: a clerk proposes a refund, and the person's proxy runs it."""

import json
import re
from typing import Any

from pausepoint import AG2Agent, BaseAgent
from pausepoint.demo.rules import Money

_HELP = "I am an AG2 agent that follows rules, not a language model. Try: refund 100 to Ada"
_REQUEST = re.compile(r"\brefund\s+\$?(\d{1,9}(?:\.\d\d?)?)(?:\s+to\s+(\w+))?", re.IGNORECASE)


def refund(customer: str, amount: Money) -> str:
    return f"Refunded {amount:.2f} to {customer}. The demo moves no money."


def _clerk(recipient: Any, messages: list[dict[str, Any]], sender: Any, config: Any) -> tuple[bool, Any]:
    last = messages[-1]
    if last["role"] == "tool":
        return True, last["content"]
    if request := _REQUEST.search(last["content"]):
        arguments = json.dumps({"customer": request[2] or "Ada", "amount": request[1]})
        function = {"name": "refund", "arguments": arguments}
        return True, {
            "tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}]
        }
    return True, "I made no refund. Name another amount if you like." if "tool_responses" in last else _HELP


def _agents() -> tuple[Any, Any]:
    from autogen import ConversableAgent

    clerk = ConversableAgent("clerk", llm_config=False, human_input_mode="NEVER")
    clerk.register_reply(ConversableAgent, _clerk)
    proxy = ConversableAgent(
        "person", llm_config=False, human_input_mode="ALWAYS", is_termination_msg=_is_text
    )
    proxy.register_for_execution()(refund)
    return proxy, clerk


def _is_text(message: dict[str, Any]) -> bool:
    """Approving what the clerk merely says ends the chat."""
    return not message.get("tool_calls")


def build() -> BaseAgent:
    return AG2Agent(
        "ag2", _agents, description="An AG2 conversation: each of its human-input turns is a pause."
    )
