"""Changing a thread from outside a run request, and carrying on with no client attached."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TypeVar

from pausepoint.agents.agent import BaseAgent
from pausepoint.errors import PausepointError
from pausepoint.ids import new_id
from pausepoint.pauses.call import Call, Executor
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.resolver import Secrets
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs import decide
from pausepoint.runs.run import Change, Run
from pausepoint.runs.services import Services
from pausepoint.store.threads import Stale

T = TypeVar("T")

# An idempotent function that kills its process each time must not take every replica down in turn.
_MOST_ATTEMPTS = 3


async def with_thread(
    services: Services, key: ThreadKey, work: Callable[[Thread], Awaitable[T]], loaded: Thread | None = None
) -> T:
    """Call `work` with the thread put in order, and again from the start whenever it raises `Stale`."""
    agent = services.catalog.agent(key.agent)
    while True:
        thread, loaded = loaded or await services.journal.load(key), None
        try:
            if thread.lease_expired and not services.keeper.holds(thread.lease):
                thread = await _recover(services, agent, thread)
            if decide.expiries(thread):
                thread = await act(services, agent, thread, decide.expire)
            return await work(thread)
        except Stale:
            continue


async def act(
    services: Services,
    agent: BaseAgent,
    thread: Thread,
    change: Change,
    secrets: Mapping[str, Secrets] | None = None,
) -> Thread:
    """Commit `change`. The work that it leaves falls to the run that holds the thread, or else to a new one."""
    if thread.lease is not None:
        return await services.amend(thread, change)
    return await _detach(services, Run(services, agent, thread, secrets=secrets), change)


async def _recover(services: Services, agent: BaseAgent, thread: Thread) -> Thread:
    retryable = [call.id for call in thread.having(Status.RUNNING) if await _may_retry(agent, call)]
    change = partial(decide.inherit, retryable=retryable, stopped=thread.stop_requested)
    return await _detach(services, Run(services, agent, thread), change)


async def _may_retry(agent: BaseAgent, call: Call) -> bool:
    if call.executor is not Executor.SERVER or call.attempts >= _MOST_ATTEMPTS:
        return False
    try:
        tool = await agent.find_tool(call)
    except PausepointError:
        return False
    return tool is not None and tool.options.idempotent


async def _detach(services: Services, run: Run, change: Change) -> Thread:
    await run.begin(change)
    if run.holds_thread:
        services.start_run(run.thread.key, new_id("run"), run.drive)
    return run.thread
