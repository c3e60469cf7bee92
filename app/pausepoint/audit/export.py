"""A log as one JSON file, which chap-analytics reads as it is. Both ways take constant memory."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, TextIO

from pausepoint import jsonvalue
from pausepoint.audit import canonical, records
from pausepoint.audit.chain import MALFORMED, AgentChain, BrokenLog, Head
from pausepoint.audit.log import Log
from pausepoint.audit.records import Record
from pausepoint.jsonvalue import Json, JsonObject

_HEADER = {"workspace": str, "count": int, "head": str}
_CHUNK = 1 << 16
# An envelope has at most 1 MiB; escapes and indentation may make its text longer.
_MAX_VALUE = 1 << 25
_SPACE = re.compile(r"[ \t\r\n]*")


def write(log: Log, file: BinaryIO, advance: Callable[[int], None] = lambda entries: None) -> None:
    """One entry to a line, for grep."""
    header = {"workspace": log.workspace, "count": log.head.entries, "head": log.head.hash}
    file.write(jsonvalue.encode(header)[:-1] + b',"entries":[')
    separator = "\n"
    for page in log.pages():
        file.write((separator + ",\n".join(text for _, text in page)).encode())
        separator = ",\n"
        advance(len(page))
    file.write(b"\n]}\n")


class Export:
    """A file that is read once, from start to end. Its layout and the order of its keys do not matter."""

    def __init__(self, file: TextIO, advance: Callable[[int], None] = lambda characters: None) -> None:
        self._file = file
        self._advance = advance
        self._text = ""
        self._at = 0
        self._header: JsonObject = {}

    def verify(self, chain: AgentChain) -> None:
        self._verify(chain, self._entries())

    def records(self) -> Iterator[Record]:
        """Newest first, and only from an unbroken chain. This alone holds the whole log in memory."""
        entries = list(self._entries())
        self._verify(AgentChain(), entries)
        by_call: dict[str, list[JsonObject]] = {}
        for entry in entries:
            if call_id := records.call_id(entry):
                by_call.setdefault(call_id, []).append(entry)
        return map(records.fold, reversed(by_call.values()))

    def _verify(self, chain: AgentChain, entries: Iterable[Json]) -> None:
        chain.follow(entries)
        chain.finish(Head(self._header["count"], self._header["head"]))
        if chain.workspace not in (None, self._header["workspace"]):
            raise BrokenLog("the file's header names another workspace than its entries do")

    def _entries(self) -> Iterator[Json]:
        seen = set()
        place = "the file is not an export from `pausepoint audit export`"
        try:
            for _ in self._items("{", "}"):
                name = self._value()
                self._take(":")
                if name in seen or name not in (*_HEADER, "entries"):
                    raise ValueError
                seen.add(name)
                if name != "entries":
                    self._header[name] = self._value()
                    continue
                outside, place = place, "entry 0 is cut short or is not JSON"
                for seq in self._items("[", "]"):
                    yield self._value()
                    place = f"entry {seq + 1} is cut short or is not JSON"
                place = outside
            types = {name: type(value) for name, value in self._header.items()}
            if self._peek() or "entries" not in seen or types != _HEADER:
                raise ValueError
        except UnicodeError:
            raise BrokenLog("the file is not UTF-8 text") from None
        except MALFORMED:
            raise BrokenLog(place) from None

    def _items(self, opening: str, closing: str) -> Iterator[int]:
        """Stops before each item of an object or array, for the caller to read it."""
        self._take(opening)
        position = 0
        while self._peek() != closing:
            if position:
                self._take(",")
            yield position
            position += 1
        self._take(closing)

    def _value(self) -> Json:
        self._peek()
        while True:
            try:
                value, end = canonical.DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if not self._read_more():
                    raise
                continue
            # A number that reaches the end of what has been read may go on.
            if end < len(self._text) or not self._read_more():
                self._at = end
                return value

    def _take(self, character: str) -> None:
        if self._peek() != character:
            raise ValueError
        self._at += 1

    def _peek(self) -> str:
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        unread = len(self._text) - self._at
        more = self._file.read(max(_CHUNK, unread)) if unread < _MAX_VALUE else ""
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
            self._advance(len(more))
        return bool(more)
