"""What a run request asks of its thread, without a server."""

import pytest

from pausepoint.agui.admission import admit
from pausepoint.core import resolver
from pausepoint.core.answers import Answer
from pausepoint.errors import InvalidAnswer
from tests.support import build
from tests.support.build import OWNER, assistant, holder, ids, pause, request, thread, tool, user

U1, U2, A1 = user("u1"), user("u2"), assistant("a1")
YES, NO = {"approved": True}, {"approved": False}
HELD, OPEN, DONE = holder("c"), pause(), pause(status="succeeded")
STORED = {"forwardedProps": {"history": "stored"}}


def admitted(stored, sent):
    return admit(stored, sent, OWNER, {})


def declined(**options):
    """A thread whose owner has declined its call."""
    stored = thread(U1, OPEN, A1, **options)
    return build.apply(stored, resolver.resolve_one(stored, stored.calls["c"], Answer(NO), None, OWNER))


@pytest.mark.parametrize(
    ("call", "sent", "answer", "unknown"),
    [
        (OPEN, request(resume={"p_c": YES}), Answer(YES), []),
        (OPEN, request(resume={"p_c": None}), Answer(cancelled=True), []),
        (OPEN, request(U1, HELD, tool("c", "yes")), Answer(content="yes"), []),
        (OPEN, request(U1, HELD, tool("c", "yes"), U2), Answer(content="yes"), []),
        (OPEN, request(tool("c", "first"), tool("c", "last")), Answer(content="last"), []),
        (OPEN, request(tool("c", NO), resume={"p_c": YES}), Answer(YES), []),
        (OPEN, request(tool("c", "", error="closed")), Answer(content="", error="closed"), []),
        (OPEN, request(tool("x", YES), resume={"p_y": YES}), None, ["x", "p_y"]),
        (OPEN, request(holder("x"), tool("x", "old"), U2), None, []),
        (DONE, request(U1, HELD, tool("c", "yes")), Answer(content="yes"), []),
        (DONE, request(U1, DONE), None, []),
        (DONE, request(U1, HELD, tool("c", DONE.result)), None, []),
        (DONE, request(U1, HELD, tool("c", "yes"), U2), None, []),
        (DONE, request(U1, HELD, tool("c", "yes"), holder("d")), None, []),
    ],
)
def test_which_messages_are_answers_and_which_are_history(call, sent, answer, unknown):
    admission = admitted(thread(U1, call), sent)
    assert (admission.answers.get("c"), admission.unknown_ids) == (answer, unknown)


def test_answers_come_in_the_order_of_their_calls():
    admission = admitted(thread(pause("a"), pause("b")), request(resume={"p_b": YES, "p_a": YES}))
    assert list(admission.answers) == ["a", "b"]


@pytest.mark.parametrize(
    ("stored", "sent", "stands_in", "joined"),
    [
        (thread(), request(U1), False, "u1"),
        (thread(U1, A1), request(U2), False, "u2"),
        (thread(U1, A1), request(U2, **STORED), False, "u1 a1 u2"),
        (thread(U1, A1), request(), True, "u1 a1"),
        (thread(U1, OPEN), request(U1, HELD, resume={"p_c": YES}), False, "u1 m_c"),
        (thread(U1, OPEN), request(resume={"p_c": YES}), True, "u1 m_c"),
        (thread(U1, OPEN), request(U2), True, "u1 m_c u2"),
        (declined(), request(U2), False, "u2"),
        (declined(unseen=["a1"]), request(U2), True, "u1 m_c a1 u2"),
    ],
)
def test_what_is_stored_stands_in_for_a_request_that_lacks_its_turn(stored, sent, stands_in, joined):
    admission = admitted(stored, sent)
    assert (admission.stands_in, ids(admission.messages)) == (stands_in, joined)


@pytest.mark.parametrize(
    ("stored", "sent", "waited", "intent"),
    [
        pytest.param(thread(), request(U1), False, "PROCEED", id="a first message"),
        pytest.param(thread(), request(), False, "REPORT", id="restoring nothing"),
        pytest.param(thread(U1, A1), request(), False, "REPORT", id="restoring"),
        pytest.param(thread(U1, owes="reply"), request(), False, "REPORT", id="restoring a failed run"),
        pytest.param(thread(U1, owes="reply"), request(U1), True, "PROCEED", id="resending a failed run"),
        pytest.param(thread(U1, A1), request(U1), False, "PROCEED", id="regenerating"),
        pytest.param(thread(U1, A1), request(U1), True, "REPORT", id="resending a run in progress"),
        pytest.param(thread(U1, A1, unseen=["a1"]), request(U1), False, "REPORT", id="an unseen reply"),
        pytest.param(thread(U1, A1), request(U1, resume={"p_x": YES}), False, "REPORT", id="an unknown id"),
        pytest.param(thread(U1, OPEN), request(U1, HELD), False, "REPORT", id="no answer"),
        pytest.param(thread(U1, OPEN), request(U1, HELD, U2), False, "REPORT", id="speaking at an interrupt"),
        pytest.param(thread(U1, OPEN), request(resume={"p_c": NO}), False, "PROCEED", id="answering"),
        pytest.param(declined(), request(resume={"p_c": NO}), False, "REPORT", id="answering again"),
        pytest.param(
            declined(owes="step"), request(resume={"p_c": NO}), False, "RETRY", id="the model failed"
        ),
        pytest.param(
            declined(owes="step"), request(resume={"p_c": None}), False, "REPORT", id="cancelling late"
        ),
    ],
)
def test_whether_a_request_runs_or_only_reports(stored, sent, waited, intent):
    admission = admitted(stored, sent)
    rulings = resolver.resolve_run(stored, admission.answers, {}, OWNER, spoke=admission.spoke)
    assert admission.intent(stored, rulings, waited=waited).name == intent


@pytest.mark.parametrize(
    ("kept", "sent", "state"),
    [
        (None, request(U1, HELD), "initial"),
        ("stored", request(U1, HELD), "stored"),
        ("stored", request(U1, HELD, state="sent"), "sent"),
        ("stored", request(U1, HELD, state={}), "initial"),
        ("stored", request(U1, HELD, state={}, **STORED), "stored"),
        ("stored", request(U1, HELD, state={}, resume={"p_c": YES}), "stored"),
        ("stored", request(state="sent", resume={"p_c": YES}), "stored"),
    ],
)
def test_which_state_a_run_starts_with(kept, sent, state):
    stored = thread(U1, OPEN, state=kept)
    admitted(stored, sent).take(stored, "initial")
    assert stored.progress.state == state


@pytest.mark.parametrize(
    ("sent", "tools", "props"), [([], ["confetti"], {"a": 1, "b": 2}), ([U1, HELD], [], {"b": 2})]
)
def test_stored_inputs_fill_in_only_for_a_request_that_lacks_its_turn(sent, tools, props):
    stored = thread(U1, OPEN, inputs={"tools": [{"name": "confetti"}], "forwarded_props": {"a": 1, "b": 1}})
    admitted(stored, request(*sent, resume={"p_c": YES}, forwardedProps={"b": 2})).take(stored, None)
    inputs = stored.progress.inputs
    assert ([each["name"] for each in inputs.tools], inputs.forwarded_props) == (tools, props)


@pytest.mark.parametrize(
    "content", [{}, {"content": None}, {"content": []}, {"content": [{"type": "hologram"}]}]
)
def test_a_tool_message_with_no_content_does_not_approve_a_turn(content):
    stored = thread(U1, pause(kind="turn"))
    admission = admitted(stored, request({"id": "t", "role": "tool", "toolCallId": "c"} | content))
    with pytest.raises(InvalidAnswer, match="reply"):
        resolver.resolve_run(stored, admission.answers, {}, OWNER, spoke=False)
