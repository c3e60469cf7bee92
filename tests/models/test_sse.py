import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pausepoint.models.sse import FrameTooLarge, SseDecoder


@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"data: a\n\ndata: b\n\n", [b"a", b"b"]),
        (b"data: a\r\n\r\ndata:b\r\r", [b"a", b"b"]),
        (b"data: a\ndata:  b\ndata\n\n", [b"a\n b\n"]),
        (b": ping\n\nevent: x\nid: 1\ndata: a\n\n\n\n", [b"a"]),
        (b"\xef\xbb\xbfdata: a\n\n", [b"a"]),
        ("data: a\u2028b\x85c\x0c\n\n".encode(), ["a\u2028b\x85c\x0c".encode()]),
        (b"data: unfinished\n", []),
    ],
)
def test_events_whole_and_byte_by_byte(stream, events):
    assert SseDecoder().feed(stream) == events
    decoder = SseDecoder()
    assert [event for byte in stream for event in decoder.feed(bytes([byte]))] == events


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([b"data: ", b"data", b":", b"x", b"\n", b"\r"])).map(b"".join)))
def test_agrees_with_reading_line_by_line(reads):
    expected, lines = [], []
    for line in re.split(rb"\r\n|\r|\n", b"".join(reads))[:-1]:
        if field := re.fullmatch(rb"data(?:: ?(.*))?", line):
            lines.append(field[1] or b"")
        elif lines and not line:
            expected.append(b"\n".join(lines))
            lines = []
    decoder = SseDecoder()
    assert [event for data in reads for event in decoder.feed(data)] == expected


@pytest.mark.parametrize("reads", [[b"data: 123456789\n\n"], [b"data: 1234", b"56789"], [b"data: 1\n"] * 2])
def test_a_frame_is_bounded(reads):
    decoder = SseDecoder(max_frame_bytes=10)
    with pytest.raises(FrameTooLarge):
        for data in reads:
            decoder.feed(data)


def test_the_bound_is_not_on_the_stream():
    assert SseDecoder(max_frame_bytes=10).feed(b"data: 1\n\n" * 50) == [b"1"] * 50
