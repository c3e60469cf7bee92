"""Remembering what was erased, so that a client which still holds a thread cannot store it again.

Clients send their whole history with each message. Only hashes and random ids are kept here.
"""

import re
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, select
from sqlalchemy.dialects import postgresql

from pausepoint.core.scope import Scope
from pausepoint.errors import ThreadErased
from pausepoint.store.database import Database
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import erased_ids
from pausepoint.wire.history import Message

_BATCH = 500
# Only an id that we made is sure to be in no other conversation. Scripts number their messages.
_OUR_ID = re.compile(r"msg_0[0-9A-Z]{25}")
_ADD = Prepared(postgresql.insert(erased_ids).on_conflict_do_nothing())


def our_ids(messages: Iterable[Message]) -> list[str]:
    """The ids by which a copy of this conversation can be told, whatever its thread is called."""
    return [m["id"] for m in messages if m["role"] == "assistant" and _OUR_ID.fullmatch(m["id"])]


def remember(connection: Connection, thread: str, message_ids: Iterable[str]) -> None:
    _ADD.queue(connection, *({"id": each} for each in (thread, *message_ids)))


async def refuse(database: Database, scope: Scope, messages: Sequence[Message]) -> None:
    """Raise `ThreadErased` if a new thread is an erased one, by its id or by its messages."""
    ids = our_ids(messages)

    def any_erased(connection: Connection) -> bool:
        batches = (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
        return any(
            connection.scalar(select(erased_ids).where(erased_ids.c.id.in_(batch))) for batch in batches
        )

    if scope.erased or (ids and await database.read(any_erased)):
        raise ThreadErased(
            "This conversation was erased, so it cannot go on. Start a new thread, without its messages."
        )
