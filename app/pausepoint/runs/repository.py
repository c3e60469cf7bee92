"""Loading threads, and the one commit by which any change to one becomes durable."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Protocol
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from pausepoint.audit.ledger import Ledger
from pausepoint.ids import new_id
from pausepoint.pauses.lifecycle import Event
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs.recent import RecentThreads
from pausepoint.store import call_keys, grants, halts, revisions, threads
from pausepoint.store.database import Database
from pausepoint.store.threads import Stale

_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5
_APPROVALS = frozenset({Event.ENDORSE, Event.PASS_STAGE, Event.APPROVE})


class Outbox(Protocol):
    """Webhooks and announcements. They are queued with the change that they tell of, and sent later."""

    def enqueue(self, connection: Connection, thread: Thread) -> None: ...

    async def deliver_forever(self) -> None: ...


class Repository:
    """Every change goes `load`, `draft`, change the draft, `commit`; and starts over if that raises `Stale`."""

    def __init__(
        self, database: Database, ledger: Ledger, outbox: Outbox | None, lease_seconds: float
    ) -> None:
        self.ledger = ledger
        # Each is called with the thread before and after, once a commit has succeeded.
        self.after_commit: list[Callable[[Thread, Thread], None]] = []
        self._database = database
        self._outbox = outbox
        self._lease_seconds = lease_seconds
        self._clock_offset = 0.0
        self._recent = RecentThreads()
        self._changed: WeakValueDictionary[ThreadKey, asyncio.Event] = WeakValueDictionary()

    async def load(self, key: ThreadKey) -> Thread:
        thread = await self._database.read(partial(read, key=key, known=self._recent.take(key)))
        self._clock_offset = thread.now - time.monotonic()
        return thread

    def draft(self, thread: Thread) -> Thread:
        """A copy to change, at the database's time as it is now."""
        return thread.draft(time.monotonic() + self._clock_offset)

    async def commit(self, before: Thread, after: Thread, reply_ids: Mapping[str, str] | None = None) -> None:
        """Write `after`, a draft of `before`, with its records and webhooks. Or raise `Stale`, and write nothing."""
        after.reconcile(before, reply_ids)
        await self._database.write(partial(self.write, before=before, after=after))
        if after.lease is None and not after.progress.deleted:
            self._recent.keep(after)
        if changed := self._changed.pop(after.key, None):
            changed.set()
        for observer in self.after_commit:
            observer(before, after)

    def write(self, connection: Connection, before: Thread, after: Thread) -> None:
        """The whole transaction. It locks the thread, the halts, any grants, and last the agent's workspace."""
        after.revision = new_id("rev")
        stored = before
        if after.progress.deleted and before.revision is not None:
            threads.remove(connection, before)
            stored = Thread(key=before.key, now=before.now)
        if after.holds_unknown or not after.progress.deleted:
            threads.save(connection, stored, after, self._lease_seconds)
        goes_on = after.lease is not None or any(t.event in _APPROVALS for t in after.transitions)
        if goes_on and halts.hold(connection) != after.halts:
            raise Stale
        grants.save(connection, after)
        call_keys.save(connection, before, after)
        if self._outbox:
            self._outbox.enqueue(connection, after)
        self.ledger.record(connection, after.key, after.transitions, after.now)

    async def wait_for_change(self, thread: Thread) -> None:
        """Until someone commits to the thread, or its lease runs out. Other replicas' commits are polled for."""
        changed = self._changed.setdefault(thread.key, asyncio.Event())
        seconds = _FIRST_POLL_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await changed.wait()
                    return
            if not await self._database.read(partial(revisions.is_current, thread=thread)):
                return
            seconds = min(seconds * 1.5, _LONGEST_POLL_SECONDS)


def read(connection: Connection, key: ThreadKey, known: Thread | None = None) -> Thread:
    thread = threads.load(connection, key, known)
    thread.halts = halts.read(connection)
    return thread
