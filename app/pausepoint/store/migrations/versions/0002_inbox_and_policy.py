"""The inbox's counts, order and search, and the tables of policy, operators and erasure."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Text, text

revision = "0002"
down_revision = "0001"

_BATCH = 200


def upgrade() -> None:
    _list_pauses_again()
    op.create_table(
        "grants",
        Column("id", Text, primary_key=True),
        Column("agent", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("giver", Text, nullable=False),
        Column("tool", Text, nullable=False),
        Column("expires_at", Double, nullable=False),
        Column("data", Text, nullable=False),
        Index("grants_by_owner", "agent", "owner", "tool"),
        Index("grants_by_giver", "giver"),
    )
    op.create_table(
        "halts",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("data", Text, nullable=False),
    )
    op.create_table(
        "call_keys",
        Column("key_hash", Text, primary_key=True),
        Column("request_hash", Text, nullable=False),
        Column("call_id", Text, nullable=False),
        Column("agent", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("joinable_until", Double),
        Index("call_keys_by_call", "call_id", unique=True),
        Index("call_keys_joinable", "joinable_until"),
    )
    op.create_table(
        "follows",
        Column("id", Text, primary_key=True),
        Column("thread", Text, nullable=False),
        Column("process", Text, nullable=False),
        Column("until", Double, nullable=False),
        Index("follows_by_thread", "thread"),
        Index("follows_by_process", "process"),
    )
    op.create_table(
        "relayed",
        Column("process", Text, primary_key=True),
        Column("follow", Text, primary_key=True),
        Column("sender", Text, primary_key=True),
        Column("seq", Integer, primary_key=True, autoincrement=False),
        Column("data", Text, nullable=False),
    )
    op.create_table("probes", Column("id", Text, primary_key=True), Column("filler", Text, nullable=False))
    op.create_table(
        "audit_values",
        Column("workspace", Text, primary_key=True),
        Column("commitment", Text, primary_key=True),
        Column("seq", Integer, nullable=False),
        Column("data", Text),
        Column("erased_by", Integer),
        Index("audit_values_by_seq", "workspace", "seq"),
    )


def _list_pauses_again() -> None:
    """The rows of store/listing.py, made from calls as format 0001 stored them."""
    closed, filtered_by = text("closed_at IS NOT NULL"), ("call", "agent", "tool", "thread_id")
    op.drop_table("audiences")
    audiences = op.create_table(
        "audiences",
        Column("call", Text, ForeignKey("calls.id", ondelete="CASCADE"), primary_key=True),
        Column("audience", Text, primary_key=True),
        Column("decides", Boolean, nullable=False),
        Column("state", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("closed_at", Double),
        Column("place", Text, nullable=False),
        Column("people", Text, nullable=False),
        Column("agent", Text, nullable=False),
        Column("tool", Text, nullable=False),
        Column("thread_id", Text, nullable=False),
        Column("message_id", Text, nullable=False),
        Index("audiences_newest", "audience", "state", "created_at", "place", *filtered_by),
        Index(
            "audiences_closed",
            *("audience", "closed_at", "place", *filtered_by),
            sqlite_where=closed,
            postgresql_where=closed,
        ),
    )
    search_texts = op.create_table(
        "search_texts",
        Column("call", Text, ForeignKey("calls.id", ondelete="CASCADE"), primary_key=True),
        Column("text", Text, nullable=False),
    )
    pauses = _pauses()
    while batch := list(islice(pauses, _BATCH)):
        op.bulk_insert(audiences, [row for place, call in batch for row in _audiences(place, call)])
        op.bulk_insert(search_texts, [_search_text(place, call) for place, call in batch])


def _pauses() -> Iterator[tuple[Any, dict[str, Any]]]:
    following = text(
        "SELECT calls.pause_id, calls.thread, calls.position, calls.data, threads.agent, threads.owner, "
        "threads.thread_id FROM calls JOIN threads ON threads.id = calls.thread "
        f"WHERE calls.pause_id > :after ORDER BY calls.pause_id LIMIT {_BATCH}"
    )
    after = ""
    while rows := op.get_bind().execute(following, {"after": after}).all():
        yield from ((row, json.loads(row.data)) for row in rows)
        after = rows[-1].pause_id


def _audiences(place: Any, call: dict[str, Any]) -> list[dict[str, Any]]:
    state = call["status"] if call["status"] in ("open", "unknown") else "closed"
    row = {
        "call": call["id"],
        "state": state,
        "created_at": call["created_at"],
        "closed_at": None if state == "open" else call["closed_at"] or call["created_at"],
        "place": f"t{place.thread[:16]}{9_999_999 - place.position:07}",
        "people": "\n" + "".join(f"{_json(person)}\n" for person in _people(place, call)),
        "agent": place.agent,
        "tool": call["name"],
        "thread_id": place.thread_id,
        "message_id": call["message_id"],
    }
    roles = call["rules"]["approvers"]
    decides = {f"user:{place.owner}": not roles} | {f"role:{role}": True for role in roles}
    return [{**row, "audience": name, "decides": may} for name, may in decides.items()]


def _search_text(place: Any, call: dict[str, Any]) -> dict[str, Any]:
    edited = call["decisions"][-1]["edited"] if call["decisions"] else None
    ids = (call["pause_id"], call["id"], place.thread_id)
    words = [call["name"], *ids, *_people(place, call), call["arguments"], edited or {}]
    return {"call": call["id"], "text": _json(words).casefold()}


def _people(place: Any, call: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys([place.owner, *(decision["by"] for decision in call["decisions"])]))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
