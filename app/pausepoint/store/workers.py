"""Threads that run transactions for an event loop.

`run_in_executor` does the same through two futures and three locks, which cost more than a small transaction.
"""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
# None tells a thread to end.
_Jobs: TypeAlias = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]


class Workers:
    """A fixed number of threads, which start with the first job and end when this object is dropped."""

    def __init__(self, count: int, name: str) -> None:
        self._jobs: _Jobs = SimpleQueue()
        # Daemons, since a transaction that an exit cuts off is rolled back like any other.
        self._unstarted = [
            threading.Thread(None, _serve, name, [self._jobs], daemon=True) for _ in range(count)
        ]
        for _ in range(count):
            weakref.finalize(self, self._jobs.put, None)

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Queue `work`. It is skipped if the result is cancelled before its turn, and never interrupted."""
        while self._unstarted:
            self._unstarted.pop().start()
        result = asyncio.get_running_loop().create_future()
        self._jobs.put((work, result))
        return result


def _serve(jobs: _Jobs) -> None:
    while job := jobs.get():
        _do(*job)
        # An idle thread must not keep its last job's data, or its database, alive.
        del job


def _do(work: Callable[[], T], result: asyncio.Future[T]) -> None:
    try:
        if not result.cancelled():
            _settle(result, result.set_result, work())
    except BaseException as error:
        _settle(result, result.set_exception, error)


def _settle(result: asyncio.Future[Any], setter: Callable[[T], None], outcome: T) -> None:
    def on_loop() -> None:
        if not result.cancelled():
            setter(outcome)

    # It raises if the loop has closed, and then nobody is waiting.
    with suppress(RuntimeError):
        result.get_loop().call_soon_threadsafe(on_loop)
