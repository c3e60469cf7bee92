"""Statements on the hot path: compiled once for each database, and handed straight to the driver.

SQLAlchemy's own execution costs several times what SQLite does. Values here must be ones that both drivers take
as they are: text, numbers and None.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ClauseElement, Connection, exc

Values = Mapping[str, object]


class Prepared:
    def __init__(self, statement: ClauseElement, *columns: str) -> None:
        """`columns` are those that an INSERT or an UPDATE is given values for."""
        self._statement = statement
        self._columns = list(columns) or None
        self._by_dialect: dict[str, tuple[str, dict[str, object]]] = {}

    def rows(self, connection: Connection, values: Values) -> list[Any]:
        rows: list[Any] = self._send(connection, [values], fetch=True)
        return rows

    def run(self, connection: Connection, *values: Values) -> int:
        """Once for each set of values. Returns the number of rows changed."""
        return self._send(connection, values, fetch=False) if values else 0

    def _send(self, connection: Connection, values: Sequence[Values], *, fetch: bool) -> Any:
        dialect = connection.dialect
        if dialect.name not in self._by_dialect:
            by_name = type(dialect)(paramstyle="named") if dialect.positional else dialect  # type: ignore[call-arg]
            compiled = self._statement.compile(dialect=by_name, column_keys=self._columns)
            constants = {name: value for name, value in (compiled.params or {}).items() if value is not None}
            self._by_dialect[dialect.name] = (compiled.string, constants)
        sql, constants = self._by_dialect[dialect.name]
        given = [{**constants, **each} for each in values] if constants else values
        driver: Any = connection.connection.driver_connection
        try:
            cursor = driver.cursor()
            if len(given) == 1:
                cursor.execute(sql, given[0])
            else:
                cursor.executemany(sql, given)
            return cursor.fetchall() if fetch else cursor.rowcount
        except dialect.loaded_dbapi.Error as error:
            # As SQLAlchemy would raise it. The rollback that follows tells the pool of a lost connection.
            raise exc.DBAPIError.instance(
                sql, None, error, dialect.loaded_dbapi.Error, dialect=dialect
            ) from error
