"""The one way in which a change to a thread becomes durable."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from pausepoint.audit.ledger import Ledger
from pausepoint.ids import new_id
from pausepoint.pauses import conversation
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs.metrics import Metrics
from pausepoint.runs.recent import RecentThreads
from pausepoint.runs.webhooks import Webhooks
from pausepoint.store import leases, threads
from pausepoint.store.database import Database

_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5


class Journal:
    def __init__(
        self, database: Database, ledger: Ledger, webhooks: Webhooks, metrics: Metrics, lease_seconds: float
    ) -> None:
        self._database = database
        self._ledger = ledger
        self._webhooks = webhooks
        self._metrics = metrics
        self._lease_seconds = lease_seconds
        self._clock_offset = 0.0
        self._recent = RecentThreads()
        self._released: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    async def load(self, key: ThreadKey) -> Thread:
        thread = await self._database.read(partial(threads.load, key=key, known=self._recent.take(key)))
        self._clock_offset = thread.now - time.monotonic()
        return thread

    def draft(
        self, thread: Thread, change: Callable[[Thread], None], reply_ids: Mapping[str, str] | None = None
    ) -> Thread:
        """A changed copy, at the database's time as it is now, whose messages agree with its calls."""
        draft = thread.draft(time.monotonic() + self._clock_offset)
        stored = draft.messages
        change(draft)
        changed = [call for call in draft.calls.values() if call is not thread.calls.get(call.id)]
        # What was stored agreed already. A conversation that took its place may not.
        start = conversation.first_holder(stored, changed) if draft.messages is stored else 0
        draft.messages = draft.messages[:start] + conversation.reconcile(
            draft.messages[start:], draft.calls, reply_ids
        )
        return draft

    async def commit(self, before: Thread, after: Thread, *, delete: bool = False) -> None:
        """Write the thread, its records and its webhooks in one transaction, or raise `Stale` and write none."""
        after.revision = new_id("rev")

        def write(connection: Connection) -> None:
            if delete:
                threads.remove(connection, before)
            else:
                threads.save(connection, before, after, self._lease_seconds)
            self._webhooks.enqueue(connection, after)
            # Last, since it locks the workspace, which all of an agent's threads share.
            self._ledger.record(connection, after.key, after.transitions, after.now)

        await self._database.write(write)
        self._metrics.observe(after)
        if after.lease is None and not delete:
            self._recent.keep(after)
        if before.lease and before.lease != after.lease and (released := self._released.get(before.lease)):
            released.set()

    async def record_alone(self, thread: Thread) -> None:
        """Write the records of a thread that has been deleted."""
        await self._database.write(
            partial(self._ledger.record, key=thread.key, transitions=thread.transitions, now=thread.now)
        )

    async def wait_for_release(self, thread: Thread) -> None:
        """Until the lease on `thread` is given up or runs out. Another replica's is polled."""
        assert thread.lease is not None
        released = self._released.setdefault(thread.lease, asyncio.Event())
        pause = _FIRST_POLL_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await released.wait()
                    return
            if not await self._database.read(partial(leases.is_held, key=thread.key, lease=thread.lease)):
                return
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
