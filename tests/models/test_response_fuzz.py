"""Seeded damage to good streams: only `ModelError` escapes, and how the bytes are split never matters."""

import json
import random
from pathlib import Path

import pytest
from ag_ui.core import TokenUsage

from pausepoint import jsonvalue
from pausepoint.errors import ModelError
from pausepoint.models.chat.response import ResponseParser
from pausepoint.models.protocol import CallArguments, CallFields, CallStart, Reasoning, Text, Usage
from tests.models.prompts import merged
from tests.support.openai_server import DONE, call_delta, delta, ending

SYNTHETIC = b"".join(
    [
        delta(reasoning="Hm"),
        delta(content="é😀\u2028"),
        delta(content="more"),
        call_delta("f", "{", index=0, id="a", extra_content={"google": {"thought_signature": "s"}}),
        call_delta(None, "}", index=0),
        call_delta("g", "", index=0, id="b"),
        ending("tool_calls"),
    ]
)
RECORDED = sorted((Path(__file__).parent / "recorded").glob("*.sse"))
STREAMS = [SYNTHETIC] * 6 + [path.read_bytes() for path in RECORDED]
VALUES = [None, True, 0, -1, 1.5, 10**30, "", "{", "error", "\ud83d", [], [[]], [{}], {}, {"text": 1}]
BYTES = [b"\n", b"\r", b"\n\n", b"\xff", b"\0", b'"', b"\\ud800", b"data: ", DONE, b"[" * 2000, b"9" * 5000]


def damage_value(value, rng, rate):
    if rng.random() < rate:
        return rng.choice(VALUES)
    if isinstance(value, dict):
        return {key: damage_value(item, rng, rate) for key, item in value.items() if rng.random() > rate}
    return [damage_value(item, rng, rate) for item in value] if isinstance(value, list) else value


def damage(stream, rng):
    rate = rng.choice([0, 0.02, 0.1])
    values = [json.loads(frame[6:]) for frame in stream.split(b"\n\n") if frame.startswith(b"data: {")]
    if rng.random() < 0.2:
        rng.shuffle(values)
    frames = (json.dumps(damage_value(value, rng, rate)).encode() for value in values)
    data = b"".join(b"data: %s\n\n" % frame for frame in frames) + rng.choice([DONE, b""])
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(data))
        data = data[:at] + rng.choice(BYTES) + data[at + rng.choice([0, 1, 40, len(data)]) :]
    return data.replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"]))


def parse(reads):
    parser, chunks = ResponseParser("test"), []
    for data in reads:
        chunks += parser.feed(data)
    try:
        return merged(chunks + parser.finish()), None
    except ModelError as error:
        return merged(chunks), str(error)


def check_well_formed(chunks):
    started = 0
    for chunk in chunks:
        jsonvalue.encode(chunk)
        if isinstance(chunk, CallStart):
            assert chunk.index == started and chunk.name
            started += 1
        if isinstance(chunk, CallArguments | CallFields):
            assert 0 <= chunk.index < started
        if isinstance(chunk, Text | Reasoning | CallArguments):
            assert isinstance(chunk.text, str) and chunk.text
        if isinstance(chunk, Usage):
            TokenUsage.model_validate(chunk.tokens)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_streams(seed):
    rng = random.Random(seed)
    outcomes = set()
    for _ in range(300):
        data = damage(rng.choice(STREAMS), rng)
        chunks, error = parse([data])
        check_well_formed(chunks)
        cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.choice([1, 10, 300])))
        reads = [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]
        assert parse(reads) == (chunks, error)
        outcomes.add(error is None)
    assert outcomes == {True, False}


def test_a_stream_cut_anywhere_before_its_finish_is_an_error():
    for length in range(SYNTHETIC.index(b'"finish_reason": "tool_calls"')):
        assert parse([SYNTHETIC[:length]])[1]
