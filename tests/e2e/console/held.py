import asyncio
import threading

from pausepoint import Agent


class HeldModel:
    """Stops before each of its chunks but the first, until it is released."""

    def __init__(self, *chunks):
        self._chunks = chunks
        self._turns = threading.Semaphore(1)
        self.release = self._turns.release
        self.agent = Agent(name="slow", instructions="Help.", model=self)

    async def stream(self, prompt):
        for chunk in self._chunks:
            while not self._turns.acquire(blocking=False):
                await asyncio.sleep(0.01)
            yield chunk
