"""An agent's recent calls, by what they do, so that a repeat is noticed whichever thread it comes from.

The rows change in the transaction that changes their call. They hold a digest of the arguments, and no value.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, Integer, bindparam, delete, literal_column, or_, select, true, update
from sqlalchemy.dialects import postgresql

from pausepoint import jsonvalue
from pausepoint.core import digests
from pausepoint.core.call import Call, Repeat
from pausepoint.core.lifecycle import UNFINISHED, Status
from pausepoint.core.rules import User
from pausepoint.core.scope import ScopeKey
from pausepoint.store import listing
from pausepoint.store.database import Elements, Now
from pausepoint.store.prepared import Prepared, Statement, read_together
from pausepoint.store.tables import recent_calls

DAY = 24 * 60 * 60
_MOST_SHOWN = 20
# How far a search goes through the identical calls that its reader may not see.
_MOST_SEARCHED = 1000


class _Rank(IntEnum):
    """Orders a call's repeats, so that no number of ordinary ones can hide one whose outcome is unknown."""

    ENDED = 0
    UNFINISHED = 1
    UNKNOWN = 2


class _Row(NamedTuple):
    digest: str
    call_id: str
    status: str
    rank: int
    at: float
    readers: str


_this = recent_calls.c.call_id == bindparam("call")
_recent = or_(recent_calls.c.rank > int(_Rank.ENDED), recent_calls.c.at > Now() - DAY)
_INSERT = Prepared(postgresql.insert(recent_calls).on_conflict_do_nothing())
_UPDATE = Prepared(update(recent_calls).where(_this), "status", "rank", "at", "readers")
_DELETE = Prepared(delete(recent_calls).where(_this))

# One statement reads the first rows of every digest, since PostgreSQL would spend longer on planning a statement
# for each than on running it. SQLite has no lateral join, and picks the same rows by their ids.
_wanted = Elements(bindparam("digests")).table_valued("value")
_first = (
    select(*recent_calls.c[_Row._fields])
    .where(recent_calls.c.digest == _wanted.c.value, _recent)
    .order_by(recent_calls.c.rank.desc(), recent_calls.c.at.desc())
    .limit(bindparam("most", type_=Integer))
    .correlate(_wanted)
)
_page = _first.lateral()
_picked = recent_calls.alias("picked")
_is_picked = literal_column("picked.rowid").in_(_first.with_only_columns(literal_column("rowid")))
_PAGES = {
    "postgresql": Prepared(select(_page).join_from(_wanted, _page, true())),
    "sqlite": Prepared(select(*_picked.c[_Row._fields]).join_from(_wanted, _picked, _is_picked)),
}


def changes(key: ScopeKey, old: Call | None, call: Call) -> Iterator[Statement]:
    """What brings a call's rows up to date."""
    before = old and _row(key, old)
    row = _row(key, call)
    if old and before and row and old.edited is call.edited:
        if row != before:
            yield _UPDATE, {**row, "call": call.id}
        return
    if before:
        yield _DELETE, {"call": call.id}
    if row:
        for digest in digests.of_actions(key.agent, call):
            yield _INSERT, {**row, "call_id": call.id, "digest": digest}


def repeats(
    connection: Connection, calls: Iterable[tuple[str, Call]], reader: User | None
) -> dict[str, tuple[Repeat, ...]]:
    """For each agent's call, by its id, the identical calls that `reader` may see. None may see them all.

    Those whose outcome is unknown come first, then the unfinished ones, and then the rest, newest first.
    """
    return search(connection, calls, reader)[0]


def search(
    connection: Connection, calls: Iterable[tuple[str, Call]], reader: User | None
) -> tuple[dict[str, tuple[Repeat, ...]], dict[str, str]]:
    """`repeats` and `unknown_repeats` together, since the first rows of the one are the answer to the other."""
    calls = list(calls)
    wanted = [(call.id, digest) for agent, call in calls for digest in digests.of_actions(agent, call)]
    names = None if reader is None else set(listing.audiences_of_user(reader))
    found: dict[str, dict[str, Repeat]] = {call.id: {} for _, call in calls}
    unknown: dict[str, str] = {}
    for most in (_MOST_SHOWN, _MOST_SEARCHED):
        pages = _pages(connection, wanted, most)
        unknown = unknown or _unknown_in(wanted, pages)
        unfilled = []
        for (call_id, digest), rows in zip(wanted, pages, strict=True):
            for row in rows:
                if names is None or not names.isdisjoint(jsonvalue.loads(row.readers)):
                    found[call_id][row.call_id] = Repeat(row.call_id, Status(row.status), row.at)
            if len(rows) == most and len(found[call_id]) < _MOST_SHOWN:
                unfilled.append((call_id, digest))
        wanted = unfilled
    return {call_id: in_order(others.values()) for call_id, others in found.items()}, unknown


def unknown_repeats(connection: Connection, agent: str, calls: Iterable[Call]) -> dict[str, str]:
    """By call id, an identical call whose outcome is unknown, whoever owns it."""
    wanted = [(call.id, digest) for call in calls for digest in digests.of_actions(agent, call)]
    return _unknown_in(wanted, _pages(connection, wanted, 1))


def in_order(others: Iterable[Repeat]) -> tuple[Repeat, ...]:
    """The repeats that a card shows, in its order."""
    return tuple(
        sorted(others, key=lambda other: (_rank(other.status), other.at), reverse=True)[:_MOST_SHOWN]
    )


def prune(connection: Connection) -> None:
    connection.execute(delete(recent_calls).where(~_recent))


def _pages(connection: Connection, wanted: Sequence[tuple[str, str]], most: int) -> list[list[_Row]]:
    """For each call and digest, the first `most` other calls that have the digest, in the order of a card."""
    if not wanted:
        return []
    by_digest: dict[str, list[_Row]] = {digest: [] for _, digest in wanted}
    # The call itself may be among the rows, and so takes one more.
    values = {"digests": jsonvalue.dumps(list(by_digest)), "most": most + 1}
    # A second page is rare, and needs no snapshot in common with the first.
    [rows] = read_together(connection, (_PAGES[connection.dialect.name], values), last=True)
    for row in sorted(map(_Row._make, rows), key=attrgetter("rank", "at"), reverse=True):
        by_digest[row.digest].append(row)
    return [[row for row in by_digest[digest] if row.call_id != call_id][:most] for call_id, digest in wanted]


def _unknown_in(wanted: Sequence[tuple[str, str]], pages: list[list[_Row]]) -> dict[str, str]:
    """An unknown call, if there is one, leads its page."""
    return {
        call_id: rows[0].call_id
        for (call_id, _), rows in zip(wanted, pages, strict=True)
        if rows and rows[0].status == Status.UNKNOWN
    }


def _row(key: ScopeKey, call: Call) -> dict[str, object] | None:
    """None for a call that did not run and never will."""
    rank = _rank(call.status)
    if not digests.is_watched(call) or call.refused or (rank is _Rank.ENDED and not call.attempts):
        return None
    return {
        "status": call.status.value,
        "rank": int(rank),
        "at": call.started_at or call.closed_at or call.created_at,
        "readers": jsonvalue.dumps(list(listing.audiences_of_call(key, call))),
    }


def _rank(status: Status) -> _Rank:
    if status is Status.UNKNOWN:
        return _Rank.UNKNOWN
    return _Rank.UNFINISHED if status in UNFINISHED else _Rank.ENDED
