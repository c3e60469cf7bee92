"""Putting a thread in order before anyone acts on it: after a lost process, and after time has passed."""

from contextlib import suppress

from pausepoint.errors import PausepointError
from pausepoint.pauses import halts, resolver
from pausepoint.pauses.call import Call, Executor
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs.gate import CallGate, OlderReplica
from pausepoint.runs.run import carry_on
from pausepoint.runs.services import Services
from pausepoint.store.threads import Stale

# An idempotent function that kills its process each time must not take every replica down in turn.
_MOST_ATTEMPTS = 3


async def load_in_order(services: Services, key: ThreadKey, loaded: Thread | None = None) -> Thread:
    """The thread, with any lost run taken over and any pause's timers applied."""
    services.catalog.agent(key.agent)
    while True:
        thread, loaded = loaded or await services.repository.load(key), None
        with suppress(Stale):
            if thread.lease_expired and not services.heartbeat.holds(thread.lease):
                thread = await _take_over(services, thread)
            if rulings := resolver.expiries(thread):
                draft = services.repository.draft(thread)
                draft.pass_time(rulings)
                thread = await carry_on(services, thread, draft)
            return thread


async def _take_over(services: Services, thread: Thread) -> Thread:
    """Nobody can know whether the lost run's functions took effect."""
    gate = CallGate(services, services.catalog.agent(thread.key.agent))
    draft = services.repository.draft(thread)
    try:
        retries = [call.id for call in thread.having(Status.RUNNING) if await _may_retry(gate, thread, call)]
        for call in thread.having(Status.CLAIMED):
            await _is_idempotent(gate, call)
    except OlderReplica:
        # The lease stays expired, for a newer replica's sweeper. What can never be retried need not wait.
        for call in thread.having(Status.RUNNING):
            if not call.tool.idempotent:
                draft.lose(call)
        if draft.transitions:
            await services.repository.commit(thread, draft)
        raise
    draft.take_over(retries, services.settings.max_recoveries)
    return await carry_on(services, thread, draft)


async def _may_retry(gate: CallGate, thread: Thread, call: Call) -> bool:
    """The tool must have been idempotent when the lost attempt began, and be so still."""
    if not call.tool.idempotent or call.attempts >= _MOST_ATTEMPTS:
        return False
    return not halts.has_stopped(thread.halts, thread.key.agent, call) and await _is_idempotent(gate, call)


async def _is_idempotent(gate: CallGate, call: Call) -> bool:
    """Raises `OlderReplica` for a call that is not this replica's to judge."""
    try:
        declared = await gate.declaration(call) if call.executor is Executor.SERVER else None
    except OlderReplica:
        raise
    except PausepointError:
        return False
    return declared is not None and declared.options.idempotent
