"""What `Database` and `Prepared` ask of a driver's connection, on either database."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from sqlalchemy import Connection, Dialect, exc

Values = Mapping[str, object]


class Driver(Protocol):
    """It stays in autocommit, so that the BEGIN which `begin` sends, with its options, is the only one."""

    def is_alive(self) -> bool:
        """Whether an idle connection may be used again, as far as can be told without waiting."""

    def begin(self, *, write: bool, wait: float, patience: float) -> None:
        """Start a transaction, which waits `wait` seconds for a lock, and `patience` for a silent server."""

    def queue(self, sql: str, each: Sequence[Values]) -> None:
        """Run a statement once for each set of values: now, or with the next one whose result is needed."""

    def run(self, sql: str, each: Sequence[Values]) -> int:
        """Run a statement once for each set of values, and return the number of rows that it changed."""

    def fetch(self, statements: Sequence[tuple[str, Values]]) -> list[list[Any]]:
        """Run statements in order, in one round trip, and return the rows of each."""

    def commit(self) -> None: ...

    def rollback(self) -> None: ...


def driver_of(connection: Connection) -> Driver:
    driver: Any = connection.connection.driver_connection
    return driver  # type: ignore[no-any-return]


@contextmanager
def driver_errors(dialect: Dialect) -> Iterator[None]:
    """Raise a driver's own errors as SQLAlchemy would."""
    base = dialect.loaded_dbapi.Error
    try:
        yield
    except base as error:
        raise exc.DBAPIError.instance(None, None, error, base, dialect=dialect) from error
