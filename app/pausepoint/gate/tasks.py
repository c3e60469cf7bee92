"""The tasks of one app: those that a drain waits for, and those that run for as long as the app does."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from pausepoint import telemetry
from pausepoint.errors import Unavailable

T = TypeVar("T")
log = logging.getLogger(__name__)

_RESTART_SECONDS = 1
# A background task counts as failing until it has stayed up for this long.
_RECOVERED_SECONDS = 10


class Supervisor:
    """Owns every task, so that none is lost, and none dies unseen."""

    def __init__(self) -> None:
        self._work: set[asyncio.Task[Any]] = set()
        self._background: dict[str, asyncio.Task[None]] = {}
        self._died_at: dict[str, float] = {}

    @property
    def busy(self) -> bool:
        return bool(self._work)

    @property
    def failing(self) -> str | None:
        """The name of a background task that has died lately."""
        since = time.monotonic() - _RECOVERED_SECONDS
        return next((name for name, at in self._died_at.items() if at > since), None)

    def spawn(self, work: Coroutine[Any, Any, T], *, detached: bool = False) -> asyncio.Task[T]:
        """Start work that a drain waits for. If `detached`, it gets none of the caller's context variables."""
        task = asyncio.create_task(work, context=telemetry.trace_only_context() if detached else None)
        self._work.add(task)
        task.add_done_callback(self._reap)
        return task

    def keep_running(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` until the app closes, and start it again if it raises."""
        self._background[name] = asyncio.create_task(
            self._restarting(name, work), context=telemetry.trace_only_context(traced=False)
        )

    async def stop(self, *names: str) -> None:
        """Cancel these background tasks, or all of them."""
        await _cancel(
            [self._background.pop(name) for name in names or [*self._background] if name in self._background]
        )

    async def finish(self, deadline: float) -> bool:
        """Wait for the work until `deadline` on the loop's clock, then cancel it. False if any was cancelled."""
        try:
            async with asyncio.timeout_at(deadline):
                while self._work:
                    await asyncio.wait(self._work)
        except TimeoutError:
            await _cancel(self._work)
            return False
        return True

    def cancel_work(self) -> None:
        for task in self._work:
            task.cancel()

    async def _restarting(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await work()
            except Exception:
                self._died_at[name] = time.monotonic()
                log.exception("%s died, and will be started again", name)
            await asyncio.sleep(_RESTART_SECONDS)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._work.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())


async def repeat(name: str, work: Callable[[], Awaitable[None]], seconds: float) -> None:
    """Do `work` again and again. No failure ends it, and the database logs its own outages."""
    while True:
        try:
            await work()
        except Unavailable:
            pass
        except Exception:
            log.exception("%s failed, and will be tried again", name)
        await asyncio.sleep(seconds)


async def _cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    if cancelled := [task for task in tasks if task.cancel()]:
        await asyncio.wait(cancelled, timeout=2)
