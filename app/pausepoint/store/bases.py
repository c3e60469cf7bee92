"""Turns at a basis: an agent's calls that rest on the same facts run one at a time, on every replica.

A call reads which turn was the last, is put to its policy, and takes the next turn in the commit that starts it.
Only one call can take a turn, and only while the turn that it read is still the last. So if that commit succeeds,
no call with this basis has run since before the policy was asked, and the facts that it saw are still the facts.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, text, update

from pausepoint.core import digests
from pausepoint.core.call import Call, Hold
from pausepoint.core.lifecycle import Status
from pausepoint.core.scope import Scope
from pausepoint.jsonvalue import Json
from pausepoint.store.database import Now
from pausepoint.store.prepared import Prepared, read_together
from pausepoint.store.scopes import Stale
from pausepoint.store.tables import basis_turns

# A turn that has ended is kept for far longer than any call takes between reading the turns and its commit.
_KEPT_SECONDS = 24 * 60 * 60

_this = basis_turns.c.digest == bindparam("basis")
_held = basis_turns.c.status.is_not(None)
_next_turn = select(func.coalesce(func.max(basis_turns.c.turn), 0) + 1).where(_this)
_LAST = Prepared(
    select(*basis_turns.c["turn", "call_id"]).where(_this).order_by(basis_turns.c.turn.desc()).limit(1)
)
# "unknown" sorts after the other statuses that hold a basis.
_HOLDER = Prepared(
    select(*basis_turns.c["call_id", "status"])
    .where(_this, _held)
    .order_by(basis_turns.c.status.desc())
    .limit(1)
)
_COLUMNS = ("digest", "call_id", "status", "at")
# The conflict stops a rival that commits at this moment. The condition stops one whose turn has been pruned since.
_TAKE = Prepared(
    text(
        "INSERT INTO basis_turns (digest, turn, call_id, status, at) SELECT :digest, :turn, :call_id, :status, :at "
        "WHERE :after = "
        "coalesce((SELECT call_id FROM basis_turns WHERE digest = :digest ORDER BY turn DESC LIMIT 1), '') "
        "ON CONFLICT DO NOTHING"
    )
)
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
    # The call that had the last turn, or "" if none has.
    last_call: str

    def hold(self, basis: Json) -> Hold:
        return Hold(basis, self.next_turn, self.last_call)


def standing(connection: Connection, digest: str) -> Standing:
    where = {"basis": digest}
    lasts, holders = read_together(connection, (_LAST, where), (_HOLDER, where), last=True)
    holder, status = holders[0] if holders else (None, None)
    turn, last_call = lasts[0] if lasts else (0, "")
    return Standing(holder, status == Status.UNKNOWN, turn + 1, last_call)


def save(connection: Connection, commits: Iterable[tuple[Scope, Scope]]) -> None:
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
    elif not _TAKE.run(connection, row | {"turn": call.hold.turn, "after": call.hold.after}):
        raise Stale


def prune(connection: Connection) -> None:
    """Forget the turns that have ended, except the last of each basis that has been used lately."""
    later = basis_turns.alias()
    last = select(func.max(later.c.turn)).where(later.c.digest == basis_turns.c.digest).scalar_subquery()
    forgettable = (basis_turns.c.turn < last) | (basis_turns.c.at < Now() - _KEPT_SECONDS)
    connection.execute(delete(basis_turns).where(~_held, forgettable))
