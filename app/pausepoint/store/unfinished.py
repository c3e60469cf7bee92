"""Finding the threads that had work in hand when a backup was taken."""

from sqlalchemy import Connection, or_, select

from pausepoint.core.lifecycle import UNFINISHED
from pausepoint.core.scope import ThreadKey
from pausepoint.store.tables import calls, threads


def thread_keys(connection: Connection) -> list[ThreadKey]:
    """Every agent's threads that a run holds, or that have an unfinished call, in the order of their locks."""
    with_calls = select(calls.c.thread).where(calls.c.status.in_(UNFINISHED))
    rows = select(*threads.c["agent", "owner", "thread_id"]).order_by(threads.c.id)
    rows = rows.where(or_(threads.c.lease.is_not(None), threads.c.id.in_(with_calls)))
    return [ThreadKey(*row) for row in connection.execute(rows)]
