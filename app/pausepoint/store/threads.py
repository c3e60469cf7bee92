"""Loading and saving threads.

A save names the revision that it was made from, and its first statement both locks the thread's row and
checks that revision. So whatever was decided from a loaded thread is decided again, from the new facts,
whenever anyone else got there first. That one check is the claim on a call and the fence around a lease.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Double, bindparam, delete, exc, insert, select, update

from pausepoint import jsonvalue
from pausepoint.pauses.answers import text_of
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Message, Thread, ThreadKey
from pausepoint.store import listing
from pausepoint.store.database import Now
from pausepoint.store.formats import read_call, read_progress, write_call, write_progress
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import calls, messages, threads

_TITLE_LENGTH = 80


class Stale(Exception):
    """The thread has changed since it was loaded. Nothing was written."""


class Summary(NamedTuple):
    thread_id: str
    title: str | None
    created_at: float
    updated_at: float


_clock = select(Now().label("now")).subquery()
_unchanged = (threads.c.id == bindparam("key"), threads.c.revision == bindparam("loaded"))
# Null seconds give a null end, as a released lease needs.
_lease_until = Now() + bindparam("lease_seconds", type_=Double)

_this_thread = messages.c.thread == bindparam("key")
_CHANGING = ("revision", "title", "lease", "stop_lease", "progress")
_CALL_CHANGING = ("status", "pause_id", "expires_at", "data")

_LOAD = Prepared(
    select(
        _clock.c.now, *threads.c["revision", "lease", "lease_until", "stop_lease", "progress"]
    ).select_from(_clock.outerjoin(threads, threads.c.id == bindparam("key")))
)
_LOAD_MESSAGES = Prepared(select(messages.c.data).where(_this_thread).order_by(messages.c.position))
_LOAD_CALLS = Prepared(
    select(calls.c.data).where(calls.c.thread == bindparam("key")).order_by(calls.c.position)
)
_INSERT = Prepared(
    insert(threads).values(lease_until=_lease_until, created_at=Now(), updated_at=Now()),
    "id",
    *ThreadKey._fields,
    *_CHANGING,
)
_update = update(threads).where(*_unchanged).values(updated_at=Now())
_UPDATE = Prepared(_update, *_CHANGING)
_UPDATE_LEASE = Prepared(_update.values(lease_until=_lease_until), *_CHANGING)
_DELETE = Prepared(delete(threads).where(*_unchanged))
_INSERT_MESSAGE = Prepared(insert(messages))
_UPDATE_MESSAGE = Prepared(
    update(messages).where(_this_thread, messages.c.position == bindparam("at")), "data"
)
_CUT_MESSAGES = Prepared(delete(messages).where(_this_thread, messages.c.position >= bindparam("at")))
_INSERT_CALL = Prepared(insert(calls))
_UPDATE_CALL = Prepared(update(calls).where(calls.c.id == bindparam("call")), *_CALL_CHANGING)


def load(connection: Connection, key: ThreadKey, known: Thread | None = None) -> Thread:
    """A thread that does not exist yet is empty, and has no revision. `known` is used if it is still current."""
    where = {"key": key.id}
    [(now, revision, lease, lease_until, stop_lease, progress)] = _LOAD.rows(connection, where)
    if revision is None:
        return Thread(key=key, now=now)
    thread = Thread(
        key=key,
        now=now,
        revision=revision,
        lease=lease,
        lease_expired=lease is not None and lease_until < now,
        stop_lease=stop_lease,
        progress=read_progress(progress),
    )
    if known is not None and known.revision == revision:
        thread.messages, thread.calls = known.messages, known.calls
    else:
        thread.messages = from_json(
            f"[{','.join(data for (data,) in _LOAD_MESSAGES.rows(connection, where))}]"
        )
        stored_calls = (read_call(data) for (data,) in _LOAD_CALLS.rows(connection, where))
        thread.calls = {call.id: call for call in stored_calls}
    return thread


def save(connection: Connection, before: Thread, after: Thread, lease_seconds: float) -> None:
    """Write what differs. A lease that was taken gets `lease_seconds`; one that was kept is left alone."""
    key = after.key
    row = {
        "key": key.id,
        "loaded": before.revision,
        "revision": after.revision,
        "title": _title(after.messages),
        "lease": after.lease,
        "lease_seconds": lease_seconds if after.lease else None,
        "stop_lease": after.stop_lease,
        "progress": write_progress(after.progress),
    }
    if before.revision is None:
        try:
            _INSERT.run(connection, {**row, **key._asdict(), "id": key.id})
        except exc.IntegrityError:
            raise Stale from None
    elif (_UPDATE if after.lease == before.lease else _UPDATE_LEASE).run(connection, row) != 1:
        raise Stale
    _save_messages(connection, key.id, before.messages, after.messages)
    _save_calls(connection, before, after)


def remove(connection: Connection, thread: Thread) -> None:
    if _DELETE.run(connection, {"key": thread.key.id, "loaded": thread.revision}) != 1:
        raise Stale


def summaries(connection: Connection, agent: str, owner: str, limit: int, offset: int) -> list[Summary]:
    """Most recently changed first."""
    rows = connection.execute(
        select(threads.c.thread_id, threads.c.title, threads.c.created_at, threads.c.updated_at)
        .where(threads.c.agent == agent, threads.c.owner == owner)
        .order_by(threads.c.updated_at.desc(), threads.c.id)
        .limit(limit)
        .offset(offset)
    )
    return [Summary(*row) for row in rows]


def _title(conversation: Sequence[Message]) -> str | None:
    said = next((text_of(message["content"]) for message in conversation if message["role"] == "user"), "")
    # PostgreSQL's text cannot hold a NUL.
    return " ".join(said[: 4 * _TITLE_LENGTH].replace("\0", " ").split())[:_TITLE_LENGTH] or None


def _save_messages(
    connection: Connection, key: str, before: Sequence[Message], after: Sequence[Message]
) -> None:
    shared = min(len(before), len(after))
    if before[:shared] != after[:shared]:
        changed = (position for position in range(shared) if before[position] != after[position])
        _UPDATE_MESSAGE.queue(
            connection, *({"key": key, "at": n, "data": jsonvalue.dumps(after[n])} for n in changed)
        )
    if len(after) < len(before):
        _CUT_MESSAGES.queue(connection, {"key": key, "at": len(after)})
    added = (
        {"thread": key, "position": n, "data": jsonvalue.dumps(after[n])} for n in range(shared, len(after))
    )
    _INSERT_MESSAGE.queue(connection, *added)


def _save_calls(connection: Connection, before: Thread, after: Thread) -> None:
    key = after.key
    for position, call in enumerate(after.calls.values()):
        old = before.calls.get(call.id)
        if old is call:
            continue
        row = {
            "status": call.status.value,
            "pause_id": call.pause_id,
            "expires_at": call.expires_at if call.status is Status.OPEN else None,
            "data": write_call(call),
        }
        if old is None:
            place = {"id": call.id, "thread": key.id, "position": position, "agent": key.agent}
            _INSERT_CALL.queue(connection, {**row, **place, "created_at": call.created_at})
        else:
            _UPDATE_CALL.queue(connection, row | {"call": call.id})
        listing.update(connection, key, position, old, call)
