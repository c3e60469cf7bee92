"""The SQL for an erasure: reading every row outside the log that can hold users' text, and deleting it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Select, Text, bindparam, delete, exists, select, tuple_, update

from pausepoint.pauses.lifecycle import UNFINISHED, Status
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import call_keys, calls, grants, messages, outbox, relayed, threads

_PAGE = 50
_BATCH = 500
_UNSETTLED = (*UNFINISHED, Status.UNKNOWN)


class StoredThread(NamedTuple):
    id: str
    revision: str
    owner: str
    thread_id: str
    # A run holds it, or it has a call that is unfinished or unknown.
    unsettled: bool


class StoredGrant(NamedTuple):
    id: str
    tool: str
    data: str


class StoredMessage(NamedTuple):
    id: str
    address: str
    body: str


_key = bindparam("key", type_=Text)
_CONTENTS = (
    Prepared(select(threads.c.progress).where(threads.c.id == _key)),
    Prepared(select(messages.c.data).where(messages.c.thread == _key)),
    Prepared(select(calls.c.data).where(calls.c.thread == _key)),
)


def threads_of(connection: Connection, agent: str, *, after: str) -> list[StoredThread]:
    """A page, in the order of their ids."""
    pending = exists().where(calls.c.thread == threads.c.id, calls.c.status.in_(_UNSETTLED))
    query = select(*threads.c["id", "revision", "owner", "thread_id"], threads.c.lease.is_not(None) | pending)
    # The concatenation keeps the planner on the primary key, which gives the order.
    query = query.where(threads.c.agent.concat("") == agent, threads.c.id > after).order_by(threads.c.id)
    return [StoredThread._make(row) for row in connection.execute(query.limit(_PAGE))]


def contents(connection: Connection, thread: StoredThread) -> Iterator[str]:
    """The JSON of all that a thread holds. Its title and its rows in the inbox are made from that."""
    for statement in _CONTENTS:
        yield from (data for (data,) in statement.rows(connection, {"key": thread.id}))


def remove_thread(connection: Connection, thread: StoredThread) -> bool:
    """Unless it has changed since it was read."""
    call_ids = connection.scalars(select(calls.c.id).where(calls.c.thread == thread.id)).all()
    if not connection.execute(delete(threads).filter_by(id=thread.id, revision=thread.revision)).rowcount:
        return False
    forget_requests(connection, call_ids)
    return True


def forget_requests(connection: Connection, call_ids: Sequence[str]) -> None:
    """Remove the digests of these toolbox calls' arguments, against which a guess could be tested."""
    for start in range(0, len(call_ids), _BATCH):
        ended = call_keys.c.call_id.in_(call_ids[start : start + _BATCH]) & call_keys.c.status.not_in(
            _UNSETTLED
        )
        # A call with no key of its caller's is keyed by its arguments.
        connection.execute(delete(call_keys).where(ended, call_keys.c.joinable_until.is_not(None)))
        connection.execute(update(call_keys).where(ended).values(request_hash=""))


def grants_of(connection: Connection, agent: str) -> list[StoredGrant]:
    query = select(*grants.c[StoredGrant._fields]).where(grants.c.agent == agent).order_by(grants.c.id)
    return [StoredGrant(*row) for row in connection.execute(query)]


def remove_grant(connection: Connection, grant: StoredGrant) -> bool:
    return connection.execute(delete(grants).where(grants.c.id == grant.id)).rowcount == 1


def queued(connection: Connection) -> Iterator[StoredMessage]:
    order = outbox.c["id", "url"]
    query: Select[str, str, str] = select(*order, outbox.c.body).order_by(*order).limit(_BATCH)
    after = ("", "")
    while page := [StoredMessage(*row) for row in connection.execute(query.where(tuple_(*order) > after))]:
        yield from page
        after = page[-1][:2]


def remove_messages(connection: Connection, found: Iterable[StoredMessage]) -> None:
    """With them go all events on their way between replicas, whose followers notice the gap and reload."""
    for message in found:
        connection.execute(delete(outbox).where(outbox.c.id == message.id, outbox.c.url == message.address))
    connection.execute(delete(relayed))
