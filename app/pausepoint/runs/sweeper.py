"""Looking after the threads that no request is looking after. Every replica sweeps; the commit picks one."""

import asyncio
import logging
import time
from functools import partial

from pausepoint.errors import Unavailable
from pausepoint.pauses.thread import Thread
from pausepoint.runs.services import Services
from pausepoint.runs.unattended import with_thread
from pausepoint.store import leases

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1.0
_PRUNE_SECONDS = 3600


async def sweep_forever(services: Services) -> None:
    retention_days = services.settings.thread_retention_days
    next_prune = 0.0
    while True:
        try:
            await _sweep(services)
            if retention_days is not None and time.monotonic() >= next_prune:
                await _prune(services, retention_days * 86400)
                next_prune = time.monotonic() + min(_PRUNE_SECONDS, retention_days * 86400)
        except Unavailable:
            pass
        await asyncio.sleep(min(_SWEEP_SECONDS, services.settings.lease_seconds / 4))


async def _sweep(services: Services) -> None:
    for key in await services.database.read(partial(leases.neglected, agents=list(services.catalog.agents))):
        try:
            # Shielded: a takeover that has committed must reach its run, even if a drain begins.
            await asyncio.shield(services.spawn(with_thread(services, key, _nothing_more)))
        except Unavailable:
            raise
        except Exception:
            log.error(
                "could not recover a thread",
                extra={"fields": {"agent": key.agent, "thread_id": key.thread_id}},
            )


async def _nothing_more(thread: Thread) -> None:
    """Putting the thread in order was the whole job."""


async def _prune(services: Services, seconds: float) -> None:
    prune = partial(leases.prune, agents=list(services.catalog.agents), seconds=seconds)
    while await services.database.write(prune):
        pass
