"""Group commit: the writes that arrive while one transaction is under way share the next.

They then share its round trips, its sync to disk and its turn at the agent's chain. Nothing waits for company: a
write that finds its lane idle starts at once.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import Context
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import Connection

from pausepoint.errors import Unavailable
from pausepoint.store.database import Database, is_outage

T = TypeVar("T")
# Does some of the writes, from the first on, and gives for each None or the error of one that wrote nothing.
WriteSome = Callable[[Connection, Sequence[T]], Sequence[Exception | None]]

_MOST_IN_A_GROUP = 64


@dataclass(eq=False, slots=True)
class _Waiting(Generic[T]):
    write: T
    owner: str
    deadline: float
    outcome: asyncio.Future[None]


class GroupCommit(Generic[T]):
    """Queues writes in lanes, and gives each lane one transaction at a time."""

    def __init__(self, database: Database, write_some: WriteSome[T]) -> None:
        """If `write_some` raises, its transaction is rolled back, and it is given each of the writes alone."""
        self._database = database
        self._write_some = write_some
        self._lanes: dict[Hashable, list[_Waiting[T]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def commit(self, write: T, *, lane: Hashable, owner: str) -> None:
        """Return once `write` is durable. Writes that need the same lock belong in one lane."""
        loop = asyncio.get_running_loop()
        waiting = _Waiting(write, owner, time.monotonic() + self._database.timeout, loop.create_future())
        if lane not in self._lanes:
            self._lanes[lane] = []
            # It serves many runs, so it takes no one's log fields.
            task = loop.create_task(self._serve(lane), context=Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._lanes[lane].append(waiting)
        await waiting.outcome

    async def _serve(self, lane: Hashable) -> None:
        queue = self._lanes[lane]
        try:
            while queue:
                await self._settle(_in_turns(queue)[:_MOST_IN_A_GROUP] if len(queue) > 1 else queue)
                if left := [each for each in queue if not each.outcome.done()]:
                    # Those who were served go to the back, or a group of one would always be the same owner's.
                    served = {each.owner for each in queue if each.outcome.done()}
                    left.sort(key=lambda each: each.owner in served)
                queue[:] = left
        finally:
            for each in self._lanes.pop(lane):
                each.outcome.cancel()

    async def _settle(self, group: list[_Waiting[T]]) -> None:
        """Give an outcome to one of them at least. The others stay in the queue."""
        group = [each for each in group if not each.outcome.cancelled()]
        if not group:
            return
        deadline, may_have_committed = min(each.deadline for each in group), False

        def write(connection: Connection) -> Sequence[Exception | None]:
            nonlocal may_have_committed
            errors = self._write_some(connection, [each.write for each in group])
            may_have_committed = True
            return errors

        try:
            errors = await self._database.write(write, deadline=deadline)
        except Exception as error:
            errors, now = [error] * len(group), time.monotonic()
            if isinstance(error, Unavailable) and is_outage(error):
                if now >= deadline and not may_have_committed:
                    # Only the oldest have run out of time.
                    group = [each for each in group if each.deadline <= now]
            elif len(group) > 1:
                for each in group:
                    await self._settle([each])
                return
        for each, failure in zip(group, errors, strict=False):
            if not each.outcome.done():
                each.outcome.set_exception(failure) if failure else each.outcome.set_result(None)


def _in_turns(queue: list[_Waiting[T]]) -> list[_Waiting[T]]:
    """Everyone's first write, then everyone's second, so that one user's backlog keeps nobody else waiting."""
    seen: Counter[str] = Counter()

    def turn(waiting: _Waiting[T]) -> int:
        seen[waiting.owner] += 1
        return seen[waiting.owner]

    return sorted(queue, key=turn)
