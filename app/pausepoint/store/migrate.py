"""Bringing a database to this release's format."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from pausepoint.errors import ConfigurationError, Unavailable
from pausepoint.store import origin
from pausepoint.store.database import Database, cause_of

# Not Alembic's default name: the user's own application may share the database.
VERSION_TABLE = "pausepoint_version"
_READ_VERSION = f"SELECT version_num FROM {VERSION_TABLE}"
_SCRIPTS = Path(__file__).with_name("migrations")
# For a large database, and for the replicas that wait while another migrates it.
_MIGRATION_SECONDS = 3600
_ADVISORY_LOCK = 0x70617573
# Alembic keeps the migration in progress in module globals, and a process may start several apps at once.
_alembic = threading.Lock()


def revisions() -> list[str]:
    """Oldest first. Read from the files' names, since importing Alembic would slow every start."""
    return sorted(path.name.partition("_")[0] for path in _SCRIPTS.glob("versions/[0-9]*.py"))


def migrate(database: Database) -> str:
    """Upgrade if need be, and return the format's version. Replicas may call this at the same moment."""
    head = revisions()[-1]
    if database.is_sqlite:
        _refuse_newer(_peek(Path(str(database.url.database))))
    with at_start(database):
        with database.reading() as connection:
            is_ready = _version(connection) == head and origin.exists(connection)
        if not is_ready:
            with _alembic, database.writing(_MIGRATION_SECONDS) as connection:
                _migrate(connection, head)
    if database.is_sqlite:
        # A backup in an older format is marked as one by the first connection that opens after its migration.
        database.close()
    return head


def _migrate(connection: Connection, head: str) -> None:
    if connection.dialect.name == "postgresql":
        for limit in ("statement_timeout", "idle_in_transaction_session_timeout"):
            connection.execute(text(f"SET LOCAL {limit} = 0"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _ADVISORY_LOCK})
    version = _version(connection)
    has_origin = version is not None and origin.exists(connection)
    is_copy = version is not None and not has_origin and origin.was_copied_before_it_existed(connection)
    if version != head:
        _upgrade(connection)
    if not has_origin:
        origin.create(connection, is_new=version is None, is_copy=is_copy)


@contextmanager
def at_start(database: Database) -> Iterator[None]:
    """A failure here is read by the operator, who needs its cause rather than advice to retry."""
    try:
        yield
    except Unavailable as error:
        cause = cause_of(error)
        if database.is_sqlite and "malformed" in cause:
            cause += (
                ". If it is a restored backup, remove its -wal and -shm files, and copy the backup again."
            )
        raise ConfigurationError(f"Cannot use the database {database}: {cause}") from None


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")


def _peek(path: Path) -> str | None:
    """Read-only, since an ordinary connection sets the file's journal mode and checkpoints it on closing."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection,
    ):
        for (version,) in connection.execute(_READ_VERSION).fetchall():
            return str(version)
    return None


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(text(_READ_VERSION))
    _refuse_newer(version)
    return version


def _refuse_newer(version: str | None) -> None:
    if version is not None and version not in revisions():
        raise ConfigurationError(
            f"The database has format {version}, from a newer Pausepoint; this one knows up to "
            f"{revisions()[-1]}. Upgrade Pausepoint. The database was left as it is."
        )
