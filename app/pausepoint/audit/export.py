"""A log as one JSON file, which chap-analytics reads as it is.

Entries are written and read one at a time. An erasable log's values follow them, and a reader holds those in memory.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import BinaryIO, TextIO

from pausepoint import jsonvalue
from pausepoint.audit import canonical, folding
from pausepoint.audit.chain import MALFORMED, AgentChain, BrokenLog, Head
from pausepoint.audit.commitments import Openings
from pausepoint.audit.log import Log
from pausepoint.audit.records import AnyRecord
from pausepoint.audit.verify.contents import Contents
from pausepoint.errors import Busy
from pausepoint.jsonvalue import Json, JsonObject

_HEADER = {"workspace": str, "count": int, "head": str}
_CHUNK = 1 << 16
# An envelope has at most 1 MiB; escapes and indentation may make its text longer.
_MAX_VALUE = 1 << 25


def chunks(log: Log, advance: Callable[[int], None] = lambda entries: None) -> Iterator[bytes]:
    """The file's bytes, with one entry or value to a line, for grep."""
    header = {"workspace": log.workspace, "count": log.head.entries, "head": log.head.hash}
    yield jsonvalue.encode(header)[:-1]
    yield from _array("entries", _entry_pages(log, advance))
    if log.has_values:
        yield from _array("values", _value_pages(log))
    yield b"}\n"


def write(log: Log, file: BinaryIO, advance: Callable[[int], None] = lambda entries: None) -> None:
    file.writelines(chunks(log, advance))


def _array(name: str, pages: Iterable[list[str]]) -> Iterator[bytes]:
    yield f',"{name}":['.encode()
    separator = "\n"
    for page in filter(None, pages):
        yield (separator + ",\n".join(page)).encode()
        separator = ",\n"
    yield b"\n]"


def _entry_pages(log: Log, advance: Callable[[int], None]) -> Iterator[list[str]]:
    for page in log.pages():
        yield [text for _, text in page]
        advance(len(page))


def _value_pages(log: Log) -> Iterator[list[str]]:
    for page in log.values():
        if any(value.erased_by is not None and value.erased_by >= log.size for value in page):
            raise Busy("Values were erased while the log was being exported. Export it again.")
        yield [value.data for value in page if value.data is not None]


class Export:
    """A file that is read once, from start to end. Its layout and the order of its keys do not matter."""

    def __init__(self, file: TextIO, advance: Callable[[int], None] = lambda characters: None) -> None:
        self._file = file
        self._advance = advance
        self._text = ""
        self._at = 0
        self._header: JsonObject = {}
        self._openings: dict[str, str] = {}

    def header(self) -> JsonObject:
        """The file's own word for its `workspace`, `count` and `head`. It reads no further than it must."""
        for _ in self._entries():
            if {name: type(value) for name, value in self._header.items()} == _HEADER:
                break
        return self._header

    def verify(self, chain: AgentChain) -> None:
        self._verify(chain, self._entries())

    def records(
        self, chain: AgentChain | None = None, wanted: Callable[[JsonObject], bool] = lambda first: True
    ) -> Iterator[AnyRecord]:
        """Newest first, and only from a log that verifies. It holds those whose first entry is `wanted` in memory."""
        by_record: dict[str, list[JsonObject]] = {}

        def collected() -> Iterator[Json]:
            for entry in self._entries():
                # The chain checks the entry's shape before it asks for the next.
                yield entry
                record_id = folding.record_id(entry)
                if record_id in by_record or (folding.opens_record(entry) and wanted(entry)):
                    by_record.setdefault(str(record_id), []).append(entry)

        self._verify(chain or AgentChain(), collected())
        listed = folding.commitments_of(entry for entries in by_record.values() for entry in entries)
        openings = dict.fromkeys(listed) | self._openings
        return (folding.fold(each, openings) for each in reversed(by_record.values()))

    def touched_since(self, seq: int) -> set[str | None]:
        """The ids of the records that have an entry from this position on. Nothing is verified."""
        return {folding.record_id(entry) for entry in islice(self._entries(), seq, None)}

    def _verify(self, chain: AgentChain, entries: Iterable[Json]) -> None:
        used: set[str] = set()

        def look_up(wanted: Collection[str]) -> Openings:
            used.update(wanted)
            return {each: self._openings[each] for each in wanted if each in self._openings}

        contents = Contents(look_up)
        chain.follow(contents.watch(entries))
        chain.finish(Head(self._header["count"], self._header["head"]))
        if chain.workspace not in (None, self._header["workspace"]):
            raise BrokenLog("the file's header names another workspace than its entries do")
        contents.finish()
        if self._openings.keys() - used:
            raise BrokenLog("the file has a value that no entry commits to")

    def _entries(self) -> Iterator[Json]:
        seen = set()
        place = "the file is not an export from `pausepoint audit export`"
        try:
            for _ in self._items("{", "}"):
                name = self._value()
                self._take(":")
                if name in seen or name not in (*_HEADER, "entries", "values"):
                    raise ValueError
                seen.add(name)
                if name in _HEADER:
                    self._header[name] = self._value()
                    continue
                outside, item = place, "entry" if name == "entries" else "value"
                place = f"{item} 0 is cut short or is not JSON"
                for position in self._items("[", "]"):
                    if name == "entries":
                        yield self._value()
                    else:
                        opening = self._value()
                        self._openings[canonical.digest(opening)] = json.dumps(opening)
                    place = f"{item} {position + 1} is cut short or is not JSON"
                place = outside
            types = {name: type(value) for name, value in self._header.items()}
            if self._peek() or "entries" not in seen or types != _HEADER:
                raise ValueError
        except UnicodeError:
            raise BrokenLog(
                "the file is not UTF-8 text; save it as that, or export it with -o FILE"
            ) from None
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
        """Skip white space, and return the next character, or "" at the end of the file."""
        while self._at < len(self._text) or self._read_more():
            if (character := self._text[self._at]) not in " \t\r\n":
                return character
            self._at += 1
        return ""

    def _read_more(self) -> bool:
        unread = len(self._text) - self._at
        more = self._file.read(max(_CHUNK, unread)) if unread < _MAX_VALUE else ""
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
            self._advance(len(more))
        return bool(more)
