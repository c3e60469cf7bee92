"""Whether this database is still the one that it was, or a backup that has taken its place.

A backup is a faithful copy of every row, so the signs are in what no backup copies:

- PostgreSQL stamps each row with the transaction that wrote it. One row names its own, and a restore writes that
  row anew. A vacuum, a crash, `pg_upgrade` and a move of the files all keep the stamp.
- A SQLite database that is in use is in WAL mode, and a file from `VACUUM INTO` is not. The driver sees to that.
- A `Witness` remembers how long the logs have been.

Whichever sign shows, the row then says that the database is a copy, until `renew` commits. No thread can be loaded
meanwhile, and no call claimed.
"""

from functools import partial
from typing import Any

from sqlalchemy import Boolean, Connection, insert, inspect, select, text, update
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from pausepoint.errors import Unavailable
from pausepoint.store.database import Database, Now
from pausepoint.store.drivers import kept
from pausepoint.store.tables import chap_meta, metadata, origin, workspace_creators
from pausepoint.store.witness import Extent

_PLACE = "(SELECT oid FROM pg_database WHERE datname = current_database()) || '/' || 'origin'::regclass::oid"
# A row's stamp has only the low 32 bits of its transaction's number.
_STAMP = text(f"UPDATE origin SET written_by = mod(txid_current(), 4294967296)::text, written_in = {_PLACE}")
_IN_PLACE = text(f"SELECT written_in = {_PLACE} FROM origin")
# Formats 1 and 2 had no such row. A log's head and its last entry are written together, and a restore either
# writes them apart, or writes everything in one transaction, with the format's version after the logs.
_LOG_WRITTEN_IN_PLACE = text(
    "SELECT bool_or(head.xmin = last.xmin AND NOT ("
    "  format.xmin = last.xmin AND format.cmin::text::bigint > last.cmin::text::bigint"
    ")) FROM pausepoint_version format, chap_meta head "
    "JOIN chap_entries last ON last.workspace = head.workspace AND last.seq = head.version - 1"
)
_LENGTHS = (
    select(chap_meta.c.workspace, chap_meta.c.version)
    .join(workspace_creators, workspace_creators.c.workspace == chap_meta.c.workspace)
    .where(workspace_creators.c.is_agent)
)


class Restored(Unavailable):
    """The database has gone back in time, and the agents have yet to be halted for it."""

    def __init__(self) -> None:
        super().__init__("The database is being restored from a backup. Send the same request again shortly.")


class IsOriginal(FunctionElement[bool]):
    """Whether the row is as it was written. It is cheap enough to go with every load and claim."""

    type = Boolean()
    inherit_cache = True


@compiles(IsOriginal, "sqlite")
def _sqlite_is_original(*_: Any, **__: Any) -> str:
    return "(SELECT written_by IS NOT NULL FROM origin)"


@compiles(IsOriginal, "postgresql")
def _postgres_is_original(*_: Any, **__: Any) -> str:
    return "(SELECT written_by = xmin::text FROM origin)"


def exists(connection: Connection) -> bool:
    return inspect(connection).has_table(origin.name) and connection.scalar(select(origin.c.id)) is not None


def was_copied_before_it_existed(connection: Connection) -> bool:
    """For a database that has tables, and is about to get its row."""
    return connection.dialect.name == "postgresql" and connection.scalar(_LOG_WRITTEN_IN_PLACE) is False


def create(connection: Connection, *, is_new: bool, is_copy: bool) -> None:
    """Only a new database is later than all that a witness remembers of an earlier one in its place."""
    _require_whole(connection)
    connection.execute(insert(origin).values(id=1, written_in="", since=Now() if is_new else 0))
    if not is_copy:
        _stamp(connection)


def is_unchanged(connection: Connection) -> bool:
    """Look for every sign of a restore. In a read, this must be the first statement."""
    witness = kept(connection).witness
    # Before the snapshot is taken, or the witness could know of a commit that the snapshot lacks.
    known = witness.recall()
    row = connection.execute(select(origin.c.since, IsOriginal())).first()
    if row is None or not row[1]:
        return False
    if connection.dialect.name == "postgresql" and not connection.scalar(_IN_PLACE):
        return False
    extent = Extent(row.since, dict(connection.execute(_LENGTHS).all()))
    if known and extent.is_behind(known):
        return False
    witness.learn(extent)
    return True


def has_gone_back(database: Database, patience: float) -> bool:
    """If it has, the database is known as a copy from here on. `patience` is for another replica's `renew`."""
    with database.reading() as connection:
        if is_unchanged(connection):
            return False
    with database.writing(patience) as connection:
        _require_whole(connection)
        since = connection.execute(select(origin.c.since).with_for_update()).scalar_one()
        # Another replica may have dealt with it meanwhile.
        if is_unchanged(connection):
            return False
        known = database.witness.recall()
        connection.execute(
            update(origin).values(written_by=None, since=max(since, known.since if known else 0))
        )
    database.witness.forget()
    return True


def declare_copy(connection: Connection) -> None:
    """For a restore that leaves no sign, on the word of whoever made it."""
    connection.execute(update(origin).values(written_by=None))


def renew(connection: Connection) -> bool:
    """Make a copy the original, in the transaction that deals with the restore. False if another has."""
    row = connection.execute(select(origin.c.written_by, origin.c.since, Now()).with_for_update()).one()
    written_by, since, now = row
    if written_by is None:
        # Later than any witness knows, even if the clock has gone back with the machine.
        connection.execute(update(origin).values(since=max(now, since + 0.001)))
        _stamp(connection)
    return written_by is None


def log_grows(connection: Connection, workspace: str, before: int, after: int) -> None:
    """Call this with the log locked. Raises `Restored` if this process has seen it longer than `before`."""
    witness = kept(connection).witness
    if known := witness.known:
        if before < known.lengths.get(workspace, 0):
            raise Restored
        kept(connection).after_commit.append(partial(witness.committed, known.since, workspace, after))


def _stamp(connection: Connection) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    connection.execute(update(origin).values(written_by="") if is_sqlite else _STAMP)


def _require_whole(connection: Connection) -> None:
    """`pg_restore` adds the foreign keys last. Until then, calls may be missing that are about to be there."""
    if connection.dialect.name == "postgresql":
        found = inspect(connection)
        for table in metadata.tables.values():
            if table.foreign_keys and not (
                found.has_table(table.name) and found.get_foreign_keys(table.name)
            ):
                raise Restored from RuntimeError(f"it is being restored: {table.name} has no foreign key yet")
