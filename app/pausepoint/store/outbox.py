"""Webhooks that are yet to be delivered."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from pausepoint.store.database import Now
from pausepoint.store.tables import outbox


class Delivery(NamedTuple):
    id: str
    body: str
    attempts: int


def add(connection: Connection, urls: Sequence[str], bodies: dict[str, str], now: float) -> None:
    rows = [
        {"id": message_id, "url": url, "body": body, "attempts": 0, "due_at": now}
        for message_id, body in bodies.items()
        for url in urls
    ]
    connection.execute(insert(outbox), rows)


def any_due(connection: Connection, url: str) -> bool:
    due = select(outbox.c.id).where(outbox.c.url == url, outbox.c.due_at <= Now()).limit(1)
    return connection.scalar(due) is not None


def take(connection: Connection, url: str, limit: int, seconds: float) -> list[Delivery]:
    """Those that are due, hidden from other replicas for `seconds`. If this process dies they come due again."""
    due = select(outbox.c.id, outbox.c.body, outbox.c.attempts).where(
        outbox.c.url == url, outbox.c.due_at <= Now()
    )
    rows = connection.execute(due.order_by(outbox.c.due_at).limit(limit).with_for_update(skip_locked=True))
    taken = [Delivery(*row) for row in rows]
    these = (outbox.c.url == url, outbox.c.id.in_([delivery.id for delivery in taken]))
    connection.execute(update(outbox).where(*these).values(due_at=Now() + seconds))
    return taken


def finish(connection: Connection, url: str, message_id: str, retry_in: float | None) -> None:
    this = (outbox.c.url == url, outbox.c.id == message_id)
    if retry_in is None:
        connection.execute(delete(outbox).where(*this))
    else:
        connection.execute(
            update(outbox).where(*this).values(due_at=Now() + retry_in, attempts=outbox.c.attempts + 1)
        )
