"""Waiting for something that this process may do, and that another replica may do unseen."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from weakref import WeakValueDictionary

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
