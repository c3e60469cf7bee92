"""The schema. A test holds it equal to what the migrations build.

Times are seconds since the epoch on the database's clock. JSON is kept as text, so both databases give back
the bytes that they were given.
"""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text, text

metadata = MetaData()

_LEASED = text("lease IS NOT NULL")
_LISTED = text("pause_id IS NOT NULL")
_EXPIRING = text("expires_at IS NOT NULL")

threads = Table(
    "threads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("thread_id", Text, nullable=False),
    # The start of the first user message, for lists.
    Column("title", Text),
    Column("revision", Text, nullable=False),
    Column("lease", Text),
    Column("lease_until", Double),
    # The lease that has been asked to stop, so that a request cannot outlive the run it was meant for.
    Column("stop_lease", Text),
    Column("progress", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Index("threads_by_owner", "agent", "owner", "updated_at"),
    Index("threads_leased", "lease_until", sqlite_where=_LEASED, postgresql_where=_LEASED),
)

messages = Table(
    "messages",
    metadata,
    Column("thread", Text, ForeignKey("threads.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("data", Text, nullable=False),
)

calls = Table(
    "calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("thread", Text, ForeignKey("threads.id", ondelete="CASCADE"), nullable=False),
    Column("position", Integer, nullable=False),
    Column("agent", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("pause_id", Text),
    # Set only while the pause is open.
    Column("expires_at", Double),
    Column("created_at", Double, nullable=False),
    Column("data", Text, nullable=False),
    Index("calls_by_thread", "thread", "position"),
    Index("calls_by_pause", "pause_id", unique=True),
    Index("calls_by_status", "status", "created_at", sqlite_where=_LISTED, postgresql_where=_LISTED),
    Index("calls_expiring", "expires_at", sqlite_where=_EXPIRING, postgresql_where=_EXPIRING),
)

# Whose inbox lists a pause: "user:<owner>", and "role:<name>" for each approver role. What the inbox is
# filtered by is repeated here, so that a filter which matches little costs one pass over one index.
audiences = Table(
    "audiences",
    metadata,
    Column("call", Text, ForeignKey("calls.id", ondelete="CASCADE"), primary_key=True),
    Column("audience", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("agent", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("thread_id", Text, nullable=False),
    Index("audiences_newest", "audience", "created_at", "call", "agent", "tool", "thread_id"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("url", Text, primary_key=True),
    Column("body", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", Double, nullable=False),
    Index("outbox_due", "due_at"),
)

# The next three are chap-coordinator's own tables, so that its tools read a Pausepoint database as it is.
chap_meta = Table(
    "chap_meta",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("data", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("updated_at", Text, nullable=False),
)

chap_entries = Table(
    "chap_entries",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("data", Text, nullable=False),
)

chap_objects = Table(
    "chap_objects",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("collection", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("data", Text, nullable=False),
)

# Who made each workspace: an agent of ours, or a user of `POST /chap`.
workspace_creators = Table(
    "workspace_creators",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("creator", Text, nullable=False),
    Column("is_agent", Boolean, nullable=False),
)
