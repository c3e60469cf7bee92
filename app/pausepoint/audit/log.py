"""Reading a workspace from the database, a page at a time.

Entries never change, so a long read needs no long transaction: it notes where the log ends, and stops there.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from pausepoint import jsonvalue
from pausepoint.audit import canonical, records
from pausepoint.audit.chain import MALFORMED, BrokenLog, Head
from pausepoint.audit.records import Filter, Record, Shape
from pausepoint.jsonvalue import JsonObject
from pausepoint.store import chap
from pausepoint.store.database import Database

PAGE = 200


class Log:
    """A workspace's entries as they stood when this was made. Every method blocks."""

    def __init__(self, database: Database, workspace: str) -> None:
        self.database = database
        self.workspace = workspace
        with database.reading() as connection:
            meta = chap.meta(connection, workspace)
            # Not the count in `meta`, which would hide entries that were put after the end.
            self.size = chap.next_seq(connection, workspace)
        try:
            head = jsonvalue.loads(meta.data)["chain_head"] if meta else canonical.ZERO_HASH
        except MALFORMED:
            raise BrokenLog(f"the head of {workspace} cannot be read") from None
        self.head = Head(meta.entry_count if meta else 0, head)

    def pages(
        self, *, after: int = -1, before: int | None = None, containing: str | None = None
    ) -> Iterator[list[tuple[int, str]]]:
        """The stored text of each entry, with its seq, oldest first."""
        end = self.size if before is None else min(before, self.size)
        while after + 1 < end:
            with self.database.reading() as connection:
                page = chap.entries(
                    connection, self.workspace, after=after, before=end, limit=PAGE, containing=containing
                )
            if not page:
                return
            yield page
            after = page[-1][0]

    def entries(self, *, after: int = -1, before: int | None = None) -> Iterator[JsonObject]:
        for page in self.pages(after=after, before=before):
            yield from (parse(*row) for row in page)

    def records(self, wanted: Filter, before: int | None = None) -> Iterator[Record]:
        """Newest first, by when each call opened."""
        before = self.size if before is None else min(before, self.size)
        while True:
            with self.database.reading() as connection:
                page = chap.entries(
                    connection,
                    self.workspace,
                    before=before,
                    limit=PAGE,
                    newest_first=True,
                    containing='"pause_id":',
                )
                opening = filter(records.opens_record, (parse(*row) for row in page))
                call_ids = [str(records.call_id(entry)) for entry in opening]
                by_call = entries_by_call(connection, self.workspace, call_ids)
            yield from filter(wanted.admits, (records.fold(by_call[call_id]) for call_id in call_ids))
            if len(page) < PAGE:
                return
            before = page[-1][0]


class ToolCounts(Shape):
    tool: str
    approved: int
    edited: int
    rejected: int


class Tally:
    """Decisions by tool. It remembers how far it has read, so only the first count reads a whole log."""

    def __init__(self) -> None:
        self._last_seq = -1
        self._methods: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def count(self, log: Log) -> list[ToolCounts]:
        for page in log.pages(after=self._last_seq, containing='"method":"decide.'):
            for seq, text in page:
                envelope = parse(seq, text)["envelope"]
                if envelope["method"].startswith("decide."):
                    self._methods[envelope["params"]["tool"]][envelope["method"]] += 1
                self._last_seq = seq
        return [
            ToolCounts(
                tool=tool,
                approved=methods["decide.approve"],
                edited=methods["decide.override"],
                rejected=methods["decide.reject"],
            )
            for tool, methods in sorted(self._methods.items(), key=lambda item: (-item[1].total(), item[0]))
        ]


def parse(seq: int, text: str) -> JsonObject:
    try:
        entry = canonical.DECODER.decode(text)
    except MALFORMED:
        entry = None
    if not isinstance(entry, dict):
        raise BrokenLog(f"entry {seq} is not a CHAP entry")
    return entry


def index(connection: Connection, workspace: str, call_ids: Sequence[str]) -> dict[str, list[int]]:
    rows = chap.objects(connection, workspace, (chap.INDEX,), call_ids)
    try:
        return {key.id: [int(seq) for seq in jsonvalue.loads(data)] for key, data in rows.items()}
    except MALFORMED:
        raise BrokenLog("the index of calls cannot be read") from None


def entries_by_call(
    connection: Connection, workspace: str, call_ids: Sequence[str]
) -> defaultdict[str, list[JsonObject]]:
    """The index is not hashed, so it only says where to look: each entry says which call it is about."""
    seqs = {seq for listed in index(connection, workspace, call_ids).values() for seq in listed}
    by_call = defaultdict[str, list[JsonObject]](list)
    for row in chap.entries_at(connection, workspace, seqs):
        entry = parse(*row)
        by_call[str(records.call_id(entry))].append(entry)
    return by_call
