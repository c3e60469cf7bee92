"""Putting a thread in order before anyone acts on it: after a lost process, and after time has passed."""

from contextlib import suppress

from pausepoint.agents.options import Declaration
from pausepoint.conversation.run import carry_on
from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.core import halts, resolver
from pausepoint.core.call import Call, Executor
from pausepoint.core.lifecycle import Status
from pausepoint.errors import PausepointError
from pausepoint.gate.judging import CallGate, OlderReplica
from pausepoint.gate.services import Services
from pausepoint.store.threads import Stale

# An idempotent function that kills its process each time must not take every replica down in turn.
_MOST_ATTEMPTS = 3


async def load_in_order(
    services: Services, key: ThreadKey, loaded: Thread | None = None, *, must_run: bool = True
) -> Thread:
    """The thread, with any lost run taken over and any pause's timers applied.

    A lost run that only a newer replica can take over raises `OlderReplica`, if the caller `must_run` the thread.
    Any other caller gets the thread with its lease still expired, and can commit to it as to a running one.
    """
    services.catalog.agent(key.agent)
    while True:
        thread, loaded, refusal = loaded or await services.repository.load(key), None, None
        with suppress(Stale):
            if thread.lease_expired and not services.heartbeat.holds(thread.lease):
                try:
                    thread = await _take_over(services, thread)
                except OlderReplica as error:
                    thread, refusal = await _lose_for_good(services, thread), error
            if rulings := resolver.expiries(thread):
                draft = services.repository.draft(thread)
                draft.pass_time(rulings)
                thread = await carry_on(services, thread, draft)
            if refusal and must_run:
                raise refusal
            return thread


async def _take_over(services: Services, thread: Thread) -> Thread:
    """Nobody can know whether the lost run's functions took effect."""
    gate = CallGate(services, services.catalog.agent(thread.key.agent))
    retries = [call.id for call in thread.having(Status.RUNNING) if await _may_retry(gate, thread, call)]
    for call in thread.having(Status.CLAIMED):
        await _declaration(gate, call)
    draft = services.repository.draft(thread)
    draft.take_over(retries, services.settings.max_recoveries)
    return await carry_on(services, thread, draft)


async def _lose_for_good(services: Services, thread: Thread) -> Thread:
    """The running calls that no replica may retry need not wait for a newer one."""
    draft = services.repository.draft(thread)
    for call in thread.having(Status.RUNNING):
        if not call.tool.idempotent:
            draft.lose(call)
    return await carry_on(services, thread, draft) if draft.transitions else thread


async def _may_retry(gate: CallGate, thread: Thread, call: Call) -> bool:
    """The tool must have been idempotent when the lost attempt began, and be so still."""
    if not call.tool.idempotent or call.attempts >= _MOST_ATTEMPTS:
        return False
    if halts.has_stopped(thread.halts, thread.key.agent, call):
        return False
    tool = await _declaration(gate, call)
    return tool is not None and tool.options.idempotent


async def _declaration(gate: CallGate, call: Call) -> Declaration | None:
    """None also while its source is out of reach. Raises `OlderReplica` for a call that is not ours to judge."""
    try:
        return await gate.declaration(call) if call.executor is Executor.SERVER else None
    except OlderReplica:
        raise
    except PausepointError:
        return None
