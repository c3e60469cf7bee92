"""Statements on the hot path: compiled once for each database, and handed straight to the driver.

SQLAlchemy's own execution costs several times what SQLite does. Values here must be ones that both drivers take
as they are: text, numbers, booleans and None. Errors are the driver's own until they leave the transaction.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect

from pausepoint.store.drivers import Values, driver_of


class Prepared:
    """One statement, with its SQL for each database that it has been run on."""

    def __init__(self, statement: ClauseElement, *columns: str) -> None:
        """`columns` are those that an INSERT or an UPDATE is given values for."""
        self._statement = statement
        self._columns = list(columns) or None
        self._by_dialect: dict[str, tuple[str, Values]] = {}

    def rows(self, connection: Connection, values: Values) -> list[Any]:
        return read_together(connection, (self, values))[0]

    def run(self, connection: Connection, *each: Values) -> int:
        """Once for each set of values. Returns the number of rows changed."""
        return driver_of(connection).run(*self.bind(connection, each)) if each else 0

    def queue(self, connection: Connection, *each: Values) -> None:
        """`run`, for a write whose result nobody reads. It costs no round trip, so its error may come later."""
        if each:
            driver_of(connection).queue(*self.bind(connection, each))

    def bind(self, connection: Connection, each: Sequence[Values]) -> tuple[str, Sequence[Values]]:
        """The SQL for this database, and the values with the statement's own constants added."""
        sql, constants = self._by_dialect.get(connection.dialect.name) or self._compile(connection.dialect)
        return sql, [{**constants, **values} for values in each] if constants else each

    def _compile(self, dialect: Dialect) -> tuple[str, Values]:
        by_name = type(dialect)(paramstyle="named") if dialect.positional else dialect  # type: ignore[call-arg]
        compiled = self._statement.compile(dialect=by_name, column_keys=self._columns)
        constants = {name: value for name, value in (compiled.params or {}).items() if value is not None}
        return self._by_dialect.setdefault(dialect.name, (compiled.string, constants))


Statement = tuple[Prepared, Values]


def read_together(connection: Connection, *reads: Statement, last: bool = False) -> list[list[Any]]:
    """The rows of each statement. They run in order, in one round trip, which may end the transaction if `last`."""
    statements = []
    for prepared, values in reads:
        sql, [bound] = prepared.bind(connection, [values])
        statements.append((sql, bound))
    return driver_of(connection).fetch(statements, last=last)
