"""Loading threads, and the one commit by which any change to one becomes durable."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Protocol

from sqlalchemy import Connection

from pausepoint.audit.ledger import Ledger
from pausepoint.conversation.recent import RecentThreads
from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.gate.bases import Bases
from pausepoint.gate.signals import Signals
from pausepoint.ids import new_id
from pausepoint.store import bases, call_keys, erased, grants, leases, threads
from pausepoint.store.database import Database
from pausepoint.store.groups import GroupCommit
from pausepoint.store.threads import Stale

_GROUP_CHARACTERS = 500_000


class Outbox(Protocol):
    """Webhooks and announcements. They are queued with the change that they tell of, and sent later."""

    def enqueue(self, connection: Connection, thread: Thread) -> None: ...

    async def deliver_forever(self) -> None: ...


@dataclass(slots=True)
class _Commit:
    before: Thread
    after: Thread
    # Made in the writer's thread, once.
    change: threads.Change | None = None


class Repository:
    """Every change goes `load`, `draft`, change the draft, `commit`; and starts over if that raises `Stale`."""

    def __init__(
        self, database: Database, ledger: Ledger, outbox: Outbox | None, lease_seconds: float
    ) -> None:
        self.ledger = ledger
        self.bases = Bases(database)
        # Each is called with the thread before and after, once a commit has succeeded.
        self.after_commit: list[Callable[[Thread, Thread], None]] = []
        self._database = database
        self._groups = GroupCommit(database, self._write)
        self._outbox = outbox
        self._lease_seconds = lease_seconds
        self._clock_offset = 0.0
        self._recent = RecentThreads()
        self._changed = Signals()

    async def load(self, key: ThreadKey) -> Thread:
        known = self._recent.take(key)
        thread = await self._database.read(partial(threads.load, key=key, known=known, last=True))
        self._clock_offset = thread.now - time.monotonic()
        return thread

    def draft(self, thread: Thread) -> Thread:
        """A copy to change, at the database's time as it is now."""
        return thread.draft(time.monotonic() + self._clock_offset)

    async def commit(self, before: Thread, after: Thread, reply_ids: Mapping[str, str] | None = None) -> None:
        """Write `after`, a draft of `before`, with its records and webhooks. Or raise `Stale`, and write nothing."""
        if before.revision is None and after.messages:
            await erased.refuse(self._database, before, after.messages)
        after.reconcile(before, reply_ids)
        # SQLite has one lock. On PostgreSQL, only commits that add to the same agent's log need the same one.
        lane = None if self._database.is_sqlite else (after.key.agent, bool(after.transitions))
        await self._groups.commit(_Commit(before, after), lane=lane, owner=after.key.owner)
        if after.lease is None and not after.progress.deleted:
            self._recent.keep(after)
        self._changed.send(after.key)
        self.bases.committed(after)
        for observer in self.after_commit:
            observer(before, after)

    def write(self, connection: Connection, before: Thread, after: Thread) -> None:
        """The same, in the caller's own transaction, for code that has no event loop."""
        [stale] = self._write(connection, [_Commit(before, after)])
        if stale:
            raise stale

    def _write(self, connection: Connection, waiting: Sequence[_Commit]) -> list[Stale | None]:
        """The whole transaction. It locks the halts, the threads, grants, bases, and last the agents' workspaces."""
        changes = self._fitting(waiting)
        applied = threads.apply(connection, changes)
        current = list(compress(waiting, applied))
        for commit in current:
            grants.save(connection, commit.after)
            call_keys.save(connection, commit.before, commit.after)
            if self._outbox:
                self._outbox.enqueue(connection, commit.after)
        bases.save(connection, [(commit.before, commit.after) for commit in current])
        self.ledger.record_all(connection, [(c.after.key, c.after.transitions, c.after.now) for c in current])
        return [None if each else Stale() for each in applied]

    def _fitting(self, waiting: Sequence[_Commit]) -> list[threads.Change]:
        """The changes of the first few. A large one goes alone, so that small ones do not wait for its commit."""
        changes: list[threads.Change] = []
        room = _GROUP_CHARACTERS
        for commit in waiting:
            if commit.change is None:
                commit.after.revision = new_id("rev")
                commit.change = threads.change(commit.before, commit.after, self._lease_seconds)
            room -= commit.change.size
            if changes and room < 0:
                break
            changes.append(commit.change)
        return changes

    def wake_waiters(self) -> None:
        """End every `wait_for_change`, so that each caller looks again at whether to go on waiting."""
        self._changed.send_all()

    async def wait_for_change(self, thread: Thread) -> None:
        """Until someone commits to the thread, or its lease runs out. Other replicas' commits are polled for."""

        async def has_changed() -> bool:
            return not await self._database.read(partial(leases.is_current, thread=thread))

        await self._changed.wait(thread.key, has_changed)
