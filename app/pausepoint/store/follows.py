"""Which processes follow which threads, and the batches on their way to them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Double, bindparam, delete, exists, func, insert, or_, select, update

from pausepoint.store.database import Now
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import follows, relayed, threads

_THREADS_PER_QUERY = 500


class Follow(NamedTuple):
    """One process's interest in one thread."""

    id: str
    thread: str
    process: str


class Batch(NamedTuple):
    """What `sender` did to a followed thread in one tick. `seq` counts from 0 for each follow and sender."""

    process: str
    follow: str
    sender: str
    seq: int
    data: str


_until = Now() + bindparam("seconds", type_=Double)
_ours = follows.c.process == bindparam("me")
_for_us = relayed.c.process == bindparam("me")

_ADD = Prepared(insert(follows).values(until=_until), *Follow._fields)
_REMOVE = Prepared(delete(follows).where(follows.c.id == bindparam("follow")))
_RENEW = Prepared(update(follows).where(_ours).values(until=_until))
_EXPIRE = Prepared(delete(follows).where(follows.c.until < Now()))
_DISCARD = Prepared(delete(relayed).where(~exists().where(follows.c.id == relayed.c.follow)))
_IN_USE = Prepared(select(or_(select(follows.c.id).exists(), select(relayed.c.seq).exists())))
# Both ends of an index, so that the usual answer, "nobody else follows anything", costs two lookups.
_PROCESSES = Prepared(
    select(*(select(end(follows.c.process)).scalar_subquery() for end in (func.min, func.max)))
)
_SEND = Prepared(insert(relayed))
_WAITING = Prepared(select(exists().where(_for_us)))
_TAKE = Prepared(delete(relayed).where(_for_us).returning(*relayed.c[Batch._fields]))
_REVISIONS = Prepared(
    select(follows.c.id, threads.c.revision)
    .join_from(follows, threads, follows.c.thread == threads.c.id)
    .where(_ours)
)


def change(connection: Connection, added: Sequence[Follow], removed: Sequence[str], seconds: float) -> None:
    # An earlier try may have committed without its answer getting back.
    _REMOVE.queue(connection, *({"follow": follow.id} for follow in added))
    _ADD.queue(connection, *({**follow._asdict(), "seconds": seconds} for follow in added))
    _REMOVE.queue(connection, *({"follow": follow} for follow in removed))


def in_use(connection: Connection) -> bool:
    return bool(_IN_USE.rows(connection, {})[0][0])


def renew(connection: Connection, process: str, seconds: float) -> None:
    """Keep this process's follows, and remove what dead processes and ended follows have left."""
    _RENEW.queue(connection, {"me": process, "seconds": seconds})
    _EXPIRE.queue(connection, {})
    _DISCARD.queue(connection, {})


def of_others(connection: Connection, process: str, thread_ids: Sequence[str]) -> list[Follow]:
    """The follows that other processes have on these threads."""
    if set(_PROCESSES.rows(connection, {})[0]) <= {None, process}:
        return []
    live = select(*follows.c[Follow._fields]).where(follows.c.process != process, follows.c.until > Now())
    return [
        Follow(*row)
        for start in range(0, len(thread_ids), _THREADS_PER_QUERY)
        for row in connection.execute(
            live.where(follows.c.thread.in_(thread_ids[start : start + _THREADS_PER_QUERY]))
        )
    ]


def send(connection: Connection, batches: Sequence[Batch]) -> None:
    _SEND.queue(connection, *(batch._asdict() for batch in batches))


def any_waiting(connection: Connection, process: str) -> bool:
    return bool(_WAITING.rows(connection, {"me": process})[0][0])


def take(connection: Connection, process: str) -> list[Batch]:
    """Remove the batches that wait for this process, and return each sender's in order."""
    return sorted(
        (Batch(*row) for row in _TAKE.rows(connection, {"me": process})), key=lambda batch: batch.seq
    )


def revisions(connection: Connection, process: str) -> Mapping[str, str]:
    """The stored revision of each thread that this process follows and that exists, by the follow's id."""
    return dict(_REVISIONS.rows(connection, {"me": process}))
