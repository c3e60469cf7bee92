"""The mapping between AG2's messages and turns. Nothing here needs AG2."""

import json
import subprocess
import sys
from datetime import date
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from pausepoint.conversation.thread import Thread
from pausepoint.core import resolver
from pausepoint.core.answers import Answer
from pausepoint.core.call import Verdict
from pausepoint.core.rules import Rules, User
from pausepoint.core.scope import ScopeKey
from pausepoint.engines.ag2 import messages, turns
from pausepoint.errors import InvalidAnswer, InvalidValue


def refund(amount: Annotated[float, Field(gt=0)], on: date | None = None): ...


TOOLS = {"refund": refund}
FUNCTION = {"name": "refund", "arguments": '{"amount": 19.99}'}
SHOWN = {"tool": "refund", "arguments": {"amount": 19.99}}
CALL = {"content": None, "tool_calls": [{"id": "c1", "function": FUNCTION}]}
TWO = {"content": None, "tool_calls": [{"id": name, "function": FUNCTION} for name in ("c1", "c2")]}


def decided(message, reply, decision=None):
    thread = Thread(key=ScopeKey("a", "ada", "t"), now=0)
    turn = turns.open_turn(message, TOOLS, Rules())
    thread.add(turn)
    answer = Answer({"reply": reply, "decision": decision})
    (ruling,) = resolver.resolve_one(thread, turn, answer, turns.TurnSignature(TOOLS), User("ada"))
    return thread.apply(turn.id, ruling.event, **ruling.changes)


def test_neither_the_mapping_nor_a_declared_agent_imports_ag2():
    program = (
        "import sys, pausepoint.ag2, pausepoint.demo.ag2 as demo, asyncio;"
        "from pausepoint.engines.ag2 import turns;"
        "turns.open_turn({'content': 'Hi'}, {}, demo.build().rules);"
        "asyncio.run(demo.build().start());"
        "sys.exit('autogen' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("message", "artefact"),
    [
        ({"content": "Hi"}, "Hi"),
        ({"content": [{"type": "text", "text": "See"}, {"type": "image_url"}]}, "See\n[image_url]"),
        (CALL, SHOWN),
        ({**CALL, "content": "I will."}, SHOWN),
        (TWO, [SHOWN, SHOWN]),
        ({**TWO, "function_call": FUNCTION}, SHOWN),
        ({"function_call": {"name": "ping", "arguments": ""}}, {"tool": "ping", "arguments": {}}),
    ],
)
def test_the_artefact_is_what_would_run(message, artefact):
    assert messages.artefact_of(message) == artefact
    assert messages.artefact_of(messages.rewritten(message, artefact)) == artefact


@pytest.mark.parametrize(
    "arguments", ['{"amount": 1', "[]", "NaN", '{"a": 1e999}', 7, f'{{"a": "{"x" * 500_000}"}}'], ids=range(6)
)
def test_unusable_arguments_are_shown_to_nobody(arguments):
    with pytest.raises(InvalidValue):
        turns.open_turn({"function_call": {"name": "refund", "arguments": arguments}}, TOOLS, Rules())


@given(st.sampled_from(["", " ", "yes", "exit"]) | st.text(), st.sampled_from([None, "approve", "reject"]))
def test_only_an_approval_goes_ahead_whatever_the_words(reply, decision):
    words = turns.words_for(decided(CALL, reply, decision), runs_code=True)
    approves = decision == "approve" or (decision is None and reply == "")
    assert words is None if approves else words


def test_an_edit_takes_the_arguments_or_the_whole_artefact():
    arguments = {"amount": 5, "on": "2030-01-02"}
    whole = {**SHOWN, "arguments": arguments}
    for reply in (arguments, whole):
        assert decided(CALL, json.dumps(reply), "override").edited == {"message": whole}
    assert decided(TWO, json.dumps([SHOWN, whole]), "override").edited == {"message": [SHOWN, whole]}


def test_an_edit_that_changes_nothing_approves_and_is_no_remark():
    turn = decided(CALL, '{"amount": 19.99}', "override")
    assert turn.decision.verdict is Verdict.APPROVE
    assert turns.annotated(turn, {"content": "Paid."}) == {"content": "Paid."}


@pytest.mark.parametrize(
    ("message", "reply", "said"),
    [
        (CALL, "make it five", "as a JSON object"),
        (CALL, "", "as a JSON object"),
        (CALL, "{}", "amount: Field required"),
        (CALL, '{"amount": "5"}', "amount: Input should be a valid number"),
        (CALL, '{"amount": -5}', "greater than 0"),
        (CALL, '{"amount": 5, "to": "me"}', "to: not a parameter"),
        (CALL, '{"amount": 5, "field_1": 1}', "field_1: not a parameter"),
        (CALL, '{"tool": "wire", "arguments": {"amount": 5}}', "only the arguments"),
        (TWO, json.dumps([SHOWN]), "all 2"),
        (TWO, json.dumps([SHOWN, 1]), "only the arguments"),
        ({"function_call": {"name": "gone"}}, '{"a": 1}', "no tool named 'gone'"),
        ({"content": "Hi"}, " ", "needs the revised message"),
    ],
)
def test_a_bad_edit_is_refused_with_its_reason(message, reply, said):
    with pytest.raises(InvalidAnswer, match=said):
        decided(message, reply, "override")
