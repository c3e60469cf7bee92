"""Finding pauses across threads."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, exists, func, select, tuple_

from pausepoint.pauses.call import Call, User
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import ThreadKey
from pausepoint.store.tables import audiences, calls, threads
from pausepoint.store.threads import CALL

_listed = calls.c.pause_id.is_not(None)
_ROWS = select(threads.c.agent, threads.c.owner, threads.c.thread_id, calls.c.data)


class Listed(NamedTuple):
    key: ThreadKey
    call: Call

    @property
    def position(self) -> tuple[float, str]:
        return self.call.created_at, self.call.id


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    agents: Collection[str]
    statuses: Collection[Status] = ()
    tool: str | None = None
    thread_id: str | None = None
    may_decide: bool | None = None
    # The `position` of the last pause on the page before.
    before: tuple[float, str] | None = None
    limit: int = 50


def find(connection: Connection, pause_id: str) -> Listed | None:
    found = _fetch(connection, _ROWS.join_from(calls, threads).where(calls.c.pause_id == pause_id))
    return found[0] if found else None


def page(connection: Connection, user: User, query: Query) -> list[Listed]:
    """The pauses that `user` owns or may decide, newest first.

    Each statement walks one index in the page's order and stops at the limit; their rows are merged here.
    Most pauses end up succeeded, so a list with those goes by the user's index, and any other by the status's.
    """
    names = [f"user:{user.id}", *(f"role:{role}" for role in user.roles)]
    filters: list[ColumnElement[bool]] = [audiences.c.agent.in_(query.agents)]
    if query.tool is not None:
        filters.append(audiences.c.tool == query.tool)
    if query.thread_id is not None:
        filters.append(audiences.c.thread_id == query.thread_id)
    if query.may_decide is not None:
        filters.append(~_only_watches(user) if query.may_decide else _only_watches(user))

    def newest(rows: Select[Any], created_at: ColumnElement[Any], call_id: ColumnElement[Any]) -> Select[Any]:
        if query.before:
            rows = rows.where(tuple_(created_at, call_id) < query.before)
        return rows.order_by(created_at.desc(), call_id.desc()).limit(query.limit)

    # The no-op concatenations keep SQLite's planner off every index but the one meant.
    if query.statuses and Status.SUCCEEDED not in query.statuses:
        mine = exists().where(
            audiences.c.call == calls.c.id, audiences.c.audience.concat("").in_(names), *filters
        )
        rows = _ROWS.join_from(calls, threads).where(_listed, mine)
        statements = [
            newest(rows.where(calls.c.status == status), calls.c.created_at, calls.c.id)
            for status in query.statuses
        ]
    else:
        rows = _ROWS.join_from(audiences, calls).join(threads).where(*filters)
        if query.statuses:
            rows = rows.where(calls.c.status.concat("").in_(query.statuses))
        statements = [
            newest(rows.where(audiences.c.audience == name), audiences.c.created_at, audiences.c.call)
            for name in names
        ]
    found = {listed.call.id: listed for statement in statements for listed in _fetch(connection, statement)}
    return sorted(found.values(), key=lambda listed: listed.position, reverse=True)[: query.limit]


def count_open(connection: Connection) -> dict[str, int]:
    """By agent."""
    rows = (
        select(calls.c.agent, func.count())
        .where(_listed, calls.c.status == Status.OPEN)
        .group_by(calls.c.agent)
    )
    return {row.agent: row[1] for row in connection.execute(rows)}


def _only_watches(user: User) -> ColumnElement[bool]:
    """The opposite of `Call.may_decide` within the user's inbox: the pause is theirs, and has approvers.

    It reads the audiences alone, so that a pause that is passed over costs no read of its call or thread.
    """
    other, owner = audiences.alias(), f"user:{user.id}"
    of_this_call = exists().where(other.c.call == audiences.c.call)
    return of_this_call.where(other.c.audience != owner) & of_this_call.where(other.c.audience == owner)


def _fetch(connection: Connection, statement: Select[Any]) -> list[Listed]:
    rows = connection.execute(statement)
    return [
        Listed(ThreadKey(row.agent, row.owner, row.thread_id), CALL.validate_json(row.data)) for row in rows
    ]
