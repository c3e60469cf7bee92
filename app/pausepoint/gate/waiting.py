"""Waiting for what this process or another replica may do: commit to a scope, or let go of a basis."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial
from weakref import WeakValueDictionary

from pausepoint.core import digests
from pausepoint.core.scope import Scope
from pausepoint.store import bases
from pausepoint.store.bases import Standing
from pausepoint.store.database import Database

_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5


class Signals:
    """Wakes this process's waiters at once. They poll for what other replicas do, less often as time passes."""

    def __init__(self) -> None:
        self._events: WeakValueDictionary[Hashable, asyncio.Event] = WeakValueDictionary()

    def send(self, key: Hashable) -> None:
        if event := self._events.pop(key, None):
            event.set()

    def send_all(self) -> None:
        for key in list(self._events):
            self.send(key)

    async def wait(self, key: Hashable, has_happened: Callable[[], Awaitable[bool]]) -> None:
        """Until `key` is sent, or a poll of `has_happened` gives True."""
        event = self._events.setdefault(key, asyncio.Event())
        seconds = _FIRST_POLL_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await event.wait()
                    return
            if await has_happened():
                return
            seconds = min(seconds * 1.5, _LONGEST_POLL_SECONDS)


class Bases:
    """Reads who holds a basis, and queues this process's calls for it. `store/bases.py` keeps them apart."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._released = Signals()
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def standing(self, digest: str) -> Standing:
        return await self._database.read(partial(bases.standing, digest=digest))

    @asynccontextmanager
    async def next_in_line(self, digest: str) -> AsyncIterator[None]:
        """Wait until the holder has ended or become unknown. Other waiters stay behind until the block ends.

        The queue only saves work: without it, every waiter would ask its policy each time that a holder ended.
        """

        async def let_go() -> bool:
            standing = await self.standing(digest)
            return standing.holder is None or standing.unknown

        async with self._queues.setdefault(digest, asyncio.Lock()):
            while not await let_go():
                await self._released.wait(digest, let_go)
            yield

    def committed(self, scope: Scope) -> None:
        """Wake the first waiter for each basis whose holder this commit may have ended."""
        for call in scope.moved_calls:
            if call.finished and call.attempts and call.basis is not None:
                self._released.send(digests.of_basis(scope.key.agent, call.basis))
