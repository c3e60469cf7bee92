"""What `Database` and `Prepared` ask of a driver's connection, on either database."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from sqlalchemy import Connection

Values = Mapping[str, object]


class Driver(Protocol):
    """It stays in autocommit, so that the BEGIN which `begin` sends, with its options, is the only one."""

    def is_alive(self) -> bool:
        """Whether an idle connection may be used again, as far as can be told without waiting."""

    def begin(self, *, write: bool, wait: float) -> None:
        """Start a transaction, which waits at most `wait` seconds for a lock."""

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
