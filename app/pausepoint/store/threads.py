"""Threads' messages, which are read and written with their scopes, and the list of a user's threads."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import (
    Connection,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    select,
    sql,
)

from pausepoint import jsonvalue
from pausepoint.core.answers import text_of
from pausepoint.store.database import Joined
from pausepoint.store.prepared import Prepared, Statement
from pausepoint.store.tables import messages, threads
from pausepoint.wire.history import Message

_TITLE_LENGTH = 80
# SQLite's driver gives up the GIL for each row, and a busy event loop takes 5 ms to give it back. So messages
# are written many to a statement, and read as one row.
_MESSAGES_AT_ONCE = (256, 16, 1)

_this_thread = messages.c.thread == bindparam("key")
# The members of one JSON object, named by position.
_member = '"' + cast(messages.c.position, Text) + '":' + messages.c.data
LOAD_MESSAGES = Prepared(select(Joined(_member)).where(_this_thread))
_CUT_MESSAGES = Prepared(delete(messages).where(_this_thread, messages.c.position >= bindparam("at")))


class Summary(NamedTuple):
    thread_id: str
    title: str | None
    created_at: float
    updated_at: float


def messages_in(rows: Sequence[Any]) -> list[Message]:
    """The conversation that `LOAD_MESSAGES` has read."""
    [(members,)] = rows
    by_position = from_json(f"{{{members or ''}}}")
    return [by_position[position] for position in sorted(by_position, key=int)]


def summaries(
    connection: Connection, agent: str, owner: str, limit: int, offset: int, text: str | None = None
) -> list[Summary]:
    """Most recently changed first. With `text`, those whose title has it, in any letter case."""
    # The other rows are scopes with no thread, or what is left of deleted threads that keep an unknown call.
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


def title(conversation: Sequence[Message]) -> str | None:
    said = next((text_of(message["content"]) for message in conversation if message["role"] == "user"), "")
    # PostgreSQL's text cannot hold a NUL.
    return " ".join(said[: 4 * _TITLE_LENGTH].replace("\0", " ").split())[:_TITLE_LENGTH] or None


def message_changes(key: str, before: Sequence[Message], after: Sequence[Message]) -> Iterator[Statement]:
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
