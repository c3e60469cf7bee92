"""Waiting for a basis that another call holds."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from weakref import WeakValueDictionary

from pausepoint.core import digests
from pausepoint.core.scope import Scope
from pausepoint.gate.signals import Signals
from pausepoint.store import bases
from pausepoint.store.bases import Standing
from pausepoint.store.database import Database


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
