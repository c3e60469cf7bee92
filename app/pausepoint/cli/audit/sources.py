"""Opening what the commands read with no server: an export, or the database."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pausepoint.audit import names
from pausepoint.audit.export import Export
from pausepoint.audit.log import Log
from pausepoint.cli.audit.progress import progress
from pausepoint.errors import ConfigurationError, Unavailable
from pausepoint.settings import load_settings, unknown_variables
from pausepoint.store import chap
from pausepoint.store.database import Database, cause_of


@contextmanager
def open_export(path: str) -> Iterator[Export]:
    try:
        file = open(path, encoding="utf-8-sig")  # noqa: SIM115
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror}") from None
    with file, progress(f"Reading {path}", Path(path).stat().st_size) as advance:
        yield Export(file, advance)


@contextmanager
def open_database() -> Iterator[Database]:
    """Reading must not create a database, or migrate one that a running server still uses."""
    # A misspelt name would have this read the wrong database. It may also be one that an agents' file uses.
    if unknown := unknown_variables():
        print(f"pausepoint: {unknown}", file=sys.stderr)
    with closing(Database(load_settings().database_url)) as database:
        advice = "Run this where the server runs, or set PAUSEPOINT_DATABASE_URL."
        if database.is_sqlite and not Path(str(database.url.database)).is_file():
            raise ConfigurationError(f"There is no database at {database.url.database}. {advice}")
        try:
            with database.reading() as connection:
                if not chap.has_tables(connection):
                    raise ConfigurationError(f"{database} is not a Pausepoint database. {advice}")
        except Unavailable as error:
            raise ConfigurationError(f"Cannot open the database {database}: {cause_of(error)}") from None
        yield database


@contextmanager
def open_logs(only: str | None) -> Iterator[dict[str, Log]]:
    """By agent."""
    with open_database() as database:
        with database.reading() as connection:
            agents = chap.agents(connection)
        if only is not None and only not in agents:
            raise ConfigurationError(f'There is no agent "{only}". The database has: {", ".join(agents)}.')
        yield {agent: Log(database, names.workspace(agent)) for agent in agents if only in (None, agent)}
