"""The pace of a long wait, which outlasts restarts of the server."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pausepoint.client import wire
from pausepoint.client.values import ClientError

_LONGEST_SLEEP_SECONDS = 1
_LONGEST_HELD_SECONDS = 30


class Waiting:
    def __init__(self, timeout: float | None) -> None:
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._sleep = 0.02

    @property
    def left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def next_sleep(self) -> float:
        self._sleep = min(self._sleep * 1.5, _LONGEST_SLEEP_SECONDS)
        return min(self._sleep, self.left)

    def hold(self, read_timeout: float | None) -> float:
        """For how long the server may hold a request, well within the client's patience with silence."""
        return round(min(self.left, _LONGEST_HELD_SECONDS, (read_timeout or math.inf) / 2), 3)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Drops an error that may pass, for as long as there is time to try again."""
        try:
            yield
        except ClientError as error:
            if error.code not in wire.PASSING or not self.left:
                raise
