"""No event is larger than clients accept, whatever a model, a tool or a thread holds."""

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pausepoint import jsonvalue
from pausepoint.agui import media, patches
from pausepoint.agui.emitter import Emitter
from pausepoint.agui.request import RunRequest
from tests.support.stream import Stream

HUGE = "x" * 12_000_000
# Six bytes each in JSON.
ESCAPED = "\x01" * 2_000_000
INTERRUPT = {"id": "p", "reason": "tool_call", "toolCallId": "c"}


def image(data):
    return {"type": "image", "source": {"type": "data", "value": data, "mimeType": "image/png"}}


def result(content):
    return {"id": "r", "role": "tool", "toolCallId": "c", "content": content}


def link(name):
    return f"http://host/api/agents/a/media/{name}?threadId=t"


def emitted(write, modern=True):
    class Frames(list):
        write = list.append

        def close(self):
            pass

    frames = Frames()
    out = Emitter(RunRequest(thread_id="t", run_id="r", modern=modern, media_url=link), frames)
    write(out)
    out.finish()
    assert max(map(len, frames)) < 10_000_000
    return Stream(b"".join(frames), {"messages": []} | ({"protocolVersion": "1.0"} if modern else {}))


@pytest.mark.parametrize("text", [HUGE, ESCAPED], ids=["long", "escaped"])
def test_long_text_and_arguments_arrive_whole_in_several_events(text):
    def write(out):
        out.text("m", text)
        out.start_call("c", "save", "m")
        out.call_arguments("c", text)

    stream = emitted(write)
    assert stream.text == "".join(event["delta"] for event in stream.of("TOOL_CALL_ARGS")) == text


@pytest.mark.parametrize(
    "write",
    [
        lambda out: out.result(result(ESCAPED)),
        lambda out: out.custom("progress", HUGE),
        lambda out: out.activity("a", "upload", {"log": HUGE}),
        lambda out: (out.state({"a": 1}), out.change_state({"a": HUGE})),
        lambda out: out.finish(result=HUGE),
        lambda out: out.finish([INTERRUPT | {"message": HUGE}]),
        lambda out: (out.enter(["d"], ["member"]), out.leave("d", result=HUGE)),
    ],
)
def test_a_value_too_large_for_any_event_is_left_out_with_a_warning(write):
    stream = emitted(write)
    assert "too large" in stream.warnings[0] and stream.interrupts in ([], [INTERRUPT])


def test_the_oldest_media_becomes_links_which_give_it_back():
    stored = [{"id": letter, "role": "user", "content": [image(letter * 2_700_000)]} for letter in "abcd"]
    [snapshot] = emitted(lambda out: out.messages(stored)).of("MESSAGES_SNAPSHOT")
    sent = snapshot["messages"]
    assert [message["content"][0]["source"]["type"] for message in sent] == ["url", "data", "data", "data"]
    assert media.without_links(sent, stored) == stored
    assert media.without_links([sent[0], sent[0]], stored) == [stored[0], sent[0]]


def test_an_older_client_gets_a_results_text_and_a_warning_but_no_placeholder():
    parts = [{"type": "text", "text": "Sales"}, image("aGk=")]
    stream = emitted(lambda out: out.result(result(parts)), modern=False)
    assert stream.results == ["Sales"] and "media was left out" in stream.warnings[0]


VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, "a"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["a", "b/~", "", "__proto__"]), inner, max_size=3)
    ),
    max_leaves=12,
)


@given(VALUES, VALUES)
def test_a_patch_gives_exactly_the_new_state(before, after):
    patch = patches.between({"value": before}, {"value": after})
    assert jsonvalue.same(jsonpatch.apply_patch({"value": before}, patch), {"value": after})
    assert not any("__proto__" in operation["path"] for operation in patch)


ROWS = list(range(100_000))


@pytest.mark.parametrize(
    ("rows", "operation"),
    [
        ([*ROWS, -1], ("add", "/rows/100000")),
        ([-1, *ROWS], ("add", "/rows/0")),
        (ROWS[1:], ("remove", "/rows/0")),
        (ROWS[::-1], ("replace", "/rows")),
    ],
    ids=["appended", "prepended", "shifted", "reversed"],
)
def test_a_change_to_a_long_list_is_one_operation(rows, operation):
    assert [(each["op"], each["path"]) for each in patches.between({"rows": ROWS}, {"rows": rows})] == [
        operation
    ]
