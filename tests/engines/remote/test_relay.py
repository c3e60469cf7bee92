"""The remote's events as ours. `Stream` checks every response for what real clients insist on."""

import random

import pytest

from tests.engines.remote.upstream import ASKS, YES, call, event, finished, interrupt, result, text
from tests.support.page import declared


def test_a_whole_run_is_relayed(front, remote):
    usage = [{"model": "m", "inputTokens": 3, "outputTokens": 4, "totalTokens": "7"}]
    remote.will(
        [
            event("STATE_SNAPSHOT", snapshot={"steps": []}),
            event("REASONING_MESSAGE_START", messageId="why", role="reasoning"),
            event("REASONING_MESSAGE_CONTENT", messageId="why", delta="Hm"),
            event("REASONING_MESSAGE_END", messageId="why"),
            *text("Looking", "m0"),
            *call("look_up"),
            result("Paid"),
            event("STATE_DELTA", delta=[{"op": "add", "path": "/steps/-", "value": 1}]),
            event("CUSTOM", name="progress", value={"done": 1}),
            event("SOMETHING_NEW"),
            b": keep-alive\n\n",
            event("TEXT_MESSAGE_CHUNK", messageId="m1", delta="It is "),
            event("TEXT_MESSAGE_CHUNK", delta="paid"),
            finished(result={"paid": True}, usage=usage),
        ]
    )
    page = front().page()
    stream = page.say("paid?")

    assert [m["content"] for m in page.messages] == ["paid?", "Hm", "Looking", "Paid", "It is paid"]
    assert page.messages == page.stored()["messages"]
    assert page.state == page.stored()["state"] == {"steps": [1]}
    assert [(e["name"], e["value"]) for e in stream.of("CUSTOM")] == [("progress", {"done": 1})]
    assert stream.events[-1]["result"] == {"paid": True}
    assert stream.events[-1]["usage"] == [{"model": "m", "inputTokens": 3, "outputTokens": 4}]


def test_text_arrives_before_the_remotes_run_has_ended(front, remote):
    remote.will([*text("First"), remote.gate()])
    page = front().page()
    with page.http.stream(
        "POST", "/agui", json=page.body(messages=[{"id": "u", "role": "user", "content": "hi"}])
    ) as response:
        assert any("First" in line for line in response.iter_lines())
    page.http.post(f"{page.thread_url}/cancel").raise_for_status()


def test_ids_that_the_remote_uses_again_stay_apart(front, remote):
    remote.will(*[[*call("look_up", parent="m1"), result(), *text("Done"), finished()]] * 2)
    page = front().page()
    for _ in range(3):
        page.say("go")

    assert page.roles == ["user", "assistant", "tool", "assistant"] * 2 + ["user", "assistant"]
    assert len({message["id"] for message in page.stored()["messages"]}) == 10


def test_a_snapshot_adds_what_was_not_streamed_and_replaces_nothing(front, remote):
    function = {"name": "look_up", "arguments": "{}"}
    snapshot = [
        {"id": "u", "role": "user", "content": "something else"},
        {
            "id": "a1",
            "role": "assistant",
            "toolCalls": [{"id": "c1", "type": "function", "function": function}],
        },
        {"id": "t1", "role": "tool", "toolCallId": "c1", "content": "Paid"},
        {"id": "a2", "role": "assistant", "content": "It is paid"},
    ]
    remote.will([*[event("MESSAGES_SNAPSHOT", messages=snapshot)] * 2, finished()])
    page = front().page()
    page.say("paid?")
    page.say("thanks")

    assert [m.get("content") for m in page.messages[:4]] == ["paid?", None, "Paid", "It is paid"]
    assert remote.requests[1]["messages"][1:-1] == snapshot[1:]


MALFORMED = {
    "not JSON": b"data: {nope\n\n",
    "not UTF-8": b"data: \xff\n\n",
    "no type": {"delta": "x"},
    "too large": event("TEXT_MESSAGE_CHUNK", messageId="m", delta="x" * 9_100_000),
    "delta": event("TEXT_MESSAGE_CONTENT", messageId="m", delta=5),
    "arguments first": event("TOOL_CALL_ARGS", toolCallId="c9", delta="{}"),
    "long arguments": event("TOOL_CALL_ARGS", toolCallId="c1", delta=" " * 1_500_000),
    "no name": event("TOOL_CALL_START", toolCallId="c9"),
    "result": event("TOOL_CALL_RESULT", toolCallId="c1", content={"a": 1}),
    "patch": event("STATE_DELTA", delta=[{"op": "remove", "path": "/absent"}]),
    "patch of numbers": event("STATE_DELTA", delta=[1]),
    "patch that doubles the state": event(
        "STATE_DELTA",
        delta=[
            {"op": "add", "path": "/text", "value": "x" * 100_000},
            *({"op": "copy", "from": "", "path": f"/{n}"} for n in range(8)),
        ],
    ),
    "deep": b'data: {"type":"STATE_SNAPSHOT","snapshot":' + b"[" * 60 + b"]" * 60 + b"}\n\n",
    "snapshot": event("MESSAGES_SNAPSHOT", messages=["hi"]),
    "outcome": finished(outcome={"type": "shrug"}),
    "no interrupts": finished(outcome={"type": "interrupt", "interrupts": []}),
    "twins": finished(interrupt(), interrupt()),
    "schema": finished(interrupt({"type": "nonsense"})),
    "expiry": finished(interrupt(expiresAt="soon")),
}


def test_a_malformed_stream_is_a_coded_error_and_the_thread_goes_on(front, remote):
    server = front()
    for name, bad in MALFORMED.items():
        remote.will([*text("So far")[:2], *call(), bad, finished()])
        page = server.page()
        stream = page.say("hi")
        assert (name, stream.error, stream.calls) == (name, "model_error", {})
        assert "not valid AG-UI" in stream.error_message
        assert page.say("again").text == "Hello"


def mutated(value, dice):
    if dice.random() < 0.04:
        return dice.choice([None, "", "c1", "m1", "\x00", 0, True, [], {}, [None], {"type": []}])
    if isinstance(value, dict):
        return {key: mutated(part, dice) for key, part in value.items() if dice.random() > 0.02}
    return [mutated(part, dice) for part in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("confirm", [(), ("refund",)])
def test_no_stream_of_the_remotes_makes_a_bad_one_of_ours(front, remote, confirm):
    batch = {
        "action_requests": [{"name": "refund", "args": {}}],
        "review_configs": [{"allowed_decisions": ["approve", "reject"]}],
    }
    pieces = [
        text("a"),
        text("b", "m0")[:2],
        call(),
        call("locate", {}, "c2", None),
        [result()],
        [result("x", "c2")],
        [
            event("TOOL_CALL_CHUNK", toolCallId="c3", toolCallName="t", delta="{"),
            event("TOOL_CALL_CHUNK", delta="}"),
        ],
        [event("REASONING_MESSAGE_CHUNK", messageId="m1", delta="r")],
        [
            event("STATE_SNAPSHOT", snapshot={"a": [1]}),
            event("STATE_DELTA", delta=[{"op": "copy", "from": "/a", "path": "/b"}]),
        ],
        [event("MESSAGES_SNAPSHOT", messages=[{"id": "m1", "role": "assistant", "content": "c"}])],
        [event("CUSTOM", name="on_interrupt", value=batch)],
        [event("CUSTOM", name="x", value=1)],
    ]
    endings = [finished(), ASKS[-1], finished(interrupt(None, metadata={"langgraph": {"raw": batch}}))]
    dice = random.Random(len(confirm))
    for _ in range(400):
        events = [step for piece in dice.choices(pieces, k=dice.randrange(6)) for step in piece]
        remote.will([mutated(step, dice) for step in [*events, dice.choice(endings)]])
    server = front(confirm=confirm)
    for _ in range(30):
        page = server.page(tools=declared("locate"))
        for _ in range(4):
            stream = page.resume(*[YES] * len(page.interrupts)) if page.interrupts else page.say("go")
            assert stream.error in (None, "model_error", "invalid_answer"), stream.error_message
        ids = [message["id"] for message in page.stored()["messages"]]
        assert len(set(ids)) == len(ids)
