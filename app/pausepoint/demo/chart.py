"""A tool whose result is an image."""

import re
import struct
import zlib
from typing import Annotated

from pydantic import Field

from pausepoint import Agent, Media, tool
from pausepoint.models import OfflineModel, Prompt, Reply, Rule, call

_MOST_BARS = 12
_HEIGHT, _BAR, _GAP = 120, 32, 8
_BLUE, _WHITE = b"\x25\x63\xeb", b"\xff\xff\xff"

Value = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@tool
def draw_chart(
    values: Annotated[list[Value], Field(min_length=1, max_length=_MOST_BARS)],
) -> list[str | Media]:
    """Draw a bar chart."""
    heights = [value / (max(values) or 1) * _HEIGHT for value in values]
    rows = [
        b"".join((_BLUE if height >= level else _WHITE) * _BAR + _WHITE * _GAP for height in heights)
        for level in range(_HEIGHT, 0, -1)
    ]
    return [f"A chart of {len(values)} bars.", Media(_png(rows), "image/png", "chart.png")]


def _png(rows: list[bytes]) -> bytes:
    """`rows` are 8-bit RGB."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", len(rows[0]) // 3, len(rows), 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _chart(match: re.Match[str], prompt: Prompt) -> Reply:
    numbers = re.findall(r"-?\d{1,12}(?:\.\d+)?", match.string)
    return call("draw_chart", values=[float(number) for number in numbers])


def build(offline: bool) -> Agent:
    return Agent(
        name="media_result",
        description="Draws a bar chart, which goes to the client and to the model as an image.",
        instructions="Call draw_chart with the user's numbers, then describe the picture in one sentence.",
        model=OfflineModel([Rule(r"\d", _chart, "chart 3, 5 and 2")]) if offline else None,
        tools=[draw_chart],
    )
