"""Transactions, on kept connections. A transaction is one synchronous function, run in one hop to a thread."""

import asyncio
import logging
import os
import re
import secrets
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

from sqlalchemy import URL, Connection, Double, Engine, Text, bindparam, delete, exc, insert, make_url
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from pausepoint.errors import ConfigurationError, Unavailable
from pausepoint.store.drivers import KeptConnection, sqlite
from pausepoint.store.drivers.sqlite import SqliteDriver
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import probes
from pausepoint.store.witness import Witness
from pausepoint.store.workers import Workers

T = TypeVar("T")
log = logging.getLogger(__name__)

_READERS = 4
_POSTGRES_WRITERS = 6
# A transaction that has spent nearly all its time in the queue still gets a fair try at its locks.
_LEAST_WAIT_SECONDS = 0.5
# An outage fails many transactions a second, all for one reason.
_REPEAT_LOG_SECONDS = 10
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_READ_ONLY = "25006"
# A deadlock, and a value past one of its limits. psycopg counts both as operational errors.
_POSTGRES_REFUSALS = ("40", "54")
# More than the pages that a decision changes.
_LARGE_PROBE_BYTES = 256 * 1024
_SEVERAL_HOSTS = re.compile(r"(?P<before>[^/]*//(?:.*@)?)(?P<hosts>[^@/?]*,[^@/?]*)(?P<after>[/?][^@]*)?")

_ADD_PROBE = Prepared(insert(probes))
_REMOVE_PROBE = Prepared(delete(probes).where(probes.c.id == bindparam("id")))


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


class Joined(FunctionElement[str]):
    """An aggregate: its texts with commas between them, in any order."""

    type = Text()
    inherit_cache = True


@compiles(Joined)
def _joined(element: Joined, compiler: Any, **options: Any) -> str:
    name = "group_concat" if compiler.dialect.name == "sqlite" else "string_agg"
    return f"{name}({compiler.process(element.clauses, **options)}, ',')"


class Elements(FunctionElement[str]):
    """The texts of a JSON array, as rows with the column `value`. One statement can so take any number of them."""

    name = "elements"
    inherit_cache = True


@compiles(Elements)
def _elements(element: Elements, compiler: Any, **options: Any) -> str:
    array = compiler.process(element.clauses, **options)
    is_sqlite = compiler.dialect.name == "sqlite"
    return f"json_each({array})" if is_sqlite else f"json_array_elements_text(CAST({array} AS json))"


class Database:
    """SQLite or PostgreSQL. `read` and `write` are for the event loop, `reading` and `writing` for other code."""

    def __init__(self, url: str, timeout: float = 10) -> None:
        """A transaction waits `timeout` seconds for its turn and its locks, and then raises `Unavailable`."""
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.timeout = timeout
        self._file = sqlite.File(str(self.url.database), timeout) if self.is_sqlite else None
        self._engine = self._file.engine() if self._file else _postgres_engine(self.url)
        self.witness = Witness(f"{self.url.database}-witness" if self.is_sqlite else None)
        writers = 1 if self.is_sqlite else _POSTGRES_WRITERS
        self._readers = Workers(_READERS, "pausepoint-read")
        self._writers = Workers(writers, "pausepoint-write")
        self._urgent = Workers(1, "pausepoint-urgent")
        self._most_idle = _READERS + writers + 1
        self._idle: deque[KeptConnection] = deque()
        self._logged = ("", 0.0)
        self._probe: asyncio.Task[None] | None = None
        self._was_full = False

    def __str__(self) -> str:
        """Without the password, which may also be among the query's options."""
        hosts = {name: value for name, value in self.url.query.items() if name in ("host", "port")}
        return self.url.set(drivername=self.url.get_backend_name(), query=hosts).render_as_string()

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one snapshot."""
        return self._transaction(False, time.monotonic() + self.timeout)

    def writing(self, timeout: float | None = None) -> AbstractContextManager[Connection]:
        """A transaction that is durable once the block ends. Lock the thread, then the workspace."""
        return self._transaction(True, time.monotonic() + (timeout or self.timeout))

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._run(self._readers, False, work)

    async def read_briefly(self, work: Callable[[Connection], T]) -> T:
        """`read`, for work that usually fetches a few small rows. It may be begun twice, so it must only read.

        SQLite answers such a read in less time than a hop to a thread takes, and much less while the event loop is
        busy, so it is tried on the loop first. If it would wait for a lock, proves large or fails, a thread does it.
        """
        idle = self._idle
        if self.is_sqlite and (connection := _take(idle)):
            try:
                with suppress(sqlite3.Error, Unavailable), cast(SqliteDriver, connection.driver).briefly():
                    return work(connection)
            finally:
                idle.append(connection) if idle is self._idle else _drop(connection)
        return await self.read(work)

    async def write(self, work: Callable[[Connection], T], *, deadline: float | None = None) -> T:
        """`deadline`, by `time.monotonic`, is for work that has waited already."""
        return await self._run(self._writers, True, work, deadline)

    async def write_urgently(self, work: Callable[[Connection], T]) -> T:
        """Past the queue, and past writers that all wait for one lock. Leases must outlast both."""
        return await self._run(self._urgent, True, work)

    async def check(self) -> None:
        """Raise `Unavailable` unless a write commits, as a decision's must. Callers at one time share a try."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._try_writing())
            # Its callers may all have left, and the failure is in the log already.
            self._probe.add_done_callback(lambda probe: probe.cancelled() or probe.exception())
        await asyncio.shield(self._probe)

    def advance_clock(self, seconds: float) -> None:
        """For tests: move the clock that leases and expiries go by, as this process reads it."""
        if self._file is None:
            raise ConfigurationError("Only SQLite's clock can be moved; PostgreSQL keeps its own time.")
        self._file.clock_offset += seconds
        # A connection takes its clock when it is opened.
        self.close()

    def close(self) -> None:
        """Drop the connections, each in use when its transaction ends. The next transaction opens a new one."""
        idle, self._idle = self._idle, deque()
        self.witness.close()
        with suppress(IndexError):
            while True:
                _drop(idle.pop())

    async def _try_writing(self) -> None:
        # A disk with room for one small write may still have none for a decision.
        filler = secrets.token_hex(_LARGE_PROBE_BYTES // 2) if self._was_full else ""
        row = {"id": secrets.token_hex(8), "filler": filler}

        def probe(connection: Connection) -> None:
            _ADD_PROBE.queue(connection, row)
            _REMOVE_PROBE.queue(connection, row)

        await self.write(probe)
        if filler:
            self._was_full = False

    async def _run(
        self,
        threads: Workers,
        write: bool,
        work: Callable[[Connection], T],
        deadline: float | None = None,
    ) -> T:
        until = deadline or time.monotonic() + self.timeout

        def run() -> T:
            with self._transaction(write, until) as connection:
                return work(connection)

        try:
            return await threads.run(run)
        except Unavailable as error:
            cause, now = cause_of(error), time.monotonic()
            if cause != self._logged[0] or now - self._logged[1] > _REPEAT_LOG_SECONDS:
                self._logged = (cause, now)
                log.error("database error: %s", cause)
            raise

    @contextmanager
    def _transaction(self, write: bool, deadline: float) -> Iterator[Connection]:
        """On a kept connection or a new one. It is rolled back if the block raises."""
        if time.monotonic() > deadline:
            late = TimeoutError(f"no turn within PAUSEPOINT_DATABASE_TIMEOUT, {self.timeout:g} seconds")
            raise self._unavailable(late) from late
        turn = self._file.turn_to_write if write and self._file else None
        if turn and not turn.acquire(timeout=_seconds_until(deadline)):
            late = TimeoutError("database is locked")
            raise self._unavailable(late) from late
        idle, connection = self._idle, None
        try:
            connection = _take(idle) or KeptConnection(self._engine, self.witness)
            connection.after_commit.clear()
            connection.driver.begin(write=write, wait=_seconds_until(deadline), patience=self.timeout)
            yield connection
            connection.driver.commit()
            for committed in connection.after_commit:
                committed()
        except BaseException as error:
            if connection and not self._roll_back(connection, error) and idle is self._idle:
                # The others have most likely gone the same way, and each would cost a request its time.
                self.close()
            self._raise_failure(error)
        finally:
            if turn:
                turn.release()
            if connection and idle is self._idle and len(idle) < self._most_idle:
                idle.append(connection)
            elif connection:
                _drop(connection)

    def _roll_back(self, connection: KeptConnection, error: BaseException) -> bool:
        """Tells whether the connection can be used again."""
        try:
            connection.driver.rollback()
        except self._engine.dialect.loaded_dbapi.Error:
            return False
        return not (connection.invalidated or _is_read_only(error) or isinstance(error, sqlite.Replaced))

    def _raise_failure(self, error: BaseException) -> NoReturn:
        """A driver's errors are raised as SQLAlchemy's, and all but a broken constraint as `Unavailable`."""
        dialect = self._engine.dialect
        if isinstance(error, dialect.loaded_dbapi.Error):
            error = exc.DBAPIError.instance(None, None, error, dialect.loaded_dbapi.Error, dialect=dialect)
        if isinstance(error, exc.DBAPIError) and not isinstance(error, exc.IntegrityError):
            raise self._unavailable(error) from error
        raise error

    def _unavailable(self, error: Exception) -> Unavailable:
        is_full = _is_full(error)
        self._was_full |= is_full
        return Unavailable(
            f"The database {'is out of disk space' if is_full else 'is unavailable'}. "
            "Send the same request again shortly; nothing runs twice."
        )


def cause_of(error: Unavailable) -> str:
    """The driver's own words, for the operator. Only their first line: the rest may quote a row."""
    return str(_original(error.__cause__)).partition("\n")[0]


def is_outage(error: Unavailable) -> bool:
    """Whether the database failed, rather than refused something that this transaction gave it."""
    cause = _original(error.__cause__)
    if (getattr(cause, "sqlstate", None) or "").startswith(_POSTGRES_REFUSALS):
        return False
    return isinstance(cause, TimeoutError) or isinstance(error.__cause__, exc.OperationalError)


def _original(error: BaseException | None) -> BaseException | None:
    return error.orig if isinstance(error, exc.DBAPIError) else error


def _is_full(error: Exception) -> bool:
    cause = _original(error)
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL


def _is_read_only(error: BaseException) -> bool:
    """A primary that has become a standby. A new connection may find the host that took its place."""
    return getattr(_original(error), "sqlstate", None) == _POSTGRES_READ_ONLY


def _seconds_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), _LEAST_WAIT_SECONDS)


def _take(idle: deque[KeptConnection]) -> KeptConnection | None:
    try:
        while not (connection := idle.pop()).driver.is_alive():
            _drop(connection)
    except IndexError:
        return None
    return connection


def _drop(connection: Connection) -> None:
    """Close it without a word to the server, which may not be listening."""
    if not connection.invalidated:
        connection.invalidate()
    connection.close()


def _postgres_engine(url: URL) -> Engine:
    try:
        from pausepoint.store.drivers import postgres
    except ImportError:
        raise ConfigurationError("PostgreSQL needs the extra: pip install 'pausepoint[postgres]'") from None
    return postgres.engine(url)


def _parse(text: str) -> URL:
    wanted = "PAUSEPOINT_DATABASE_URL must be sqlite:///path/to/file.db or postgresql://user@host/name"
    try:
        url = _make_url(text)
    except (exc.ArgumentError, ValueError):
        raise ConfigurationError(wanted) from None
    backend = url.drivername.partition("+")[0]
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise ConfigurationError(wanted)
    if url.database in (None, "", ":memory:"):
        raise ConfigurationError(f"{wanted}: a pause cannot outlive a database in memory")
    # SQLite keeps its other files beside the one that a symbolic link leads to.
    path = Path(os.path.realpath(str(url.database)))
    if not path.parent.is_dir():
        raise ConfigurationError(f"PAUSEPOINT_DATABASE_URL: the folder {path.parent} does not exist")
    return url.set(drivername="sqlite", database=str(path))


def _make_url(text: str) -> URL:
    """libpq lists several hosts where a URL has one. SQLAlchemy wants them among the options."""
    several = _SEVERAL_HOSTS.fullmatch(text) if text.startswith("postgres") else None
    if several is None:
        return make_url(text)
    places = [make_url(f"postgresql://{host}") for host in several["hosts"].split(",")]
    hosts = ",".join(place.host or "" for place in places)
    ports = ",".join(str(place.port or 5432) for place in places)
    url = make_url(several["before"] + (several["after"] or ""))
    return url.update_query_dict({"host": hosts, "port": ports})
