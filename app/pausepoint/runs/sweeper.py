"""Looking after the threads that no request is looking after. Every replica sweeps; the commit picks one."""

import asyncio
import logging
import random
import time
from functools import partial

from pausepoint.errors import Unavailable
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs.chores import repeat
from pausepoint.runs.services import Services
from pausepoint.runs.unattended import with_thread
from pausepoint.store import leases

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1.0
_PRUNE_SECONDS = 3600
_AT_ONCE = 8
_SET_ASIDE_SECONDS = 60


async def sweep_forever(services: Services) -> None:
    settings = services.settings
    sweeper = _Sweeper(services)
    chores = [repeat("sweeping", sweeper.sweep, min(_SWEEP_SECONDS, settings.lease_seconds / 4))]
    if settings.thread_retention_days is not None:
        retention = settings.thread_retention_days * 86400
        chores.append(repeat("pruning", partial(_prune, services, retention), min(_PRUNE_SECONDS, retention)))
    await asyncio.gather(*chores)


class _Sweeper:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._after_outage = False
        self._set_aside_until: dict[ThreadKey, float] = {}

    async def sweep(self) -> None:
        try:
            keys = await self._neglected()
            if self._after_outage:
                # Nobody could renew a lease meanwhile. Holders that are alive get time to show it.
                await asyncio.sleep(self._services.settings.lease_seconds / 2)
                keys, self._after_outage = await self._neglected(), False
            # Replicas find the same threads, and would race for each of them in turn.
            random.shuffle(keys)
            for start in range(0, len(keys), _AT_ONCE):
                await self._recover_all(keys[start : start + _AT_ONCE])
        except Unavailable:
            self._after_outage = True
            raise

    async def _neglected(self) -> list[ThreadKey]:
        services, now = self._services, time.monotonic()
        keys = await services.database.read(partial(leases.neglected, agents=list(services.catalog.agents)))
        self._set_aside_until = {key: until for key, until in self._set_aside_until.items() if until > now}
        return [key for key in keys if key not in self._set_aside_until]

    async def _recover_all(self, keys: list[ThreadKey]) -> None:
        # Tasks of their own: a takeover that has committed must reach its run, even if a drain begins.
        done, _ = await asyncio.wait([self._services.spawn(self._recover(key)) for key in keys])
        for task in done:
            if error := task.result():
                raise error

    async def _recover(self, key: ThreadKey) -> Unavailable | None:
        try:
            await with_thread(self._services, key, _nothing_more)
        except Unavailable as error:
            return error
        except Exception as error:
            self._set_aside_until[key] = time.monotonic() + _SET_ASIDE_SECONDS
            # The exception's message may quote the conversation.
            fields = {"agent": key.agent, "thread_id": key.thread_id, "error": type(error).__name__}
            log.error("could not recover a thread", extra={"fields": fields})
        return None


async def _nothing_more(thread: Thread) -> None:
    """Putting the thread in order was the whole job."""


async def _prune(services: Services, seconds: float) -> None:
    prune = partial(leases.prune, agents=list(services.catalog.agents), seconds=seconds)
    while await services.database.write(prune):
        pass
