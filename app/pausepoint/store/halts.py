"""Halts. There are few, and every commit that lets work go on reads them all, so they share one row.

Such a commit holds a shared lock while it checks them, and a change holds the same lock alone. So once a halt
has committed, no call that it covers can start. SQLite needs no such lock: it has one writer at a time.

The halts of a database that has just been restored lack the restore's own, so reading them raises `Restored`.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, func, insert, literal_column, select

from pausepoint.core.halts import Halt
from pausepoint.store.database import Now
from pausepoint.store.origin import IsOriginal, Restored
from pausepoint.store.prepared import Prepared, Statement
from pausepoint.store.tables import halts

_HALTS = TypeAdapter(tuple[Halt, ...])
# Any number that no other user of the database's advisory locks is likely to choose.
_LOCK_ID = literal_column("7213370001", type_=None)  # type: ignore[var-annotated]

_READ = Prepared(select(Now(), select(halts.c.data).scalar_subquery(), IsOriginal()))
_SHARE = Prepared(select(func.pg_advisory_xact_lock_shared(_LOCK_ID)))
_LOCK = Prepared(select(func.pg_advisory_xact_lock(_LOCK_ID)))
_DELETE = Prepared(delete(halts))
_INSERT = Prepared(insert(halts))


def read(connection: Connection) -> tuple[Halt, ...]:
    return of(_READ.rows(connection, {}))


def reading() -> Statement:
    """`read`, to send with other statements. `of` reads its rows."""
    return _READ, {}


def hold(connection: Connection) -> None:
    """From the next statement on, the halts cannot change until this transaction ends."""
    _take(connection, _SHARE)


def hold_alone(connection: Connection) -> None:
    """Wait for the commits that let work go on, and keep out any other until this transaction ends."""
    _take(connection, _LOCK)


def lock(connection: Connection) -> tuple[float, tuple[Halt, ...]]:
    """The time and the halts, for a transaction that is about to change them."""
    hold_alone(connection)
    rows = _READ.rows(connection, {})
    return rows[0][0], of(rows)


def of(rows: Sequence[Any]) -> tuple[Halt, ...]:
    [(_, data, is_original)] = rows
    if not is_original:
        raise Restored
    return _HALTS.validate_json(data) if data else ()


def write(connection: Connection, changed: Sequence[Halt]) -> None:
    _DELETE.queue(connection, {})
    _INSERT.queue(connection, {"id": 1, "data": _HALTS.dump_json(tuple(changed)).decode()})


def _take(connection: Connection, lock: Prepared) -> None:
    # The lock has a statement of its own, since a statement sees only what was committed before it began.
    if connection.dialect.name == "postgresql":
        lock.queue(connection, {})
