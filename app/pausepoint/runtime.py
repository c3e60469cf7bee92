"""One app's life: building its parts, starting them, and draining."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import partial

from pausepoint.agents.agent import BaseAgent
from pausepoint.audit.ledger import Ledger
from pausepoint.conversation.following.hub import Hub
from pausepoint.core.rules import User
from pausepoint.engines.catalog import Catalog
from pausepoint.gate import restores
from pausepoint.gate.commands.controls import Controls
from pausepoint.gate.commands.reconciling import Reconciling
from pausepoint.gate.commands.threads import Commands
from pausepoint.gate.commands.toolbox import ToolboxCalls
from pausepoint.gate.givers import Givers
from pausepoint.gate.heartbeat import Heartbeat
from pausepoint.gate.lifespans import Lifespans
from pausepoint.gate.limits import FunctionLimits, RunLimits
from pausepoint.gate.metrics import Metrics
from pausepoint.gate.repository import Outbox, Repository
from pausepoint.gate.services import Replica, Services
from pausepoint.gate.sweeper import Sweeper
from pausepoint.gate.tasks import Supervisor
from pausepoint.ids import new_id
from pausepoint.settings import Settings
from pausepoint.store import chap
from pausepoint.store.database import Database
from pausepoint.store.migrate import at_start, migrate

log = logging.getLogger(__name__)

_SWEEPER = "the sweeper"


class Runtime:
    """What the routes are given. They change things only through `commands`, `controls`, `calls` and `reconciling`."""

    def __init__(
        self,
        agents: Iterable[BaseAgent],
        settings: Settings,
        outbox: Callable[[Database, Settings], Outbox],
    ) -> None:
        self.settings = settings
        self.catalog = Catalog(agents, settings)
        self.database = Database(settings.database_url, settings.database_timeout)
        self.ledger = Ledger(settings.signing_key)
        self.metrics = Metrics(self.catalog.agents.values())
        self._outbox = outbox(self.database, settings)
        repository = Repository(self.database, self.ledger, self._outbox, settings.lease_seconds)
        self.services = services = Services(
            settings=settings,
            catalog=self.catalog,
            database=self.database,
            repository=repository,
            heartbeat=Heartbeat(self.database, settings.lease_seconds),
            live=Hub(self.database, settings, repository.load),
            tasks=Supervisor(),
            limits=RunLimits(settings),
            functions=FunctionLimits(settings),
            lifespans=Lifespans(self.catalog.agents.values()),
            metrics=self.metrics,
            replica=Replica(new_id("replica")),
        )
        repository.after_commit += [
            services.live.committed,
            self.metrics.observe,
            services.heartbeat.hear_stop,
        ]
        self.metrics.active_runs.set_function(lambda: services.limits.active_runs)
        self.commands = Commands(services)
        self.controls = Controls(services)
        self.calls = ToolboxCalls(services, self.commands)
        self.reconciling = Reconciling(services, self.commands)
        self.givers = Givers(services)
        self._sweeper = Sweeper(services)
        self._starting: asyncio.Task[None] | None = None
        self._draining: asyncio.Task[None] | None = None
        self._drain_until = 0.0

    @property
    def draining(self) -> bool:
        return self.services.limits.draining

    @property
    def failing(self) -> str | None:
        """The name of a background task that has died lately, if one has."""
        return self.services.tasks.failing

    def check_capacity(self, user: User) -> None:
        self.services.limits.check_capacity(user.id)

    async def start(self) -> None:
        """Safe to call again: an app that is mounted in another gets no lifespan, so each request calls it."""
        starting = self._starting
        if starting is None or starting.get_loop() is not asyncio.get_running_loop() or _failed(starting):
            starting = self._starting = asyncio.create_task(self._start())
        if not starting.done():
            await asyncio.shield(starting)

    async def prepare(self) -> None:
        """All that can fail at start, and nothing that touches a thread."""
        await asyncio.to_thread(self._prepare_database)
        await self.catalog.start()
        await self.services.lifespans.open()

    async def sweep(self) -> None:
        """Do now what the sweeper would do next."""
        await self._sweeper.sweep()

    def begin_drain(self) -> asyncio.Task[None]:
        """Refuse new runs, and end those that have not finished in time."""
        if self._draining is None:
            self.services.limits.draining = True
            self.services.repository.wake_waiters()
            self.services.live.drain()
            self._drain_until = asyncio.get_running_loop().time() + self.settings.drain_seconds
            self._draining = asyncio.create_task(self._drain())
        return self._draining

    def cut_drain_short(self) -> None:
        self._drain_until = 0
        self.services.tasks.cancel_work()

    async def aclose(self) -> None:
        await self.begin_drain()
        # An answer that was on its way in when the drain began may have started a run since.
        await self._finish_work()
        await self.services.tasks.stop()
        await self.services.live.aclose()
        await self.services.lifespans.close()
        await self.catalog.aclose()
        self.database.close()
        self._starting = self._draining = None
        self.services.limits.draining = False

    def _prepare_database(self) -> None:
        migrate(self.database)
        with at_start(self.database):
            restores.notice(self.database, self.services.repository, self.catalog.agents)
        with at_start(self.database), self.database.writing() as connection:
            self.ledger.check(connection, self.catalog.agents)
            self.services.replica.started_at = chap.now(connection)

    async def _start(self) -> None:
        await self.prepare()
        tasks = self.services.tasks
        tasks.keep_running(_SWEEPER, self._sweeper.sweep_forever)
        tasks.keep_running("the heartbeat", self.services.heartbeat.beat_forever)
        tasks.keep_running("the relay", self.services.live.relay_forever)
        watch = partial(restores.watch_forever, self.database, self.services.repository, self.catalog.agents)
        tasks.keep_running("the watch for restores", watch)
        tasks.keep_running("the check of grants' givers", self.givers.check_forever)
        tasks.keep_running("the outbox", self._outbox.deliver_forever)

    async def _drain(self) -> None:
        await self.services.tasks.stop(_SWEEPER)
        if self.services.tasks.busy:
            log.info("draining for up to %s s", self.settings.drain_seconds)
        await self._finish_work()

    async def _finish_work(self) -> None:
        """The leases of runs that are cut off run out, and the next process's sweeper settles what they leave."""
        if not await self.services.tasks.finish(self._drain_until):
            log.warning("the drain's time is up, and the runs that were unfinished have been cut off")
        self.services.live.dismiss()


def _failed(task: asyncio.Task[None]) -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)
