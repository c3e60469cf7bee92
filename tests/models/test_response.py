"""Streams as providers really send them, over a socket."""

import json
from pathlib import Path

import pytest

from pausepoint.errors import ModelError
from pausepoint.models.chat.response import MAX_FRAME_BYTES, ResponseParser
from pausepoint.models.protocol import (
    CallArguments,
    CallFields,
    CallStart,
    MessageFields,
    Prompt,
    Reasoning,
    Text,
    Truncated,
    Usage,
)
from tests.models.prompts import ask, merged, user
from tests.support.openai_server import DONE, call_delta, delta, ending, event, raw

RECORDED = Path(__file__).parent / "recorded"
END = ending("tool_calls", usage=None)


@pytest.fixture
def read(provider, connect):
    async def read(*frames, cut=False):
        provider.queue(raw(*frames, cut=cut))
        # What is kept for the provider has tests of its own.
        return [chunk for chunk in await ask(connect()) if not isinstance(chunk, CallFields | MessageFields)]

    return read


def calls_in(chunks):
    return [
        (start.name, "".join(c.text for c in chunks if type(c) is CallArguments and c.index == index))
        for index, start in enumerate(chunk for chunk in chunks if type(chunk) is CallStart)
    ]


async def test_a_recorded_call(read):
    chunks = await read((RECORDED / "one-call.sse").read_bytes())
    ((name, arguments),) = calls_in(chunks)
    assert (name, json.loads(arguments)["to"]) == ("send_email", "ada@example.com")
    counts = {"inputTokens": 313, "outputTokens": 51, "totalTokens": 364, "cachedInputTokens": 0}
    assert chunks[-1] == Usage({"model": "smol360M.gguf", **counts})


async def test_a_recorded_repeat_is_two_calls(read):
    first, second = calls_in(await read((RECORDED / "duplicate-calls.sse").read_bytes()))
    assert first == second
    assert json.loads(first[1])["to"] == "ada@example.com"


async def test_recorded_cut_off_arguments_are_not_repaired(read):
    chunks = await read((RECORDED / "cut-off-call.sse").read_bytes())
    assert Truncated() in chunks
    with pytest.raises(json.JSONDecodeError):
        json.loads(calls_in(chunks)[-1][1])


TWO_CALLS = {
    "different ids at index 0": [
        call_delta("f", '{"n":1}', index=0, id="a"),
        call_delta("f", '{"n":2}', index=0, id="b"),
    ],
    "one id at two indexes": [
        call_delta("f", '{"n":1}', index=0, id="a"),
        call_delta("f", '{"n":2}', index=1, id="a"),
    ],
    "empty ids and no index": [call_delta("f", '{"n":1}', id=""), call_delta("f", '{"n":2}', id="")],
    "interleaved from index 5": [
        call_delta("f", '{"n"', index=5, id="a"),
        call_delta("f", '{"n"', index=9, id="b"),
        call_delta(None, ":1}", index=5),
        call_delta(None, ":2}", index=9),
    ],
    "interleaved by id alone": [
        call_delta("f", '{"n"', index=0, id="a"),
        call_delta("f", '{"n"', index=0, id="b"),
        call_delta(None, ":1}", index=0, id="a"),
        call_delta(None, ":2}", index=0, id="b"),
    ],
    "the name in every fragment": [
        call_delta("f", piece, index=index, id="a")
        for index in (0, 1)
        for piece in ("", '{"n":', f"{index + 1}}}", "")
    ],
    "a new id in every fragment": [
        call_delta("f", '{"n"', index=0, id="a"),
        call_delta("", ":1}", index=0, id="b"),
        call_delta("f", '{"n":2}', index=1, id="c"),
    ],
    "the name after the arguments": [
        call_delta(None, '{"n"', index=0, id="a"),
        call_delta("f", ":1}", index=0),
        call_delta("f", '{"n":2}', index=1),
    ],
    "arguments as objects": [call_delta("f", {"n": 1}, index=0), call_delta("f", {"n": 2}, index=1)],
}


@pytest.mark.parametrize("frames", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_calls_are_told_apart(read, frames):
    assert calls_in(await read(*frames, END)) == [("f", '{"n":1}'), ("f", '{"n":2}')]


STREAMED = [call_delta("f", '{"n"', index=0, id="a"), call_delta(None, ":1}", index=0)]
REPEATS = {
    "everything": call_delta("f", '{"n":1}', index=0, id="a"),
    "with other spacing": call_delta("f", '{"n": 1}', index=0, id="a"),
    "as an object": call_delta("f", {"n": 1}, index=0, id="a"),
    "without the id": call_delta("f", '{"n":1}', index=0),
    "without the index": call_delta("f", '{"n":1}', id="a"),
    "at the next index": call_delta("f", '{"n":1}', index=1, id="a"),
    "the arguments alone": call_delta(None, '{"n":1}', index=0),
}


@pytest.mark.parametrize("repeat", REPEATS.values(), ids=REPEATS)
async def test_a_frame_that_repeats_a_call_is_not_another_call(read, repeat):
    assert calls_in(await read(*STREAMED, repeat, END)) == [("f", '{"n":1}')]


@pytest.mark.parametrize(
    ("sent", "chunks"),
    [
        ("\n<think>a < b</think>\n\nSo <think>.", [Reasoning("a < b"), Text("So <think>.")]),
        ("<think></think>Hi", [Text("Hi")]),
        ("[THINK]Hm[/THINK][1]", [Reasoning("Hm"), Text("[1]")]),
        ("<think>Cut off </thi", [Reasoning("Cut off </thi")]),
        ("Use <think>tags</think>", [Text("Use <think>tags</think>")]),
        (" <thin> ice", [Text(" <thin> ice")]),
        ("<th", [Text("<th")]),
    ],
)
def test_thinking_in_tags_is_reasoning_however_it_is_split(sent, chunks):
    for size in range(1, len(sent) + 1):
        parser = ResponseParser("test")
        frames = b"".join(delta(content=sent[at : at + size]) for at in range(0, len(sent), size))
        assert merged(parser.feed(frames + END) + parser.finish()) == chunks


async def test_a_malformed_call_that_openrouter_reports_as_a_plain_stop(read):
    choice = {"delta": {}, "finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
    assert [chunk.reason for chunk in await read(event({"choices": [choice]}))] == ["error"]


@pytest.mark.parametrize(
    ("end", "doubtful"),
    [(END, False), (ending("length", None), True), (ending("content_filter", None), True), (DONE, True)],
)
async def test_no_arguments_is_trusted_only_in_a_finished_response(read, end, doubtful):
    chunks = await read(call_delta("f", "", index=0, id="a"), end)
    assert chunks == [CallStart(0, "f"), *[Truncated()] * doubtful]


async def test_empty_frames_are_read_past_and_usage_is_kept(read):
    chunks = await read(
        event({"choices": [], "usage": None}),
        event({"choices": [{"index": 0}], "error": None}),
        b": processing\n\ndata:\n\n",
        delta(role="assistant", content=None, tool_calls=None),
        call_delta("f", "{}", index=0),
        event({"choices": [], "usage": {"prompt_tokens": 3}}),
        delta(content="a\u2028b"),
        END,
    )
    usage = Usage({"model": "test", "inputTokens": 3})
    assert chunks == [CallStart(0, "f"), CallArguments(0, "{}"), Text("a\u2028b"), usage]


@pytest.mark.parametrize("names", [["reasoning"], ["reasoning_content"], ["reasoning", "reasoning_content"]])
async def test_reasoning_under_either_name(read, names):
    chunks = await read(delta(**dict.fromkeys(names, "Hm."), content=""), delta(content="Yes."), END)
    assert chunks == [Reasoning("Hm."), Text("Yes.")]


async def test_a_refusal_and_a_list_of_parts_are_text(read):
    parts = [{"type": "text", "text": " Sorry."}]
    assert await read(delta(refusal="No."), delta(content=parts), END) == [Text("No. Sorry.")]


async def test_half_an_emoji_does_not_end_the_response(read):
    assert await read(b'data: {"choices":[{"delta":{"content":"\\ud83d"}}]}\n\n', END) == [Text("\ufffd")]


@pytest.mark.parametrize("end", [delta("stop"), DONE, DONE.strip(), DONE + delta(content="late")])
async def test_either_mark_ends_a_response(read, end):
    assert await read(delta(content="Hi"), end) == [Text("Hi")]


@pytest.mark.parametrize(
    ("rest", "cut", "message"),
    [
        (event({"error": {"message": "Overloaded"}}) + DONE, False, "mid-response: Overloaded"),
        (event({"object": "error", "message": "Out of memory"}), False, "Out of memory"),
        (delta("error") + DONE, False, "finish_reason is error"),
        (b"", False, "ended before"),
        (b"", True, "broke before"),
        (b'data: {"choi', False, "cut off"),
        (b"data: nonsense\n\n" + END, False, "not JSON"),
        (call_delta(None, "{}", index=1) + END, False, "no name"),
    ],
)
async def test_a_stream_that_fails_is_an_error_and_is_not_retried(provider, read, rest, cut, message):
    with pytest.raises(ModelError, match=message):
        await read(call_delta("f", "{}", index=0), rest, cut=cut)
    assert len(provider.requests) == 1


async def test_text_before_a_fault_is_delivered(provider, connect):
    provider.queue(delta(content="So far") + event({"error": "Gone"}))
    stream = connect().stream(Prompt(messages=[user("Hi")]))
    assert await anext(stream) == Text("So far")
    with pytest.raises(ModelError, match="Gone"):
        await anext(stream)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"<html>Welcome</html>", "OPENAI_BASE_URL"),
        (b'{"error": "Unexpected endpoint"}', "Unexpected endpoint"),
        (b"", "did not stream"),
        (DONE, "did not stream"),
    ],
)
async def test_a_body_that_is_no_stream(read, body, message):
    with pytest.raises(ModelError, match=message):
        await read(body)


async def test_a_frame_is_bounded(read):
    with pytest.raises(ModelError, match="larger than"):
        await read(b"data: " + b"x" * MAX_FRAME_BYTES)


@pytest.mark.parametrize(
    ("reported", "tokens"),
    [
        (
            {
                "prompt_tokens": 10,
                "completion_tokens": 7,
                "prompt_tokens_details": {"cached_tokens": 8},
                "completion_tokens_details": {"reasoning_tokens": 4},
            },
            {
                "inputTokens": 10,
                "outputTokens": 7,
                "totalTokens": 17,
                "cachedInputTokens": 8,
                "reasoningTokens": 4,
            },
        ),
        (
            {"prompt_tokens": 10, "completion_tokens": 7, "total_tokens": 50},
            {"inputTokens": 10, "outputTokens": 40, "totalTokens": 50},
        ),
        ({"prompt_tokens": -1, "completion_tokens": True, "total_tokens": "9"}, None),
        (None, None),
    ],
)
async def test_usage_is_only_what_was_reported(read, reported, tokens):
    chunks = await read(ending(usage=reported))
    assert chunks == ([Usage({"model": "test", **tokens})] if tokens else [])


def fragment(arguments, **fields):
    function = {"name": "pay", "arguments": arguments}
    return delta(tool_calls=[{"index": 0, "function": function, **fields}])


@pytest.mark.parametrize("fields", [{}, {"id": "c1"}])
@pytest.mark.parametrize("times", [1, 2])
async def test_a_last_frame_that_repeats_the_arguments_encoded_again_is_the_same_call(read, fields, times):
    again = arguments = '{"to": "Ada", "amount": 19.90}'
    for _ in range(times):
        again = json.dumps(again)
    frames = fragment(arguments[:7], id="c1"), fragment(arguments[7:14]), fragment(arguments[14:])
    assert calls_in(await read(*frames, fragment(again, **fields), END)) == [("pay", arguments)]


async def test_arguments_that_come_as_an_object_keep_their_digits(read):
    frame = fragment({"amount": 7.5}).replace(b"7.5", b"1.234567890123456789")
    assert calls_in(await read(frame, END)) == [("pay", '{"amount":1.234567890123456789}')]
