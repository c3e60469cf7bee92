"""The SQL for the values that an erasable log keeps beside its chain. Rows hold JSON text, which is not read here."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, inspect, select, text, tuple_, update

from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import audit_values

_BATCH = 500


class Value(NamedTuple):
    commitment: str
    # The first entry that holds the commitment.
    seq: int
    # None once it is erased.
    data: str | None
    # The entry that records its erasure.
    erased_by: int | None = None


# A later entry may repeat a commitment. Its row stays as it is, so an erased value never comes back.
_ADD = Prepared(
    text(
        "INSERT INTO audit_values (workspace, commitment, seq, data) VALUES (:of, :commitment, :seq, :data) "
        "ON CONFLICT DO NOTHING"
    )
)
_of_workspace = audit_values.c.workspace == bindparam("of")
_ERASE = Prepared(
    update(audit_values).where(_of_workspace, audit_values.c.commitment == bindparam("which")),
    "data",
    "erased_by",
)
_VALUES = select(*audit_values.c[Value._fields]).where(_of_workspace)


def add(connection: Connection, workspace: str, values: Iterable[Value]) -> None:
    _ADD.queue(connection, *({"of": workspace, **value._asdict()} for value in values))


def erase(connection: Connection, workspace: str, commitments: Iterable[str], entry: int) -> None:
    erased = {"of": workspace, "data": None, "erased_by": entry}
    _ERASE.run(connection, *({**erased, "which": commitment} for commitment in commitments))


def exist(connection: Connection, workspace: str) -> bool:
    """The commands read a database as it is, and one from before migration 0002 has no such table."""
    if not inspect(connection).has_table(audit_values.name):
        return False
    return connection.execute(_VALUES.limit(1), {"of": workspace}).first() is not None


def named(connection: Connection, workspace: str, commitments: Collection[str]) -> list[Value]:
    wanted: Sequence[str] = list(commitments)
    found: list[Value] = []
    for start in range(0, len(wanted), _BATCH):
        query = _VALUES.where(audit_values.c.commitment.in_(wanted[start : start + _BATCH]))
        found += (Value(*row) for row in connection.execute(query, {"of": workspace}))
    return found


def page(
    connection: Connection, workspace: str, *, after: Value | None, before: int, limit: int
) -> list[Value]:
    """In the order of their entries, up to the entry `before`."""
    order = audit_values.c["seq", "commitment"]
    query = _VALUES.where(audit_values.c.seq < before).order_by(*order).limit(limit)
    if after:
        query = query.where(audit_values.c.seq >= after.seq, tuple_(*order) > (after.seq, after.commitment))
    return [Value(*row) for row in connection.execute(query, {"of": workspace})]
