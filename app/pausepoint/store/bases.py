"""Turns at a basis: an agent's calls that rest on the same facts run one at a time, on every replica.

A call reads which turn is next, is put to its policy, and takes that turn in the commit that starts it. Only one
call can take a turn. So if that commit succeeds, no call with this basis has run since before the policy was
asked, and the facts that the policy saw are still the facts.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql

from pausepoint.pauses import digests
from pausepoint.pauses.call import Call
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Thread
from pausepoint.store.database import Now
from pausepoint.store.prepared import Prepared, read_together
from pausepoint.store.tables import basis_turns
from pausepoint.store.threads import Stale

# A turn that has ended is kept for far longer than any call takes between reading the turns and its commit.
_KEPT_SECONDS = 24 * 60 * 60

_this = basis_turns.c.digest == bindparam("basis")
_held = basis_turns.c.status.is_not(None)
_next_turn = select(func.coalesce(func.max(basis_turns.c.turn), 0) + 1).where(_this)
_NEXT = Prepared(_next_turn)
# "unknown" sorts after the other statuses that hold a basis.
_HOLDER = Prepared(
    select(*basis_turns.c["call_id", "status"])
    .where(_this, _held)
    .order_by(basis_turns.c.status.desc())
    .limit(1)
)
_COLUMNS = ("digest", "call_id", "status", "at")
_TAKE = Prepared(postgresql.insert(basis_turns).on_conflict_do_nothing(), "turn", *_COLUMNS)
_JOIN = Prepared(insert(basis_turns).values(turn=_next_turn.scalar_subquery()), *_COLUMNS)
_UPDATE = Prepared(
    update(basis_turns).where(_this, _held, basis_turns.c.call_id == bindparam("call")), "status", "at"
)


class Standing(NamedTuple):
    """Who holds a basis, if anyone does, and which turn at it is next."""

    holder: str | None
    # The holder's outcome is unknown, so it lets go only when a person settles it.
    unknown: bool
    next_turn: int


def standing(connection: Connection, digest: str) -> Standing:
    where = {"basis": digest}
    [(turn,)], holders = read_together(connection, (_NEXT, where), (_HOLDER, where), last=True)
    holder, status = holders[0] if holders else (None, None)
    return Standing(holder, status == Status.UNKNOWN, turn)


def save(connection: Connection, commits: Iterable[tuple[Thread, Thread]]) -> None:
    """Take and give up turns as these commits' calls start and end. Raises `Stale` if a turn has been taken."""
    changes = [
        (digests.of_basis(after.key.agent, call.basis), held, call, after.now)
        for before, after in commits
        for call in after.moved_calls
        if (held := call.id in before.calls and before.calls[call.id].holds_basis) or call.holds_basis
    ]
    # In one order everywhere, so that two replicas cannot each wait for a turn that the other is taking.
    for digest, held, call, now in sorted(changes, key=lambda change: change[0]):
        if held:
            status = call.status.value if call.holds_basis else None
            _UPDATE.queue(connection, {"basis": digest, "call": call.id, "status": status, "at": now})
        else:
            add_holder(connection, digest, call, now)


def add_holder(connection: Connection, digest: str, call: Call, now: float) -> None:
    row = {"digest": digest, "call_id": call.id, "status": call.status.value, "at": now}
    if call.hold is None:
        # It took no turn here: a restore has made it unknown, or it started before the database had turns.
        _JOIN.queue(connection, row | {"basis": digest})
    elif not _TAKE.run(connection, row | {"turn": call.hold.turn}):
        raise Stale


def prune(connection: Connection) -> None:
    """Forget the bases that nobody has used for a long time. One in use keeps its last turn, and so its count."""
    later = basis_turns.alias()
    last = select(func.max(later.c.turn)).where(later.c.digest == basis_turns.c.digest).scalar_subquery()
    forgettable = (basis_turns.c.turn < last) | (basis_turns.c.at < Now() - _KEPT_SECONDS)
    connection.execute(delete(basis_turns).where(~_held, forgettable))
