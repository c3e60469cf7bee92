"""Looking after the scopes that no request is looking after. Every replica sweeps; the commit picks one."""

import asyncio
import logging
import math
import random
import time
from functools import partial

from pausepoint.agents.roster import Roster
from pausepoint.core.scope import ScopeKey
from pausepoint.errors import Unavailable
from pausepoint.gate.judging import OlderReplica
from pausepoint.gate.recovery import Recovery
from pausepoint.gate.tasks import Supervisor, repeat
from pausepoint.settings import Settings
from pausepoint.store import bases, call_keys, grants, leases, recent_calls
from pausepoint.store.database import Database

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1.0
_PRUNE_SECONDS = 600
_AT_ONCE = 8
_SET_ASIDE_SECONDS = 60


class Sweeper:
    """Takes over lost runs, applies pauses' timers, and prunes what is no longer needed."""

    def __init__(
        self, roster: Roster, settings: Settings, database: Database, recovery: Recovery, tasks: Supervisor
    ) -> None:
        self._roster = roster
        self._settings = settings
        self._database = database
        self._recovery = recovery
        self._tasks = tasks
        self._after_outage = False
        self._set_aside_until: dict[ScopeKey, float] = {}

    async def sweep_forever(self) -> None:
        settings = self._settings
        retention = (settings.thread_retention_days or math.inf) * 86400
        await asyncio.gather(
            repeat("sweeping", self.sweep, min(_SWEEP_SECONDS, settings.lease_seconds / 4)),
            repeat("pruning", partial(self._prune, retention), min(_PRUNE_SECONDS, retention)),
        )

    async def sweep(self) -> None:
        try:
            keys = await self._neglected()
            if self._after_outage:
                # Nobody could renew a lease meanwhile. Holders that are alive get time to show it.
                await asyncio.sleep(self._settings.lease_seconds / 2)
                keys, self._after_outage = await self._neglected(), False
            # Replicas find the same scopes, and would race for each of them in turn.
            random.shuffle(keys)
            for start in range(0, len(keys), _AT_ONCE):
                await self._recover_all(keys[start : start + _AT_ONCE])
        except Unavailable:
            self._after_outage = True
            raise

    async def _neglected(self) -> list[ScopeKey]:
        now = time.monotonic()
        keys = await self._database.read(partial(leases.neglected, agents=list(self._roster.agents)))
        self._set_aside_until = {key: until for key, until in self._set_aside_until.items() if until > now}
        return [key for key in keys if key not in self._set_aside_until]

    async def _recover_all(self, keys: list[ScopeKey]) -> None:
        # Tasks of their own: a takeover that has committed must reach its run, even if a drain begins.
        done, _ = await asyncio.wait([self._tasks.spawn(self._recover(key)) for key in keys])
        for task in done:
            if error := task.result():
                raise error

    async def _recover(self, key: ScopeKey) -> Unavailable | None:
        try:
            await self._recovery.load(key)
        except OlderReplica:
            self._set_aside_until[key] = time.monotonic() + self._settings.lease_seconds
        except Unavailable as error:
            return error
        except Exception as error:
            self._set_aside_until[key] = time.monotonic() + _SET_ASIDE_SECONDS
            # The exception's message may quote the conversation.
            fields = {"agent": key.agent, "thread_id": key.thread_id, "error": type(error).__name__}
            log.error("could not recover a thread", extra={"fields": fields})
        return None

    async def _prune(self, retention: float) -> None:
        database, agents = self._database, list(self._roster.agents)
        for prune in (grants.prune, call_keys.prune, recent_calls.prune, bases.prune):
            await database.write(prune)
        while retention < math.inf and await database.write(
            partial(leases.prune, agents=agents, seconds=retention)
        ):
            pass
