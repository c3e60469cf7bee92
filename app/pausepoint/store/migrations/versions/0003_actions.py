"""The tables that follow an action across threads, retries, restores and erasures."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Index, Integer, Text, false, text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "recent_calls",
        Column("call_id", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("status", Text, nullable=False),
        Column("rank", Integer, nullable=False),
        Column("at", Double, nullable=False),
        Column("readers", Text, nullable=False),
        Index("recent_calls_by_digest", "digest", "rank", "at"),
    )
    held = text("status IS NOT NULL")
    op.create_table(
        "basis_turns",
        Column("digest", Text, primary_key=True),
        Column("turn", Integer, primary_key=True, autoincrement=False),
        Column("call_id", Text, nullable=False),
        Column("status", Text),
        Column("at", Double, nullable=False),
        Index("basis_turns_held", "digest", "status", sqlite_where=held, postgresql_where=held),
    )
    op.create_table(
        "origin",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("written_by", Text),
        Column("written_in", Text, nullable=False),
        Column("since", Double, nullable=False),
    )
    op.create_table("erased_ids", Column("id", Text, primary_key=True))
    for flag in ("overtaken", "joined"):
        op.add_column("call_keys", Column(flag, Boolean, nullable=False, server_default=false()))
    op.create_index("call_keys_by_owner", "call_keys", ["owner", "overtaken", "joinable_until"])
