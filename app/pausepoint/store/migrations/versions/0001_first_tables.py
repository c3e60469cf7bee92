"""Threads, calls, the webhook outbox and the CHAP ledger."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    leased = text("lease IS NOT NULL")
    listed = text("pause_id IS NOT NULL")
    expiring = text("expires_at IS NOT NULL")
    op.create_table(
        "threads",
        Column("id", Text, primary_key=True),
        Column("agent", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("thread_id", Text, nullable=False),
        Column("title", Text),
        Column("revision", Text, nullable=False),
        Column("lease", Text),
        Column("lease_until", Double),
        Column("stop_lease", Text),
        Column("progress", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("updated_at", Double, nullable=False),
        Index("threads_by_owner", "agent", "owner", "updated_at"),
        Index("threads_leased", "lease_until", sqlite_where=leased, postgresql_where=leased),
    )
    op.create_table(
        "messages",
        Column("thread", Text, ForeignKey("threads.id", ondelete="CASCADE"), primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("data", Text, nullable=False),
    )
    op.create_table(
        "calls",
        Column("id", Text, primary_key=True),
        Column("thread", Text, ForeignKey("threads.id", ondelete="CASCADE"), nullable=False),
        Column("position", Integer, nullable=False),
        Column("agent", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("pause_id", Text),
        Column("expires_at", Double),
        Column("created_at", Double, nullable=False),
        Column("data", Text, nullable=False),
        Index("calls_by_thread", "thread", "position"),
        Index("calls_by_pause", "pause_id", unique=True),
        Index("calls_by_status", "status", "created_at", sqlite_where=listed, postgresql_where=listed),
        Index("calls_expiring", "expires_at", sqlite_where=expiring, postgresql_where=expiring),
    )
    op.create_table(
        "audiences",
        Column("call", Text, ForeignKey("calls.id", ondelete="CASCADE"), primary_key=True),
        Column("audience", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("agent", Text, nullable=False),
        Column("tool", Text, nullable=False),
        Column("thread_id", Text, nullable=False),
        Index("audiences_newest", "audience", "created_at", "call", "agent", "tool", "thread_id"),
    )
    op.create_table(
        "outbox",
        Column("id", Text, primary_key=True),
        Column("url", Text, primary_key=True),
        Column("body", Text, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("due_at", Double, nullable=False),
        Index("outbox_due", "due_at"),
    )
    op.create_table(
        "chap_meta",
        Column("workspace", Text, primary_key=True),
        Column("data", Text, nullable=False),
        Column("version", Integer, nullable=False),
        Column("updated_at", Text, nullable=False),
    )
    op.create_table(
        "chap_entries",
        Column("workspace", Text, primary_key=True),
        Column("seq", Integer, primary_key=True, autoincrement=False),
        Column("data", Text, nullable=False),
    )
    op.create_table(
        "chap_objects",
        Column("workspace", Text, primary_key=True),
        Column("collection", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("data", Text, nullable=False),
    )
    op.create_table(
        "workspace_creators",
        Column("workspace", Text, primary_key=True),
        Column("creator", Text, nullable=False),
        Column("is_agent", Boolean, nullable=False),
    )
