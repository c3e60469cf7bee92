"""Bounding what one user's runs hold in memory.

Each result and each response has a limit, but a hundred runs that all stay within it would still exhaust a
process. So a user whose runs hold too much has them go on one at a time, until enough of them have ended.
Nothing is refused or lost.
"""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakValueDictionary


@dataclass
class _Account:
    held: int = 0
    # Taken by the one run that may go on while the user is over the limit, and kept until that run ends.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Allowance:
    """One run's part of its user's account."""

    def __init__(self, account: _Account, most: float) -> None:
        self._account = account
        self._most = most
        self._held = 0
        self._has_turn = False
        self._closed = False
        # A run's functions may ask at the same moment.
        self._asking = asyncio.Lock()

    def add(self, size: int) -> None:
        if not self._closed:
            self._held += size
            self._account.held += size

    async def wait_for_room(self) -> None:
        """Call it before taking in more. It returns at once unless the user is over the limit."""
        if self.has_room:
            return
        async with self._asking:
            if self.has_room:
                return
            await self._account.turn.acquire()
            if self.has_room:
                self._account.turn.release()
            else:
                self._has_turn = True

    def close(self) -> None:
        self.add(-self._held)
        self._closed = True
        self.yield_turn()

    def yield_turn(self) -> None:
        """Let another of the user's runs go on, while this one waits for something else."""
        if self._has_turn:
            self._has_turn = False
            self._account.turn.release()

    @property
    def has_room(self) -> bool:
        return self._account.held <= self._most or self._has_turn or self._closed


class MemoryLimits:
    """Keeps an account for each user who has a run."""

    def __init__(self, most: float) -> None:
        self._most = most
        self._accounts: WeakValueDictionary[str, _Account] = WeakValueDictionary()

    def allowance(self, owner: str) -> Allowance:
        return Allowance(self._accounts.setdefault(owner, _Account()), self._most)
