"""Connections and transactions. A transaction is one synchronous function, run in one hop to a thread."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Double, Engine, create_engine, event, exc, make_url
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from pausepoint.errors import ConfigurationError, Unavailable

T = TypeVar("T")
_Transaction = Callable[[], AbstractContextManager[Connection]]
log = logging.getLogger(__name__)

_READERS = 4
_POSTGRES_WRITERS = 6
_LOCK_WAIT_SECONDS = 10
# A frozen process must not keep its row locks: the server ends its session after this long.
_IDLE_IN_TRANSACTION_SECONDS = 5
# An outage fails many transactions a second, all for one reason.
_REPEAT_LOG_SECONDS = 10
_POSTGRES_DISK_FULL = "53100"


class Now(FunctionElement[float]):
    """The database's clock, in seconds since the epoch. Replicas share no other."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # SQLite has one writer at a time; queueing here is cheaper than in its busy handler.
        writers = 1 if self.is_sqlite else _POSTGRES_WRITERS
        self._engine = (_sqlite if self.is_sqlite else _postgres)(self.url, _READERS + writers + 1)
        self._readers = ThreadPoolExecutor(_READERS, "pausepoint-read")
        self._writers = ThreadPoolExecutor(writers, "pausepoint-write")
        self._urgent = ThreadPoolExecutor(1, "pausepoint-urgent")
        self._logged = ("", 0.0)

    def __str__(self) -> str:
        """Without the password, which may also be among the query's options."""
        return self.url.set(drivername=self.url.get_backend_name(), query={}).render_as_string()

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one snapshot."""
        return self._transaction(
            "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        )

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that is durable once the block ends. Lock the thread, then the workspace."""
        return self._transaction(
            "BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN ISOLATION LEVEL READ COMMITTED"
        )

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._run(self._readers, self.reading, work)

    async def write(self, work: Callable[[Connection], T]) -> T:
        return await self._run(self._writers, self.writing, work)

    async def write_urgently(self, work: Callable[[Connection], T]) -> T:
        """Past the queue, and past writers that all wait for one lock. Leases must outlast both."""
        return await self._run(self._urgent, self.writing, work)

    def close(self) -> None:
        """Drop the connections. The next transaction opens new ones."""
        self._engine.dispose()

    async def _run(
        self, threads: ThreadPoolExecutor, transaction: _Transaction, work: Callable[[Connection], T]
    ) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, _within, transaction, work)
        except Unavailable as error:
            cause, now = cause_of(error), time.monotonic()
            if cause != self._logged[0] or now - self._logged[1] > _REPEAT_LOG_SECONDS:
                self._logged = (cause, now)
                log.error("database error: %s", cause)
            raise

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._begin(begin) as connection:
                try:
                    yield connection
                except BaseException:
                    with suppress(exc.SQLAlchemyError):
                        connection.rollback()
                    raise
                connection.commit()
        except exc.IntegrityError:
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise Unavailable(
                f"The database {'is out of disk space' if _is_full(error) else 'is unavailable'}. "
                "Send the same request again shortly; nothing runs twice."
            ) from error

    def _begin(self, statement: str) -> Connection:
        """After a restart of the database each pooled connection fails once, harmlessly, at BEGIN."""
        try:
            return self._connect(statement)
        except exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            return self._connect(statement)

    def _connect(self, begin: str) -> Connection:
        connection = self._engine.connect()
        try:
            connection.exec_driver_sql(begin)
        except BaseException:
            connection.close()
            raise
        return connection


def ping(connection: Connection) -> None:
    connection.exec_driver_sql("SELECT 1 FROM threads LIMIT 1").all()


def cause_of(error: Unavailable) -> str:
    """The driver's own words, for the operator. Only their first line: the rest may quote a row."""
    return str(getattr(error.__cause__, "orig", error.__cause__)).partition("\n")[0]


def _is_full(error: exc.SQLAlchemyError) -> bool:
    cause = getattr(error, "orig", None)
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL


def _within(transaction: _Transaction, work: Callable[[Connection], T]) -> T:
    with transaction() as connection:
        return work(connection)


def _parse(text: str) -> URL:
    wanted = "PAUSEPOINT_DATABASE_URL must be sqlite:///path/to/file.db or postgresql://user@host/name"
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise ConfigurationError(wanted) from None
    backend = url.drivername.partition("+")[0]
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise ConfigurationError(wanted)
    if url.database in (None, "", ":memory:"):
        raise ConfigurationError(f"{wanted}: a pause cannot outlive a database in memory")
    path = Path(str(url.database)).absolute()
    if not path.parent.is_dir():
        raise ConfigurationError(f"PAUSEPOINT_DATABASE_URL: the folder {path.parent} does not exist")
    return url.set(drivername="sqlite", database=str(path))


# Both drivers are left in autocommit so that our BEGIN, with its options, is the only one. Their commit()
# and rollback() still end it. Parameters hold users' text, so they are kept out of error messages.


def _sqlite(url: URL, connections: int) -> Engine:
    engine = create_engine(
        url,
        pool_size=connections,
        pool_use_lifo=True,
        hide_parameters=True,
        connect_args={"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _enter_wal(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _enter_wal(connection: sqlite3.Connection) -> None:
    """Changing the journal mode ignores the busy time-out, and workers that start together all try it."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _postgres(url: URL, connections: int) -> Engine:
    # Without these, a database that vanishes from the network would hang a transaction for many minutes.
    defaults = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
    defaults |= {"application_name": "pausepoint", "client_encoding": "utf8"}
    try:
        engine = create_engine(
            url.set(query={**defaults, **url.query}),
            pool_size=connections,
            hide_parameters=True,
            use_native_hstore=False,
            connect_args={"autocommit": True},
        )
    except ImportError:
        raise ConfigurationError("PostgreSQL needs the extra: pip install 'pausepoint[postgres]'") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(
            f"SET lock_timeout = '{_LOCK_WAIT_SECONDS}s';"
            f"SET idle_in_transaction_session_timeout = '{_IDLE_IN_TRANSACTION_SECONDS}s';"
            # A claim that a crash of the database could take back would let its call run twice.
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )

    return engine
