"""Which call each key of a toolbox's callers names. A row outlives its call, and holds only hashes."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, or_, select, update
from sqlalchemy.dialects import postgresql

from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Thread
from pausepoint.store.database import Now
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import call_keys, calls, threads
from pausepoint.store.threads import Stale

# How long after its end a call with no key of its own is joined by an identical one.
JOIN_SECONDS = 600

_over = call_keys.c.joinable_until < Now()
_INSERT = Prepared(postgresql.insert(call_keys).on_conflict_do_nothing())
_UPDATE = Prepared(
    update(call_keys).where(call_keys.c.call_id == bindparam("call")), "status", "joinable_until"
)
_FREE = Prepared(delete(call_keys).where(call_keys.c.key_hash == bindparam("key"), _over))


class Receipt(NamedTuple):
    """What is known of a call for good. `thread_id` is None once its thread is gone."""

    call_id: str
    request_hash: str
    status: str
    created_at: float
    thread_id: str | None


def save(connection: Connection, before: Thread, after: Thread) -> None:
    """Raises `Stale` if a new call's key was taken meanwhile."""
    for call in after.calls.values():
        if call.caller is None or call is before.calls.get(call.id):
            continue
        over = call.caller.joinable and call.finished and call.status is not Status.UNKNOWN
        row = {"status": call.status.value, "joinable_until": after.now + JOIN_SECONDS if over else None}
        if call.id in before.calls:
            _UPDATE.queue(connection, row | {"call": call.id})
            continue
        _FREE.queue(connection, {"key": call.caller.key_hash})
        hashes = {"key_hash": call.caller.key_hash, "request_hash": call.caller.request_hash}
        whose = {"agent": after.key.agent, "owner": after.key.owner}
        if not _INSERT.run(
            connection, {**row, **hashes, **whose, "call_id": call.id, "created_at": after.now}
        ):
            raise Stale


def by_key(connection: Connection, key_hash: str) -> Receipt | None:
    return _find(
        connection, call_keys.c.key_hash == key_hash, or_(call_keys.c.joinable_until.is_(None), ~_over)
    )


def by_call(connection: Connection, agent: str, owner: str, call_id: str) -> Receipt | None:
    """A call that had no key of its own has no row once it cannot be joined, and is found by its thread."""
    whose = (call_keys.c.agent == agent, call_keys.c.owner == owner)
    if receipt := _find(connection, call_keys.c.call_id == call_id, *whose):
        return receipt
    kept = select(calls.c.status, calls.c.created_at, threads.c.thread_id).join_from(calls, threads)
    row = connection.execute(
        kept.where(calls.c.id == call_id, threads.c.agent == agent, threads.c.owner == owner)
    ).first()
    return Receipt(call_id, "", row.status, row.created_at, row.thread_id) if row else None


def prune(connection: Connection) -> None:
    connection.execute(delete(call_keys).where(_over))


def _find(connection: Connection, *where: ColumnElement[bool]) -> Receipt | None:
    row = connection.execute(
        select(*call_keys.c["call_id", "request_hash", "status", "created_at"], threads.c.thread_id)
        .select_from(call_keys.outerjoin(calls, calls.c.id == call_keys.c.call_id).outerjoin(threads))
        .where(*where)
    ).first()
    return Receipt._make(row) if row else None
