"""One app's life: starting, admitting runs, and draining."""

import asyncio
import logging
from collections.abc import Iterable

from pausepoint.agents.agent import BaseAgent
from pausepoint.agui.request import RunRequest
from pausepoint.errors import Overloaded, Unavailable
from pausepoint.pauses.call import User
from pausepoint.pauses.thread import ThreadKey
from pausepoint.runs.attendance import Attendance
from pausepoint.runs.desk import Desk
from pausepoint.runs.listener import Listener
from pausepoint.runs.services import Services
from pausepoint.runs.sweeper import sweep_forever
from pausepoint.settings import Settings
from pausepoint.store.migrate import at_start, migrate

log = logging.getLogger(__name__)

_RUNS_PER_AUTHENTICATED_USER = 100


class Runtime(Services):
    def __init__(self, agents: Iterable[BaseAgent], settings: Settings) -> None:
        super().__init__(agents, settings)
        self.desk = Desk(self)
        self._runs_per_user = settings.max_runs_per_user or (
            _RUNS_PER_AUTHENTICATED_USER if settings.authenticates else settings.max_runs
        )
        self._starting: asyncio.Task[None] | None = None
        self._draining: asyncio.Task[None] | None = None
        self._drain_until = 0.0
        self._sweeper: asyncio.Task[None] | None = None
        self._chores: list[asyncio.Task[None]] = []

    @property
    def draining(self) -> bool:
        return self._draining is not None

    async def start(self) -> None:
        """Safe to call again: an app that is mounted in another gets no lifespan, so each request calls it."""
        starting = self._starting
        if starting is None or starting.get_loop() is not asyncio.get_running_loop() or _failed(starting):
            starting = self._starting = asyncio.create_task(self._start())
        if not starting.done():
            await asyncio.shield(starting)

    async def run(self, agent: BaseAgent, user: User, request: RunRequest) -> Listener:
        """Start a run as a task of its own. The caller only listens to it."""
        key = ThreadKey(agent.name, user.id, request.thread_id)
        self.check_capacity(user)
        thread = await self.journal.load(key)
        # Again, since others were admitted meanwhile; nothing is awaited between this and the count going up.
        self.check_capacity(user)
        listener = Listener(self.settings.max_unread_bytes)
        self.start_run(key, request.run_id, Attendance(self, agent, thread, user, request, listener).serve)
        return listener

    def check_capacity(self, user: User) -> None:
        if self.draining:
            raise Unavailable("The server is shutting down. Send the request again.")
        if self.active_runs >= self.settings.max_runs:
            raise Unavailable(
                f"The server is at its limit of {self.settings.max_runs} runs. Try again shortly."
            )
        if self.runs_by_owner[user.id] >= self._runs_per_user:
            raise Overloaded(f"You have {self._runs_per_user} runs in progress. Wait for one to finish.")

    def begin_drain(self) -> asyncio.Task[None]:
        """Refuse new runs, and end those that have not finished in time."""
        if self._draining is None:
            self._drain_until = asyncio.get_running_loop().time() + self.settings.drain_seconds
            self._draining = asyncio.create_task(self._drain())
        return self._draining

    def cut_drain_short(self) -> None:
        self._drain_until = 0
        for task in self.tasks:
            task.cancel()

    async def aclose(self) -> None:
        await self.begin_drain()
        # An answer that was on its way in when the drain began may have started a run since.
        await self._finish_tasks()
        await _cancel(self._chores)
        await self.catalog.aclose()
        self.database.close()
        self._starting = self._draining = None

    async def prepare(self) -> None:
        """All that can fail at start, and nothing that touches a thread."""
        await asyncio.to_thread(self._prepare_database)
        await self.catalog.start()

    def _prepare_database(self) -> None:
        migrate(self.database)
        with at_start(self.database), self.database.writing() as connection:
            self.ledger.check(connection, self.catalog.agents)

    async def _start(self) -> None:
        await self.prepare()
        self._sweeper = asyncio.create_task(sweep_forever(self))
        self._chores = [
            asyncio.create_task(work)
            for work in (self.keeper.beat_forever(), self.webhooks.deliver_forever())
        ]

    async def _drain(self) -> None:
        await _cancel([self._sweeper] if self._sweeper else [])
        if self.tasks:
            log.info("draining for up to %s s", self.settings.drain_seconds)
        await self._finish_tasks()

    async def _finish_tasks(self) -> None:
        try:
            async with asyncio.timeout_at(self._drain_until):
                while self.tasks:
                    await asyncio.wait(self.tasks)
        except TimeoutError:
            log.warning("the drain's time is up, with %d runs unfinished", self.active_runs)
            # Their leases run out, and the sweeper of the next process settles what they leave.
            await _cancel(self.tasks)


def _failed(task: asyncio.Task[None]) -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)


async def _cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    cancelled = [task for task in tasks if task.cancel()]
    if cancelled:
        await asyncio.wait(cancelled, timeout=2)
