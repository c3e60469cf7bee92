"""Bringing a database to this release's format."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from pausepoint.errors import ConfigurationError, Unavailable
from pausepoint.store.database import Database

# Not Alembic's default name: the user's own application may share the database.
VERSION_TABLE = "pausepoint_version"
_SCRIPTS = Path(__file__).with_name("migrations")
_ADVISORY_LOCK = 0x70617573


def revisions() -> list[str]:
    """Oldest first. Read from the files' names, since importing Alembic would slow every start."""
    return sorted(path.name.partition("_")[0] for path in _SCRIPTS.glob("versions/[0-9]*.py"))


def migrate(database: Database) -> str:
    """Upgrade if need be, and return the format's version. Replicas may call this at the same moment."""
    head = revisions()[-1]
    try:
        with database.reading() as connection:
            if _version(connection) == head:
                return head
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
        with database.writing() as connection:
            if not database.is_sqlite:
                connection.execute(text("SET LOCAL lock_timeout = 0"))
                connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _ADVISORY_LOCK})
            if _version(connection) != head:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
    except Unavailable as error:
        cause = str(getattr(error.__cause__, "orig", error)).partition("\n")[0]
        raise ConfigurationError(f"Cannot open the database {database.url!r}: {cause}") from None
    return head


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if version is not None and version not in revisions():
        raise ConfigurationError(
            f"The database has format {version}, from a newer Pausepoint; this one knows up to "
            f"{revisions()[-1]}. Upgrade Pausepoint. The database was left as it is."
        )
    return version
