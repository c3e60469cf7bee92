"""Agents' lifespans, and the context in which users' code gets the `deps` that they yield."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from pausepoint import telemetry
from pausepoint.agents.agent import Agent, BaseAgent, Lifespan
from pausepoint.agents.context import RunContext
from pausepoint.agents.roster import Roster
from pausepoint.core.scope import Scope
from pausepoint.errors import ConfigurationError

log = logging.getLogger(__name__)


class Lifespans:
    """Holds each lifespan open from the app's start to its close. Agents that name the same one share it."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        agents = roster.agents.values()
        self._agents = [
            member for agent in agents for member in (agent.team() if isinstance(agent, Agent) else [agent])
        ]
        self._deps: dict[Lifespan, Any] = {}
        self._holder: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    def context(self, scope: Scope, member_path: Sequence[str] = ()) -> RunContext:
        """What users' code is told about a scope. Give it an `isolated` copy if it may change anything."""
        state, props = scope.tool_inputs
        return RunContext(
            user=scope.owner,
            thread_id=scope.key.thread_id,
            state=state,
            forwarded_props={} if props is None else props,
            deps=self.deps(self._roster.agent(scope.key.agent), member_path),
        )

    def deps(self, agent: BaseAgent, member_path: Sequence[str] = ()) -> Any:
        """A member with no lifespan of its own gets its leader's."""
        lifespan = agent.lifespan
        for name in member_path:
            if isinstance(agent, Agent) and name in agent.members:
                agent = agent.members[name]
                lifespan = agent.lifespan or lifespan
        return self._deps.get(lifespan) if lifespan else None

    async def open(self) -> None:
        if any(agent.lifespan for agent in self._agents):
            opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._closing = asyncio.Event()
            context = telemetry.trace_only_context(traced=False)
            self._holder = asyncio.create_task(self._hold(opened), context=context)
            await opened

    async def close(self) -> None:
        holder, self._holder = self._holder, None
        if holder and not holder.done():
            self._closing.set()
            await holder

    async def _hold(self, opened: asyncio.Future[None]) -> None:
        """One task enters and leaves them all, as libraries built on task groups require."""
        try:
            async with AsyncExitStack() as stack:
                stack.callback(self._deps.clear)
                for agent in self._agents:
                    if agent.lifespan and agent.lifespan not in self._deps:
                        self._deps[agent.lifespan] = await stack.enter_async_context(agent.lifespan())
                opened.set_result(None)
                await self._closing.wait()
        except Exception as error:
            log.exception("a lifespan raised")
            if not opened.done():
                problem = f"Agent {agent.name}: its lifespan raised {type(error).__name__}; see the log."
                opened.set_exception(ConfigurationError(problem))
