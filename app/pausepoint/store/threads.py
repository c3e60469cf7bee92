"""Loading and saving threads.

A save names the revision that it was made from, and its first statement both locks the thread's row and
checks that revision. So whatever was decided from a loaded thread is decided again, from the new facts,
whenever anyone else got there first. That one check is the claim on a call and the fence around a lease.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, islice
from typing import NamedTuple

from pydantic_core import from_json
from sqlalchemy import (
    Connection,
    Double,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    insert,
    select,
    sql,
    true,
    update,
)
from sqlalchemy.dialects import postgresql

from pausepoint import jsonvalue
from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.core.answers import text_of
from pausepoint.core.halts import Halt
from pausepoint.core.lifecycle import Event
from pausepoint.store import halts, listing, recent_calls
from pausepoint.store.database import Joined, Now
from pausepoint.store.formats import read_call, read_progress, write_call, write_progress
from pausepoint.store.prepared import Prepared, Statement, read_together
from pausepoint.store.tables import calls, erased_ids, messages, threads
from pausepoint.wire.history import Message

_TITLE_LENGTH = 80
# SQLite's driver gives up the GIL for each row, and a busy event loop takes 5 ms to give it back. So messages
# are written many to a statement, and read as one row.
_MESSAGES_AT_ONCE = (256, 16, 1)
_APPROVALS = frozenset({Event.ENDORSE, Event.PASS_STAGE, Event.APPROVE})


class Stale(Exception):
    """The thread, or something that its change relied on, has changed since it was loaded. Nothing was written."""


class Change(NamedTuple):
    """The statements that take a stored thread from one revision to the next."""

    thread: str
    # Gives a row, and holds its lock, unless the thread has changed since it was loaded.
    check: Statement
    writes: list[Statement]
    # The halts that it was decided under, if it lets any work go on.
    halts: tuple[Halt, ...] | None

    @property
    def size(self) -> int:
        """The characters that it writes, roughly."""
        rows = (values for _, values in (self.check, *self.writes))
        return sum(len(value) for row in rows for value in row.values() if isinstance(value, str))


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
        _clock.c.now,
        exists().where(erased_ids.c.id == bindparam("key")),
        *threads.c["revision", "lease", "lease_until", "stop_lease", "progress"],
    ).select_from(_clock.outerjoin(threads, threads.c.id == bindparam("key")))
)
# The members of one JSON object, named by position.
_member = '"' + cast(messages.c.position, Text) + '":' + messages.c.data
_LOAD_MESSAGES = Prepared(select(Joined(_member)).where(_this_thread))
_LOAD_CALLS = Prepared(
    select(calls.c.data).where(calls.c.thread == bindparam("key")).order_by(calls.c.position)
)
_INSERT = Prepared(
    # SQLite spells ON CONFLICT alike.
    postgresql.insert(threads)
    .values(lease_until=_lease_until, created_at=Now(), updated_at=Now())
    .on_conflict_do_nothing()
    .returning(threads.c.id),
    "id",
    *ThreadKey._fields,
    *_CHANGING,
)
_update = update(threads).where(*_unchanged).values(updated_at=Now()).returning(threads.c.id)
_UPDATE = Prepared(_update, *_CHANGING)
_UPDATE_LEASE = Prepared(_update.values(lease_until=_lease_until), *_CHANGING)
_DELETE = Prepared(delete(threads).where(*_unchanged).returning(threads.c.id))
_ANYWAY = Prepared(select(true()))
_CUT_MESSAGES = Prepared(delete(messages).where(_this_thread, messages.c.position >= bindparam("at")))
_INSERT_CALL = Prepared(insert(calls))
_UPDATE_CALL = Prepared(update(calls).where(calls.c.id == bindparam("call")), *_CALL_CHANGING)


def load(
    connection: Connection, key: ThreadKey, known: Thread | None = None, *, last: bool = False
) -> Thread:
    """A thread that does not exist yet is empty, and has no revision. `known` is used if it is still current.

    `last` says that nothing follows in this transaction, which saves a round trip.
    """
    where = {"key": key.id}
    contents = [(_LOAD_MESSAGES, where), (_LOAD_CALLS, where)]
    [row], halted, *stored = read_together(
        connection, (_LOAD, where), halts.reading(), *([] if known else contents), last=last and not known
    )
    now, erased, revision, lease, lease_until, stop_lease, progress = row
    thread = Thread(key=key, now=now, halts=halts.of(halted), erased=bool(erased))
    if revision is None:
        return thread
    thread.revision, thread.progress = revision, read_progress(progress)
    thread.lease, thread.stop_lease = lease, stop_lease
    thread.lease_expired = lease is not None and lease_until < now
    if known is not None and known.revision == revision:
        thread.messages, thread.calls = known.messages, known.calls
    else:
        [(members,)], stored_calls = stored or read_together(connection, *contents, last=last)
        by_position = from_json(f"{{{members or ''}}}")
        thread.messages = [by_position[position] for position in sorted(by_position, key=int)]
        thread.calls = {call.id: call for call in (read_call(data) for (data,) in stored_calls)}
    return thread


def change(before: Thread, after: Thread, lease_seconds: float) -> Change:
    """What differs. A lease that was taken gets `lease_seconds`; one that was kept is left alone."""
    key = after.key
    goes_on = after.lease is not None or any(each.event in _APPROVALS for each in after.transitions)
    if not after.progress.deleted:
        statements = list(_changes(before, after, lease_seconds))
    else:
        statements = [(_DELETE if before.revision else _ANYWAY, {"key": key.id, "loaded": before.revision})]
        if after.holds_unknown:
            # It comes back with nothing but the calls that somebody has yet to settle.
            again = _changes(Thread(key=key, now=before.now), after, lease_seconds)
            statements = [*statements, *again] if before.revision else list(again)
    for call in after.moved_calls:
        statements += recent_calls.changes(key, before.calls.get(call.id), call)
    return Change(key.id, statements[0], statements[1:], after.halts if goes_on else None)


def apply(connection: Connection, changes: Sequence[Change]) -> list[bool]:
    """Write those that are not stale, and tell which they were. It takes one round trip for any number.

    Raises `Stale` if the halts have changed under one of them, which is rare. The caller must then roll back.
    """
    # In one order everywhere, so that two replicas cannot each wait for a row that the other has locked.
    order = sorted(range(len(changes)), key=lambda n: changes[n].thread)
    checks = [changes[n].check for n in order]
    if any(each.halts is not None for each in changes):
        halts.hold(connection)
        halted, *rows = read_together(connection, halts.reading(), *checks)
        in_force = halts.of(halted)
    else:
        rows, in_force = read_together(connection, *checks), None
    applied = [bool(found) for _, found in sorted(zip(order, rows, strict=True))]
    for each in compress(changes, applied):
        if each.halts not in (None, in_force):
            raise Stale
        for prepared, values in each.writes:
            prepared.queue(connection, values)
    return applied


def save(connection: Connection, before: Thread, after: Thread, lease_seconds: float) -> None:
    """One change by itself."""
    if not all(apply(connection, [change(before, after, lease_seconds)])):
        raise Stale


def summaries(
    connection: Connection, agent: str, owner: str, limit: int, offset: int, text: str | None = None
) -> list[Summary]:
    """Most recently changed first. With `text`, those whose title has it, in any letter case."""
    # A toolbox's call has a thread with no messages, and so has a deleted thread that keeps an unknown call.
    has_messages = exists().where(messages.c.thread == threads.c.id)
    newest = (
        select(threads.c.thread_id, threads.c.title, threads.c.created_at, threads.c.updated_at)
        .where(threads.c.agent == agent, threads.c.owner == owner, has_messages)
        .order_by(threads.c.updated_at.desc(), threads.c.id)
    )
    if text is None:
        return [Summary(*row) for row in connection.execute(newest.limit(limit).offset(offset))]
    # Compared here, since SQLite knows the cases of ASCII letters only.
    with connection.execute(newest.where(threads.c.title.is_not(None))) as rows:
        found = (Summary(*row) for row in rows if text.casefold() in row.title.casefold())
        return list(islice(found, offset, offset + limit))


def _title(conversation: Sequence[Message]) -> str | None:
    said = next((text_of(message["content"]) for message in conversation if message["role"] == "user"), "")
    # PostgreSQL's text cannot hold a NUL.
    return " ".join(said[: 4 * _TITLE_LENGTH].replace("\0", " ").split())[:_TITLE_LENGTH] or None


def _changes(before: Thread, after: Thread, lease_seconds: float) -> Iterator[Statement]:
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
        yield _INSERT, {**row, **key._asdict(), "id": key.id}
    else:
        yield _UPDATE if after.lease == before.lease else _UPDATE_LEASE, row
    yield from _message_changes(key.id, before.messages, after.messages)
    yield from _call_changes(before, after)


def _message_changes(key: str, before: Sequence[Message], after: Sequence[Message]) -> Iterator[Statement]:
    if len(after) < len(before):
        yield _CUT_MESSAGES, {"key": key, "at": len(after)}
    shared = min(len(before), len(after))
    changed = [] if before[:shared] == after[:shared] else [n for n in range(shared) if before[n] != after[n]]
    changed += range(shared, len(after))
    for count in _MESSAGES_AT_ONCE:
        while len(changed) >= count:
            values: dict[str, object] = {"key": key}
            for n in range(count):
                position = changed.pop()
                values[f"at{n}"], values[f"data{n}"] = position, jsonvalue.dumps(after[position])
            yield _put_messages(count), values


@cache
def _put_messages(count: int) -> Prepared:
    rows = ", ".join(f"(:key, :at{n}, :data{n})" for n in range(count))
    return Prepared(
        sql.text(
            f"INSERT INTO messages (thread, position, data) VALUES {rows} "
            "ON CONFLICT (thread, position) DO UPDATE SET data = excluded.data"
        )
    )


def _call_changes(before: Thread, after: Thread) -> Iterator[Statement]:
    key = after.key
    for position, call in enumerate(after.calls.values()):
        old = before.calls.get(call.id)
        if old is call:
            continue
        row = {
            "status": call.status.value,
            "pause_id": call.pause_id,
            "expires_at": call.wake_at,
            "data": write_call(call),
        }
        if old is None:
            place = {"id": call.id, "thread": key.id, "position": position, "agent": key.agent}
            yield _INSERT_CALL, {**row, **place, "created_at": call.created_at}
        else:
            yield _UPDATE_CALL, {**row, "call": call.id}
        yield from listing.changes(key, position, old, call)
