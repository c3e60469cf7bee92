"""Finding and counting pauses across threads.

Every query for a user starts from that user's own rows in `audiences`, so other people's pauses cost it nothing.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    and_,
    asc,
    bindparam,
    case,
    desc,
    exists,
    func,
    select,
    true,
    tuple_,
)

from pausepoint import jsonvalue
from pausepoint.core import search
from pausepoint.core.call import Call, Repeat
from pausepoint.core.lifecycle import Status
from pausepoint.core.rules import User
from pausepoint.core.scope import ScopeKey
from pausepoint.store import listing, recent_calls
from pausepoint.store.database import Elements, Now
from pausepoint.store.formats import PROGRESS, read_call
from pausepoint.store.listing import InboxState
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import audiences, calls, search_texts, threads

# A pause's time and place in the order of its list.
Cursor = tuple[float, str]
# Somebody has yet to decide or settle such a pause, so it is shown with its repeats.
WAITING = (Status.OPEN, Status.UNKNOWN)

_key = threads.c[ScopeKey._fields]
_listed = calls.c.pause_id.is_not(None)
_find = select(*_key, calls.c.id, calls.c.data).join_from(calls, threads).where(_listed)
_BY_CALL_ID = Prepared(_find.where(calls.c.id == bindparam("id")))
_BY_PAUSE_ID = Prepared(_find.where(calls.c.pause_id == bindparam("id")))

_id = Elements(bindparam("ids")).table_valued("value").c.value
_CALLS = Prepared(
    select(*_key, calls.c.id, calls.c.position, calls.c.data)
    .join_from(calls, threads)
    .where(calls.c.id.in_(select(_id)))
)
_WRITTEN = Prepared(select(threads.c.id, threads.c.written).where(threads.c.id.in_(select(_id))))
# Ordered, or PostgreSQL may read the whole table to save itself the index.
_first_row = select(audiences.c.state).where(audiences.c.audience == _id).order_by(audiences.c.state).limit(1)
_NAMED_AUDIENCES = Prepared(select(_id).where(_first_row.scalar_subquery().is_not(None)))


class Listed(NamedTuple):
    key: ScopeKey
    call: Call


class Entry(NamedTuple):
    key: ScopeKey
    call: Call
    # Among its thread's calls, which are in the model's order.
    position: int
    cursor: Cursor


class Surroundings(NamedTuple):
    """What cards say about things other than their own calls."""

    # By the id of a thread's key, its count of the owner's messages.
    written: dict[str, int]
    # By the id of a call.
    repeats: dict[str, tuple[Repeat, ...]]


class InboxCounts(NamedTuple):
    waiting_for_me: int
    waiting_for_others: int
    unknown: int


class OpenPauses(NamedTuple):
    number: int
    oldest_seconds: float


class Running(NamedTuple):
    key: ScopeKey
    owner_name: str | None
    title: str | None
    # The time of its last commit.
    since: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    agents: Collection[str]
    # The agents that are closed to the user. Of these they see what their roles decide, and not what they own.
    closed: Collection[str] = ()
    # For admins: every pause, whoever owns or decides it.
    everyone: bool = False
    statuses: Collection[Status] = ()
    tool: str | None = None
    thread_id: str | None = None
    message_id: str | None = None
    # The id of the owner, or of someone who has decided.
    person: str | None = None
    # Its words are looked for in the arguments, the tool's name, the people and the ids.
    text: str | None = None
    may_decide: bool | None = None
    # Open pauses only. One that the user has already approved waits for others.
    waiting_for: Literal["me", "others"] | None = None
    # Only those that opened at least this many seconds ago.
    older_than: float | None = None
    oldest_first: bool = False
    # The cursor of the last pause on the page before.
    before: Cursor | None = None
    limit: int = 50


def find(connection: Connection, pause_id: str) -> Listed | None:
    """A pause can also be named by its call's id, as it is among another's repeats."""
    rows = _rows_of(connection, pause_id)
    return Listed(ScopeKey(*rows[0][:4]), read_call(rows[0][5])) if rows else None


def locate(connection: Connection, pause_id: str) -> tuple[str, ScopeKey | None]:
    """The id of the pause's call and the key of its scope, for a caller who is about to load that scope."""
    rows = _rows_of(connection, pause_id)
    return (rows[0][4], ScopeKey(*rows[0][:4])) if rows else ("", None)


def _rows_of(connection: Connection, pause_id: str) -> list[Any]:
    statement = _BY_CALL_ID if pause_id.startswith("call_") else _BY_PAUSE_ID
    return statement.rows(connection, {"id": pause_id}) if pause_id.isprintable() else []


def page(connection: Connection, user: User, query: Query) -> list[Entry]:
    """The pauses that `user` owns or may decide: newest first, or last closed first if none can be open.

    Each statement walks one index in the page's order and stops at the limit. Their rows are merged here.
    """
    names = _audiences_of(connection, user)
    filters = list(_filters(connection, query))
    states = {InboxState.of(status) for status in query.statuses} or set(InboxState)
    if query.may_decide is not None:
        decides = _decides(connection, user, names)
        filters.append(decides if query.may_decide else ~decides)
    if query.waiting_for:
        states &= {InboxState.OPEN}
        waits = _waits_for(connection, user, audiences)
        if query.waiting_for == "others":
            # Through none of the user's audiences. The row's own answer comes first, since it costs no look-up.
            other = audiences.alias()
            waits = ~waits & ~_any_row(other, names, _waits_for(connection, user, other))
        filters.append(waits)
    if query.statuses and any(
        InboxState.of(each) in states and each not in query.statuses for each in Status
    ):
        status = select(calls.c.status).where(calls.c.id == audiences.c.call).scalar_subquery()
        filters.append(status.in_(query.statuses))

    parts: list[ColumnElement[bool]]
    if InboxState.CLOSED in states and InboxState.OPEN not in states:
        time, parts = audiences.c.closed_at, [audiences.c.closed_at.is_not(None)]
    elif query.everyone and InboxState.CLOSED not in states:
        # No index of audiences has every owner's rows in order, but the index of calls by their status does.
        joined = _listed & (calls.c.id == audiences.c.call)
        time, parts = calls.c.created_at, [joined & (calls.c.status == state.value) for state in states]
        if query.older_than is not None:
            filters.append(time <= Now() - query.older_than)
    else:
        time, parts = audiences.c.created_at, [audiences.c.state == state.value for state in states]
    if query.before:
        cursor = tuple_(time, audiences.c.place)
        filters.append(cursor > query.before if query.oldest_first else cursor < query.before)
    first = select(audiences.c.call, time, audiences.c.place).where(*filters)
    direction = asc if query.oldest_first else desc
    first = first.order_by(direction(time), direction(audiences.c.place)).limit(query.limit)
    cursors = {
        call_id: (at, place)
        for whose in _whose(user, names, query)
        for part in parts
        for call_id, at, place in connection.execute(first.where(whose, part))
    }
    chosen = sorted(cursors, key=cursors.__getitem__, reverse=not query.oldest_first)[: query.limit]
    listed = [
        Entry(ScopeKey(*key), read_call(data), position, cursors[call_id])
        for *key, call_id, position, data in _for_ids(connection, _CALLS, chosen)
    ]
    return sorted(listed, key=lambda each: each.cursor, reverse=not query.oldest_first)


def counts(connection: Connection, user: User, query: Query) -> InboxCounts:
    """Of the pauses that pass the query's filters, whatever it says of statuses, waiting and paging."""
    names = _audiences_of(connection, user)
    is_open, call = audiences.c.state == InboxState.OPEN.value, audiences.c.call
    waits = is_open & _waits_for(connection, user, audiences)

    def distinct(condition: ColumnElement[bool]) -> ColumnElement[int]:
        return func.count(case((condition, call)).distinct())

    statement = select(distinct(waits), distinct(is_open), distinct(~is_open)).where(
        audiences.c.audience.in_(names),
        audiences.c.state.in_([InboxState.OPEN.value, InboxState.UNKNOWN.value]),
        *_filters(connection, query),
    )
    if query.closed:
        by_role = audiences.c.audience != listing.of_user(user.id)
        statement = statement.where(by_role | audiences.c.agent.not_in(query.closed))
    for_me, all_open, unknown = connection.execute(statement).one()
    return InboxCounts(for_me, all_open - for_me, unknown)


def surroundings(connection: Connection, pauses: Collection[Listed], reader: User | None) -> Surroundings:
    """For the cards of these pauses. `reader` gets the repeats that they may see, and None gets them all."""
    waiting = [(key.agent, call) for key, call in pauses if call.status in WAITING]
    in_threads = [key.trunk.id for key, call in pauses if call.status is Status.OPEN and not call.caller]
    written = dict(_for_ids(connection, _WRITTEN, in_threads))
    return Surroundings(written, recent_calls.repeats(connection, waiting, reader))


def count_open(connection: Connection) -> dict[str, OpenPauses]:
    """By agent."""
    rows = select(calls.c.agent, func.count(), Now() - func.min(calls.c.created_at))
    rows = rows.where(_listed, calls.c.status == Status.OPEN).group_by(calls.c.agent)
    return {agent: OpenPauses(number, age) for agent, number, age in connection.execute(rows)}


def open_by_thread(
    connection: Connection, agent: str, owner: str, thread_ids: Collection[str]
) -> dict[str, int]:
    """How many open pauses each of these threads has. Those with none are left out."""
    rows = select(audiences.c.thread_id, func.count()).where(
        audiences.c.audience == listing.of_user(owner),
        audiences.c.state == InboxState.OPEN.value,
        audiences.c.agent == agent,
        audiences.c.thread_id.in_(thread_ids),
    )
    return dict(connection.execute(rows.group_by(audiences.c.thread_id)).all())


def running(connection: Connection, agents: Collection[str], limit: int) -> list[Running]:
    """The threads that a run holds, whoever owns them. Those that have gone longest without a commit lead."""
    # The no-op concatenation keeps SQLite on the small index of leases, and off that of all the agent's threads.
    held = select(*_key, threads.c.title, threads.c.updated_at).where(
        threads.c.lease.is_not(None), threads.c.agent.concat("").in_(agents)
    )
    rows = connection.execute(held.order_by(threads.c.updated_at, threads.c.id).limit(limit)).all()
    # A name is in its thread's progress, which may be large, so only one thread of each owner is read.
    one_each = {row.owner: ScopeKey(*row[:4]).id for row in rows}
    named = select(threads.c.owner, threads.c.progress).where(threads.c.id.in_(one_each.values()))
    names = {owner: PROGRESS.read(progress).owner_name for owner, progress in connection.execute(named)}
    return [Running(ScopeKey(*row[:4]), names.get(row.owner), row.title, row.updated_at) for row in rows]


def _audiences_of(connection: Connection, user: User) -> list[str]:
    """The user's audiences, without those that no pause names. A token may bring hundreds of such roles."""
    names = list(listing.audiences_of_user(user))
    # For someone with no roles, the look-up would cost as much as it could save.
    if len(names) == 1:
        return names
    return [name for (name,) in _for_ids(connection, _NAMED_AUDIENCES, names)]


def _for_ids(connection: Connection, statement: Prepared, ids: list[str]) -> list[Any]:
    return statement.rows(connection, {"ids": jsonvalue.dumps(ids)}) if ids else []


def _whose(user: User, names: list[str], query: Query) -> Iterator[ColumnElement[bool]]:
    if query.everyone:
        # Each pause has one owner's row.
        yield audiences.c.audience.startswith(listing.of_user(""))
        return
    for name in names:
        mine = audiences.c.audience == name
        is_own = name == listing.of_user(user.id)
        yield mine & audiences.c.agent.not_in(query.closed) if is_own and query.closed else mine


def _filters(connection: Connection, query: Query) -> Iterator[ColumnElement[bool]]:
    yield audiences.c.agent.in_(query.agents)
    for column, wanted in (
        (audiences.c.tool, query.tool),
        (audiences.c.thread_id, query.thread_id),
        (audiences.c.message_id, query.message_id),
    ):
        if wanted is not None:
            yield column == wanted
    if query.older_than is not None:
        yield audiences.c.created_at <= Now() - query.older_than
    if query.person is not None:
        yield _contains(connection, audiences.c.people, listing.people([query.person]))
    if query.text:
        matches = and_(true(), *(_matches(connection, word) for word in search.words(query.text)))
        yield select(matches).where(search_texts.c.call == audiences.c.call).scalar_subquery()


def _matches(connection: Connection, word: str) -> ColumnElement[bool]:
    whole_id = listing.people([word]).casefold()
    as_id = whole_id.removesuffix('"\n') if search.may_start_id(word) else whole_id
    in_text = _contains(connection, search_texts.c.text, listing.folded(word)[1:-1])
    return in_text | _contains(connection, search_texts.c.ids, as_id)


def _decides(connection: Connection, user: User, names: list[str]) -> ColumnElement[bool]:
    """`Call.may_decide`, for the row's call: through any of the user's audiences, and by no role if it is theirs."""
    other = audiences.alias()
    owns = (other.c.call == audiences.c.call, other.c.audience == listing.of_user(user.id))
    as_owner = select(other.c.decides).where(*owns).scalar_subquery()
    by_role = other.c.decides & ~_contains(connection, other.c.people, listing.barred([user.id]))
    return func.coalesce(as_owner, _any_row(other, names, by_role))


def _waits_for(connection: Connection, user: User, row: FromClause) -> ColumnElement[bool]:
    """`Call.waits_for`, through this row's audience. A role counts for nobody who asked or has decided."""
    is_own = row.c.audience == listing.of_user(user.id)
    involved = _contains(connection, row.c.people, listing.people([user.id]))
    return row.c.decides & (
        is_own | ~(involved | _contains(connection, row.c.people, listing.barred([user.id])))
    )


def _any_row(other: FromClause, names: list[str], condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether it holds for any row that the same call has for these audiences."""
    # The no-op concatenation keeps SQLite on the call's few rows, and off the audience's many.
    return exists().where(other.c.call == audiences.c.call, other.c.audience.concat("").in_(names), condition)


def _contains(connection: Connection, text: ColumnElement[Any], part: str) -> ColumnElement[bool]:
    """Unlike LIKE, this has no wildcards, and treats letter case alike on both databases."""
    position = func.instr if connection.dialect.name == "sqlite" else func.strpos
    return position(text, part) > 0
