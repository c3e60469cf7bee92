"""Halts. There are few, and every commit that lets work go on reads them all, so they share one row.

Such a commit holds a shared lock while it checks them, and a change holds the same lock alone. So once a halt
has committed, no call that it covers can start. SQLite needs no such lock: it has one writer at a time.
"""

from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, func, insert, literal_column, select

from pausepoint.pauses.halts import Halt
from pausepoint.store.database import Now
from pausepoint.store.prepared import Prepared, read_together
from pausepoint.store.tables import halts

_HALTS = TypeAdapter(tuple[Halt, ...])
# Any number that no other user of the database's advisory locks is likely to choose.
_LOCK_ID = literal_column("7213370001", type_=None)  # type: ignore[var-annotated]

_READ = Prepared(select(Now(), select(halts.c.data).scalar_subquery()))
_SHARE = Prepared(select(func.pg_advisory_xact_lock_shared(_LOCK_ID)))
_LOCK = Prepared(select(func.pg_advisory_xact_lock(_LOCK_ID)))
_DELETE = Prepared(delete(halts))
_INSERT = Prepared(insert(halts))


def read(connection: Connection) -> tuple[Halt, ...]:
    return _read(connection, None)[1]


def hold(connection: Connection) -> tuple[Halt, ...]:
    """The halts, which then cannot change until this transaction ends."""
    return _read(connection, _SHARE)[1]


def lock(connection: Connection) -> tuple[float, tuple[Halt, ...]]:
    """The time and the halts, for a transaction that is about to change them."""
    return _read(connection, _LOCK)


def write(connection: Connection, changed: Sequence[Halt]) -> None:
    _DELETE.queue(connection, {})
    _INSERT.queue(connection, {"id": 1, "data": _HALTS.dump_json(tuple(changed)).decode()})


def _read(connection: Connection, lock: Prepared | None) -> tuple[float, tuple[Halt, ...]]:
    # The lock has a statement of its own, since a statement sees only what was committed before it began.
    locks = [lock] if lock and connection.dialect.name == "postgresql" else []
    [(now, data)] = read_together(connection, *((statement, {}) for statement in [*locks, _READ]))[-1]
    return now, _HALTS.validate_json(data) if data else ()
