from sqlalchemy import Connection, or_, select

from pausepoint.pauses.thread import Thread
from pausepoint.store.database import Now
from pausepoint.store.tables import threads


def is_current(connection: Connection, thread: Thread) -> bool:
    """Whether nobody has committed to the thread since it was loaded, and its lease, if any, is still alive."""
    same = (threads.c.id == thread.key.id, threads.c.revision == thread.revision)
    alive = or_(threads.c.lease.is_(None), threads.c.lease_until >= Now())
    return connection.scalar(select(threads.c.id).where(*same, alive)) is not None
