"""This process's leases: keeping them alive, and hearing when one is asked to stop."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from pausepoint.core.scope import Scope, ScopeKey
from pausepoint.gate.tasks import repeat
from pausepoint.store import leases
from pausepoint.store.database import Database

_BEAT_SECONDS = 0.25


class Heartbeat:
    """Renews the leases of this process's runs, and passes on requests to stop them."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._held: dict[str, tuple[ScopeKey, Callable[[], None]]] = {}
        self._renewed_at: dict[str, float] = {}

    def hold(self, lease: str, key: ScopeKey, on_stop: Callable[[], None]) -> None:
        self._held[lease] = (key, on_stop)
        self._renewed_at[lease] = time.monotonic()

    def drop(self, lease: str) -> None:
        """Stop renewing. A lease that was not given up in a commit runs out, and the sweeper takes over."""
        self._held.pop(lease, None)
        self._renewed_at.pop(lease, None)

    def holds(self, lease: str | None) -> bool:
        return lease in self._held

    def hear_stop(self, before: Scope, after: Scope) -> None:
        """A stop that this process commits needs no poll."""
        if after.stop_requested:
            self._stop(after.lease)

    def _stop(self, lease: str | None) -> None:
        if lease is not None and lease in self._held:
            self._held[lease][1]()

    async def beat_forever(self) -> None:
        # Apart, so that a queue of reads cannot delay a renewal.
        seconds = min(_BEAT_SECONDS, self._lease_seconds / 8)
        await asyncio.gather(
            repeat("renewing leases", self._renew, seconds),
            repeat("hearing stops", self._hear_stops, seconds),
        )

    async def _renew(self) -> None:
        now = time.monotonic()
        # Most runs end before their first renewal, and cost none.
        due = {
            lease: key
            for lease, (key, _) in self._held.items()
            if now - self._renewed_at[lease] > self._lease_seconds / 4
        }
        if due:
            renew = partial(leases.renew, held=due, seconds=self._lease_seconds)
            renewed = await self._database.write_urgently(renew)
            self._renewed_at |= {lease: now for lease in renewed if lease in self._held}

    async def _hear_stops(self) -> None:
        for lease in await self._database.read(leases.asked_to_stop) if self._held else ():
            self._stop(lease)
