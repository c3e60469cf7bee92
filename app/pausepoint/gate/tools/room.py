"""Setting aside what a function needs in this process, before its call starts.

A call that has to wait for a thread or for memory stays claimed meanwhile. So a halt or a crash finds it not yet
begun, and it is checked again when its room comes.
"""

import asyncio
from collections.abc import Callable, Collection
from functools import partial

from pausepoint.core.call import ToolTraits
from pausepoint.gate.limits import Allowance, FunctionLimits


class Room:
    """One run's part of the process: its memory, and the threads that are set aside for its calls."""

    def __init__(self, functions: FunctionLimits, allowance: Allowance, owner: str) -> None:
        self.allowance = allowance
        self._functions = functions
        self._owner = owner
        self._tickets: dict[str, asyncio.Future[None]] = {}

    def reserve(self, call_id: str, tool: ToolTraits) -> bool:
        """Whether the call has room to start now. If it lacks only a thread, it has joined the queue for one."""
        if not self.allowance.has_room:
            # The run that is using the owner's memory may need this thread before it can end.
            self.keep_only(())
            return False
        if tool.blocks and call_id not in self._tickets:
            self._tickets[call_id] = self._functions.ask_for_thread(self._owner)
        return not self.is_queued(call_id)

    def is_queued(self, call_id: str) -> bool:
        return call_id in self._tickets and not self._tickets[call_id].done()

    @property
    def queued(self) -> list[asyncio.Future[None]]:
        """Each is done when a thread has come for its call."""
        return [ticket for ticket in self._tickets.values() if not ticket.done()]

    def occupy(self, call_id: str) -> Callable[[], None]:
        """Hand a call's thread to its function, which calls the result when it returns."""
        ticket = self._tickets.pop(call_id, None)
        return partial(self._functions.give_back, self._owner, ticket) if ticket else lambda: None

    def keep_only(self, call_ids: Collection[str]) -> None:
        for call_id in self._tickets.keys() - set(call_ids):
            self.occupy(call_id)()

    def close(self) -> None:
        self.keep_only(())
        self.allowance.close()
