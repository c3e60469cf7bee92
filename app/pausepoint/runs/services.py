"""What all of one app's runs share."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from pausepoint import telemetry
from pausepoint.agents.agent import BaseAgent
from pausepoint.audit.ledger import Ledger
from pausepoint.engines.catalog import Catalog
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs.journal import Journal
from pausepoint.runs.keeper import Keeper
from pausepoint.runs.metrics import Metrics
from pausepoint.runs.webhooks import Webhooks
from pausepoint.settings import Settings
from pausepoint.store.database import Database

T = TypeVar("T")
log = logging.getLogger(__name__)


class Services:
    def __init__(self, agents: Iterable[BaseAgent], settings: Settings) -> None:
        self.settings = settings
        self.catalog = Catalog(agents, settings)
        self.database = Database(settings.database_url)
        self.ledger = Ledger(settings.signing_key)
        self.metrics = Metrics(self.catalog.agents)
        self.webhooks = Webhooks(self.database, settings)
        self.journal = Journal(
            self.database, self.ledger, self.webhooks, self.metrics, settings.lease_seconds
        )
        self.keeper = Keeper(self.database, settings.lease_seconds)
        # Runs, and functions that have outlived theirs. A drain waits for these.
        self.tasks: set[asyncio.Task[Any]] = set()
        self.active_runs = 0
        self.runs_by_owner: Counter[str] = Counter()
        self.metrics.active_runs.set_function(lambda: self.active_runs)

    def start_run(self, key: ThreadKey, run_id: str, serve: Callable[[], Awaitable[str]]) -> None:
        """`serve` returns how the run ended."""

        async def observed() -> None:
            telemetry.log_fields.set({"agent": key.agent, "thread_id": key.thread_id, "run_id": run_id})
            ids = {
                "gen_ai.agent.name": key.agent,
                "gen_ai.conversation.id": key.thread_id,
                "pausepoint.run.id": run_id,
            }
            began, outcome = time.monotonic(), "shutting_down"
            try:
                with telemetry.span(f"invoke_agent {key.agent}", ids):
                    outcome = await serve()
            finally:
                self.active_runs -= 1
                self.runs_by_owner[key.owner] -= 1
                if not self.runs_by_owner[key.owner]:
                    del self.runs_by_owner[key.owner]
                self.metrics.runs.labels(key.agent, outcome).inc()
                seconds = round(time.monotonic() - began, 3)
                log.info("run ended", extra={"fields": {"outcome": outcome, "seconds": seconds}})

        self.active_runs += 1
        self.runs_by_owner[key.owner] += 1
        self.spawn(observed())

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def amend(self, thread: Thread, change: Callable[[Thread], None]) -> Thread:
        """Commit a change without the lease. A run that holds it learns of the change at its next commit."""
        draft = self.journal.draft(thread, change)
        await self.journal.commit(thread, draft)
        if draft.stop_requested:
            self.keeper.stop(draft.lease)
        return draft

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())
