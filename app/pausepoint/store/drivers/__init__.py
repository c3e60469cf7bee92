"""What `Database` and `Prepared` ask of a driver's connection, on either database."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, cast

from sqlalchemy import Connection, Engine

from pausepoint.store.witness import Witness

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

    def fetch(self, statements: Sequence[tuple[str, Values]], *, last: bool) -> list[list[Any]]:
        """Run statements in order, in one round trip, and return the rows of each.

        If they are the transaction's `last`, the same round trip may commit it.
        """

    def commit(self) -> None: ...

    def rollback(self) -> None: ...


class KeptConnection(Connection):
    """SQLAlchemy's connection, with the driver's own at hand. Every transaction gets one."""

    def __init__(self, engine: Engine, witness: Witness) -> None:
        super().__init__(engine)
        self.driver = cast("Driver", self.connection.driver_connection)
        self.witness = witness
        # Each is called once the transaction in progress has committed, and never if it has not.
        self.after_commit: list[Callable[[], None]] = []


def kept(connection: Connection) -> KeptConnection:
    return cast("KeptConnection", connection)


def driver_of(connection: Connection) -> Driver:
    return connection.driver  # type: ignore[attr-defined,no-any-return]
