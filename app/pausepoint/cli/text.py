"""Values as text for a terminal."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from pausepoint.digits import Number
from pausepoint.jsonvalue import Json

# Python calls these printable, yet they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str) -> str:
    """`text`, with escapes for what a terminal would obey, hide or fail to encode, such as a change of direction."""
    printable = "".join(c if c.isprintable() and not _BLANK.match(c) else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return printable.encode(encoding, "backslashreplace").decode(encoding)


def print_lines(lines: Iterable[str]) -> None:
    """Print each line, made `visible`."""
    for line in lines:
        print(visible(line))


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The rows as lines, with their cells aligned."""
    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def as_json(value: Json) -> str:
    """JSON for a person to read, with accents and other scripts left unescaped."""
    return _written(value, escaped=False)


def json_line(value: Json) -> str:
    """JSON for a program to read. It is ASCII, so no terminal or encoding can change it."""
    return _written(value, escaped=True)


def _written(value: Json, *, escaped: bool) -> str:
    """Like `json.dumps`, which would round a number that has more digits than a float."""
    if isinstance(value, dict):
        pairs = (
            f"{_written(key, escaped=escaped)}: {_written(item, escaped=escaped)}"
            for key, item in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_written(item, escaped=escaped) for item in value)}]"
    return value.text if isinstance(value, Number) else json.dumps(value, ensure_ascii=escaped)


def plural(count: int, one: str, many: str) -> str:
    """Such as "1 entry" or "1,200 entries"."""
    return f"{count:,} {one if count == 1 else many}"


def to_the_second(timestamp: str) -> str:
    """An ISO time in UTC, without its fraction of a second."""
    return f"{timestamp[:10]} {timestamp[11:19]}Z"
