"""The buffer between a run and its connection. The run never waits for it, and outlives it."""

import asyncio
from typing import Self

from pausepoint.agui.emitter import frame

KEEP_ALIVE_SECONDS = 10.0
_KEEP_ALIVE = b": keep-alive\n\n"
# One commit can bring many large results at once, before even a fast reader has had a turn. So a backlog may
# pass the limit by this factor, for this long.
_BURST_FACTOR = 4
BURST_SECONDS = 5.0


class Listener:
    """Holds the frames that a connection has yet to send, and cuts off a client that stays too far behind."""

    def __init__(self, max_unread_bytes: int) -> None:
        self.detached = asyncio.Event()
        self._limit = max_unread_bytes
        self._frames: list[bytes] = []
        self._unread = 0
        self._closed = False
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._burst_ends: asyncio.TimerHandle | None = None

    @property
    def attached(self) -> bool:
        return not self.detached.is_set()

    @property
    def exhausted(self) -> bool:
        return self._closed and not self._frames

    def write(self, event: bytes) -> None:
        if self._closed:
            return
        if self._unread > self._limit:
            if self._unread > _BURST_FACTOR * self._limit:
                self._cut_off()
                return
            loop = asyncio.get_running_loop()
            self._burst_ends = self._burst_ends or loop.call_later(BURST_SECONDS, self._cut_off)
        self._frames.append(event)
        self._unread += len(event)
        self._wake()

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        self._wake()

    def detach(self) -> None:
        """The client has gone. What it had not read is dropped."""
        self.detached.set()
        self._clear()
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self.exhausted:
            raise StopAsyncIteration
        return await self.read()

    async def read(self) -> bytes:
        """All that has been written since the last read, so that it leaves in one piece."""
        if not self._frames and not self._closed:
            loop = asyncio.get_running_loop()
            self._timer = self._timer or loop.call_later(KEEP_ALIVE_SECONDS, self._keep_alive)
            self._waiter = loop.create_future()
            await self._waiter
        data = b"".join(self._frames)
        self._clear()
        return data

    def take(self) -> list[bytes]:
        """The frames that have been written since the last read, without waiting for any."""
        frames = self._frames[:]
        self._clear()
        return frames

    def _clear(self) -> None:
        self._frames.clear()
        self._unread = 0
        if self._burst_ends:
            self._burst_ends.cancel()
            self._burst_ends = None

    def _cut_off(self) -> None:
        message = (
            "The client fell too far behind. The run goes on; send empty messages to restore the thread."
        )
        self.detach()
        self._frames = [frame({"type": "RUN_ERROR", "code": "overloaded", "message": message})]

    def _keep_alive(self) -> None:
        self._timer = None
        self.write(_KEEP_ALIVE)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
