"""Loading scopes, and the one commit by which any change to one becomes durable."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial, wraps
from itertools import compress
from typing import Any, ParamSpec, Protocol, TypeVar

from sqlalchemy import Connection

from pausepoint import fairness
from pausepoint.audit.ledger import Ledger
from pausepoint.core.lifecycle import Event, Status
from pausepoint.core.scope import Scope, ScopeKey
from pausepoint.gate.waiting import Bases, Signals
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject
from pausepoint.store import bases, call_keys, deliveries, grants, leases, passkeys, scopes
from pausepoint.store.database import Database
from pausepoint.store.groups import GroupCommit
from pausepoint.store.scopes import Stale

P = ParamSpec("P")
S = TypeVar("S", bound=Scope)
T = TypeVar("T")

_GROUP_CHARACTERS = 500_000
# A smaller commit spends its time waiting for the disk, together with others, so its user is not charged for it.
_CHARGED_CHARACTERS = 64_000


def retried(change: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """For a function that loads a scope and commits to it: start it over whenever someone else was first."""

    @wraps(change)
    async def until_current(*args: P.args, **kwargs: P.kwargs) -> T:
        while True:
            with suppress(Stale):
                return await change(*args, **kwargs)

    return until_current


class Outbox(Protocol):
    """Webhooks and announcements. They are queued with the change that they tell of, and sent later."""

    def enqueue(self, connection: Connection, scope: Scope) -> None: ...

    def announce(self, connection: Connection, event: str, data: JsonObject) -> None: ...

    async def deliver_forever(self) -> None: ...


@dataclass(slots=True)
class _Commit:
    # A scope as it was and as it is to be, and then any of its branches that change with it.
    pairs: list[tuple[Scope, Scope]]
    # Made in the writer's thread, once.
    changes: list[scopes.ScopeChange] | None = None
    # When the writer took it up, by `time.perf_counter`, if it is large.
    began: float | None = None

    @classmethod
    def of(cls, before: Scope, after: Scope) -> "_Commit":
        return cls([(before, after), *(pair for each in after.alongside for pair in cls.of(*each).pairs)])


class Repository(ABC):
    """Every change goes `load`, `draft`, change the draft, `commit`; and starts over if that raises `Stale`.

    A scope must be read and written whole, with its thread if it has one. The gate knows nothing of threads, so
    it leaves those two steps to a subclass.
    """

    def __init__(
        self, database: Database, ledger: Ledger, outbox: Outbox | None, lease_seconds: float
    ) -> None:
        self.ledger = ledger
        self.bases = Bases(database)
        # Each is called with the scope before and after, once a commit has succeeded.
        self.after_commit: list[Callable[[Scope, Scope], None]] = []
        self._database = database
        self._groups = GroupCommit(database, self._write)
        self._outbox = outbox
        self._lease_seconds = lease_seconds
        self._clock_offset = 0.0
        self._changed = Signals[Scope]()

    async def load(self, key: ScopeKey) -> Scope:
        scope = await self._database.read_briefly(partial(self.read, key=key, last=True))
        self._note_load(scope)
        return scope

    async def look_up(
        self, find: Callable[[Connection], tuple[T, ScopeKey | None]]
    ) -> tuple[T, Scope | None]:
        """What `find` reads, and the scope that it names, in one visit to the database."""

        def read(connection: Connection) -> tuple[T, Scope | None]:
            found, key = find(connection)
            return found, self.read(connection, key, last=True) if key else None

        found, scope = await self._database.read_briefly(read)
        if scope:
            self._note_load(scope)
        return found, scope

    async def branches(self, key: ScopeKey) -> list[ScopeKey]:
        """Those of this thread. A new one changes the thread's revision, so a commit to it shows that these are all."""
        return await self._database.read(partial(leases.branches, key=key))

    @abstractmethod
    def read(self, connection: Connection, key: ScopeKey, *, last: bool = False) -> Scope:
        """`load`, in the caller's own transaction. `last` says that nothing follows in that."""

    @property
    def now(self) -> float:
        """The database's time, reckoned from the last load."""
        return time.monotonic() + self._clock_offset

    def draft(self, scope: S) -> S:
        """A copy to change, at the database's time as it is now."""
        return scope.draft(self.now)

    async def commit(self, before: S, after: S) -> None:
        """Write `after`, a draft of `before`, with its records and webhooks. Or raise `Stale`, and write nothing."""
        commit = _Commit.of(before, after)
        for old, new in commit.pairs:
            new.seal(old)
        # SQLite has one lock. On PostgreSQL, only commits that add to the same agent's log need the same one.
        records = bool(after.transitions or after.bypasses or after.alongside)
        lane = None if self._database.is_sqlite else (after.key.agent, records)
        share = fairness.current()
        async with share.turn_to_write(urgent=_is_urgent(after)) if share else nullcontext():
            await self._groups.commit(commit, lane=lane, owner=after.key.owner)
            if share and commit.began is not None:
                share.charge(commit.began)
        for old, new in commit.pairs:
            self._changed.send(new.key, new)
            self.bases.committed(new)
            for observer in self.after_commit:
                observer(old, new)

    def write(self, connection: Connection, before: Scope, after: Scope) -> None:
        """The same, in the caller's own transaction, for code that has no event loop."""
        [stale] = self._write(connection, [_Commit.of(before, after)])
        if stale:
            raise stale

    def _write(self, connection: Connection, waiting: Sequence[_Commit]) -> list[Stale | None]:
        """The whole transaction. It locks the halts, scopes, passkeys, grants, bases, and last the workspaces."""
        began = time.monotonic()
        applied = scopes.apply(connection, self._fitting(waiting))
        current = [pair for commit in compress(waiting, applied) for pair in commit.pairs]
        for _, after in current:
            passkeys.check_signers(connection, after)
        for before, after in current:
            grants.save(connection, after)
            call_keys.save(connection, before, after)
            deliveries.save(connection, before, after)
            if self._outbox:
                self._outbox.enqueue(connection, after)
        bases.save(connection, current)
        self.ledger.record_all(
            connection, [(after.key, after.transitions, after.now) for _, after in current]
        )
        for _, after in current:
            for bypass in after.bypasses:
                self.ledger.record_action(
                    connection, after.key.agent, bypass, after.now, erasable=bypass.erasable
                )
        if time.monotonic() - began > self._lease_seconds / 4:
            # No heartbeat can renew a lease while its row is locked. After a long wait for another lock, these
            # would be committed with little or no time left, and another replica would take over a healthy run.
            held = {after.lease: after.key for _, after in current if after.lease}
            leases.renew(connection, held, self._lease_seconds)
        return [None if each else Stale() for each in applied]

    def _note_load(self, scope: Scope) -> None:
        self._clock_offset = scope.now - time.monotonic()

    @abstractmethod
    def _change(self, before: Scope, after: Scope) -> scopes.ScopeChange:
        """The statements that store a draft."""

    def _fitting(self, waiting: Sequence[_Commit]) -> list[list[scopes.ScopeChange]]:
        """The changes of the first few. A large one goes alone, so that small ones do not wait for its commit."""
        fitting: list[list[scopes.ScopeChange]] = []
        room = _GROUP_CHARACTERS
        for commit in waiting:
            began = time.perf_counter()
            if commit.changes is None:
                for _, after in commit.pairs:
                    after.revision = new_id("rev")
                commit.changes = [self._change(before, after) for before, after in commit.pairs]
            room -= (size := sum(change.size for change in commit.changes))
            commit.began = began if size > _CHARGED_CHARACTERS else None
            if fitting and room < 0:
                break
            fitting.append(commit.changes)
        return fitting

    def wake_waiters(self) -> None:
        """End every `wait_for_change`, so that each caller looks again at whether to go on waiting."""
        self._changed.send_all()

    async def wait_for_change(self, scope: Scope) -> Scope | None:
        """Until someone commits to the scope, or its lease runs out. Other replicas' commits are polled for.

        Returns the scope as it was committed, if this process did that.
        """

        async def has_changed() -> bool:
            return not await self._database.read_briefly(partial(leases.is_current, scope=scope))

        return await self._changed.wait(scope.key, has_changed)


def _is_urgent(draft: Scope) -> bool:
    """A start rests on checks that must be fresh, and an approved call's result exists nowhere else."""
    return any(each.event is Event.START or each.call.authorised for each in draft.transitions) or any(
        call.authorised for call in draft.having(Status.RUNNING)
    )
