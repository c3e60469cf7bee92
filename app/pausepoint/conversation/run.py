"""A run: it holds its thread's lease, and alternates between running claimed calls and stepping the engine."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from functools import cached_property, partial
from typing import Any

from pausepoint import telemetry
from pausepoint.agents.agent import BaseAgent
from pausepoint.conversation.events import Committed, Ended, RunEvent, Subscriber
from pausepoint.conversation.thread import CallEnd, Thread, ThreadKey
from pausepoint.conversation.transcript import Transcript
from pausepoint.core import schedule
from pausepoint.core.answers import Secrets
from pausepoint.core.call import CancelReason
from pausepoint.core.lifecycle import Event, Phase, Status
from pausepoint.core.schedule import Cleared
from pausepoint.engines.protocol import (
    CallArguments,
    Calls,
    CutShort,
    Done,
    Engine,
    Outcome,
    Reasoning,
    State,
    Step,
    Text,
)
from pausepoint.errors import Halted, ModelError, PausepointError, ShuttingDown, Unavailable
from pausepoint.gate.clearing import clear
from pausepoint.gate.judging import CallGate, OlderReplica
from pausepoint.gate.services import Services
from pausepoint.gate.tools.runner import ToolRunner
from pausepoint.ids import new_id
from pausepoint.store.threads import Stale
from pausepoint.wire import history

log = logging.getLogger(__name__)

INTERNAL = PausepointError(
    "The server hit an internal error; its log has the details. Nothing runs twice if you retry."
)
SHUTTING_DOWN = ShuttingDown("The server is shutting down. Send the same request again; nothing runs twice.")
# How long subscribers are kept waiting while a result cannot be stored.
_PATIENCE_SECONDS = 5
_RETRY_SECONDS = 0.25


class LeaseLost(PausepointError):
    """Another process has taken the thread over, so this run may write nothing more."""

    def __init__(self) -> None:
        super().__init__("Another process took over this run. Send empty messages to restore the thread.")


class Run:
    """One spell of work on a thread, from the commit that takes its lease to the one that gives it up."""

    def __init__(
        self,
        services: Services,
        agent: BaseAgent,
        thread: Thread,
        *,
        reply_ids: Mapping[str, str] | None = None,
        secrets: Mapping[str, Secrets] | None = None,
    ) -> None:
        """`reply_ids` has the ids that results are to be stored under, and `secrets` the forms', by call id."""
        self.thread = thread
        self.subscribers: list[Subscriber] = []
        self._services = services
        self._agent = agent
        self._reply_ids = reply_ids or {}
        self._lease = new_id("lease")
        self._gate = CallGate(services, agent)
        self._tools = ToolRunner(services, agent, thread.key, self._publish, secrets or {})
        self._stopped = False
        self._failing_since: float | None = None
        # Expiring it interrupts the engine. None while there is no step that may be interrupted.
        self._interrupter: asyncio.Timeout | None = None

    @property
    def holds_thread(self) -> bool:
        return self.thread.lease == self._lease

    async def begin(self, draft: Thread, cleared: Cleared | None = None) -> None:
        """Commit `draft` and take the lease with it. Raises `Stale` if anyone else got there first."""
        draft.take_lease(self._lease)
        self._advance(draft, cleared or {})
        try:
            await self._services.repository.commit(self.thread, draft, self._reply_ids)
        except BaseException:
            self._tools.room.close()
            raise
        self.thread = draft
        if self.holds_thread:
            self._services.heartbeat.hold(self._lease, draft.key, self._stop)

    async def drive(self) -> str:
        """Go on until the thread is given up, and return how the run ended."""
        try:
            if self.holds_thread:
                self.subscribers.append(self._services.live.subscriber(self.thread.key, self._lease))
            self._publish(Committed(self.thread))
            while self.holds_thread:
                self._tools.launch(self.thread)
                if self._tools.busy or schedule.next_calls(self.thread):
                    await self._run_calls()
                else:
                    await self._step()
            return self._end(self._stopped_by)
        except PausepointError as error:
            self._tools.abandon()
            return self._end(error)
        except Exception:
            log.exception("run failed")
            self._tools.abandon()
            return self._end(INTERNAL)
        except asyncio.CancelledError:
            self._end(SHUTTING_DOWN)
            raise
        finally:
            self._services.heartbeat.drop(self._lease)
            self._tools.room.close()

    async def _run_calls(self) -> None:
        """Start the calls that can start. If none can, wait for whatever may change that."""
        try:
            if (awaited := await self._start_calls()) is not None:
                await self._wait(awaited)
        except OlderReplica:
            # Its calls are left for a newer replica, once the results of what is running have been stored.
            if not self._tools.busy:
                raise
            await asyncio.wait(self._tools.tasks, return_when=asyncio.FIRST_COMPLETED)
        except Unavailable as error:
            # Giving up here would lose the result of any function that is still running.
            await self._bear(error, time.monotonic())
        if ends := self._tools.ends():
            await self._collect(ends)

    async def _start_calls(self) -> set[str] | None:
        """Check the calls whose turn it is, and commit what follows. If nothing does, give the bases awaited."""
        room, turn = self._tools.room, schedule.next_calls(self.thread)
        queued = [call.id for call in turn if room.is_queued(call.id)]
        if not turn:
            room.keep_only(())
            return set()
        checked = await clear(
            self._services, self._gate, self.thread, [c for c in turn if c.id not in queued]
        )
        room.keep_only([*queued, *checked.cleared])
        draft = self._draft()
        draft.decide(checked.refused)
        self._advance(draft, checked.cleared)
        if draft.transitions:
            await self._commit(draft)
            return None
        # A thread may have come for one of the queued calls during the check, and that must not be slept through.
        return checked.awaited if all(map(room.is_queued, queued)) else None

    async def _wait(self, bases: set[str]) -> None:
        """Until a function ends, a waiting call gets its room or its basis, or someone else changes the thread."""
        repository, room = self._services.repository, self._tools.room
        waiting = schedule.next_calls(self.thread)
        if not (waiting or self.thread.having(Status.OPEN)):
            await asyncio.wait(self._tools.tasks, return_when=asyncio.FIRST_COMPLETED)
            return
        if bases and not self._tools.busy:
            # The basis's holder may be another of this owner's runs, which needs memory to get to its end.
            room.allowance.yield_turn()
        async with AsyncExitStack() as place_in_line:
            change = asyncio.create_task(repository.wait_for_change(self.thread))
            lines = [repository.bases.next_in_line(digest) for digest in bases]
            turns = [asyncio.create_task(place_in_line.enter_async_context(line)) for line in lines]
            if waiting and not bases and not room.allowance.has_room:
                turns.append(asyncio.create_task(room.allowance.wait_for_room()))
            try:
                events: list[asyncio.Future[Any]] = [change, *turns, *room.queued, *self._tools.tasks]
                done, _ = await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in (change, *turns):
                    task.cancel()
            await asyncio.gather(*done.intersection([change, *turns]))
            if change in done:
                await self._reload()
            if done.intersection(turns):
                await self._start_calls()

    async def _collect(self, ends: Mapping[str, CallEnd]) -> None:
        await self._store_results(ends, advance=True)
        self._tools.forget(ends)
        # This also takes back what a tool published before it failed.
        if any(self.thread.calls[call_id].tool.takes_context for call_id in ends):
            self._publish(State(self.thread.progress.state))

    async def _store_results(self, ends: Mapping[str, CallEnd], *, advance: bool) -> None:
        """A result exists nowhere else, so this keeps trying for as long as the database is away."""
        while True:
            draft = self._draft()
            for call_id, end in ends.items():
                draft.end_call(call_id, end, attended=self._attended)
            if advance:
                self._advance(draft, {})
            if await self._commit_patiently(draft):
                return

    async def _step(self) -> None:
        transcript = Transcript()
        try:
            with telemetry.span(f"chat {self._agent.name}", {"gen_ai.operation.name": "chat"}):
                end = await self._consume(transcript)
            judged, cleared = await self._gate.judge(self.thread, end.calls if isinstance(end, Calls) else ())
        except LeaseLost:
            raise
        except Exception as error:
            self._cut_short(transcript, "error")
            await self._fail_step(transcript, error)
            raise
        if end is None:
            self._cut_short(transcript, "stopped")
        while True:
            calls = await self._gate.use_grants(self.thread, judged)
            draft = self._draft()
            for call in draft.having(Status.RUNNING):
                # The engine was handed this decision, and has not said what came of it.
                draft.apply(call.id, Event.RETURN if call.authorised else Event.SUCCEED, result="Delivered.")
            transcript.write(draft, end, calls, attended=self._attended)
            if draft.stop_requested:
                draft.cancel_pauses(CancelReason.CANCELLED)
            self._advance(draft, cleared)
            if await self._commit(draft):
                return

    def _cut_short(self, transcript: Transcript, reason: str) -> None:
        if transcript.speaking:
            transcript.take(mark := CutShort(transcript.speaking, reason))
            self._publish(mark)

    async def _fail_step(self, transcript: Transcript, error: Exception) -> None:
        """The step stays owed, so that sending the request again repeats the step and nothing else."""
        if isinstance(error, ModelError):
            metrics = self._services.metrics
            metrics.model_errors.labels(self._agent.name).inc()
            log.warning("model error: %s", error)
        while True:
            draft = self._draft()
            transcript.write_failed(draft, attended=self._attended)
            draft.fail_step(error if isinstance(error, PausepointError) else INTERNAL)
            if await self._commit(draft):
                return

    async def _consume(self, transcript: Transcript) -> Calls | Done | None:
        """One engine step, or None if it was stopped."""
        thread = self.thread
        step = Step(
            messages=history.for_model(thread.messages, thread.calls),
            outcomes=thread.pending_calls,
            calls=thread.calls,
            checkpoint=thread.progress.checkpoint,
            fresh=thread.fresh,
            new_turn=thread.progress.phase is Phase.NEW_TURN,
            halts=thread.halts,
            ctx=self._services.context(thread),
            inputs=thread.progress.inputs,
            deps_of=partial(self._services.lifespans.deps, self._agent),
        )
        interrupter, allowance = asyncio.timeout(None), self._tools.room.allowance
        try:
            async with interrupter, aclosing(self._engine.step(step)) as outputs:
                self._allow_stop(interrupter)
                async for output in outputs:
                    match output:
                        case Text() | Reasoning() | CallArguments():
                            transcript.take(output)
                            self._publish(output)
                            allowance.add(len(output.text))
                            if not allowance.has_room:
                                await allowance.wait_for_room()
                        case Calls() | Done():
                            self._interrupter = None
                            return output
                        case Outcome():
                            end = CallEnd(output.event, output.result, raised=output.raised)
                            if self.thread.calls[output.call_id].status is Status.RUNNING:
                                await self._store_results({output.call_id: end}, advance=False)
                            self._allow_stop(interrupter)
                        case _:
                            transcript.take(output)
                            self._publish(output)
        except TimeoutError:
            if interrupter.expired():
                return None
            raise
        finally:
            self._interrupter = None
        raise RuntimeError("the engine ended its step with neither Calls nor Done")

    def _allow_stop(self, interrupter: asyncio.Timeout) -> None:
        """An engine that is carrying out a decision is like a function that has started: it may finish."""
        if not self.thread.having(Status.RUNNING):
            self._interrupter = interrupter
            if self._stopped or self.thread.stop_requested:
                self._stop()

    def _stop(self) -> None:
        self._stopped = True
        if self._interrupter and not self._interrupter.expired():
            self._interrupter.reschedule(0)

    def _draft(self) -> Thread:
        return self._services.repository.draft(self.thread)

    def _advance(self, draft: Thread, cleared: Cleared) -> None:
        schedule.advance(draft, cleared, self._tools.room.reserve)

    async def _reload(self) -> None:
        self.thread = await self._services.repository.load(self.thread.key)
        if not self.holds_thread:
            raise LeaseLost

    async def _commit(self, draft: Thread) -> bool:
        """False if someone else committed first. `self.thread` is then theirs, and the change must be redone."""
        repository = self._services.repository
        try:
            await repository.commit(self.thread, draft, self._reply_ids)
        except Stale:
            await self._reload()
            return False
        self.thread, self._failing_since = draft, None
        self._publish(Committed(draft))
        return True

    async def _commit_patiently(self, draft: Thread) -> bool:
        """Also False, after a pause, while the database is away. Subscribers are not kept waiting for long."""
        began = time.monotonic()
        try:
            return await self._commit(draft)
        except Unavailable as error:
            await self._bear(error, began)
            return False

    async def _bear(self, outage: Unavailable, began: float) -> None:
        self._failing_since = self._failing_since or began
        if time.monotonic() - self._failing_since > _PATIENCE_SECONDS:
            self._end(outage)
        await asyncio.sleep(_RETRY_SECONDS)

    def _publish(self, event: RunEvent) -> None:
        for subscriber in self.subscribers:
            subscriber.receive(event)

    def _end(self, error: PausepointError | None) -> str:
        stopped = self.thread.stop_lease == self._lease and not self.thread.interrupts
        self._publish(Ended(self.thread, stopped, error))
        self.subscribers = []
        if error:
            return error.code
        return "cancelled" if stopped else "paused" if self.thread.having(Status.OPEN) else "success"

    @property
    def _stopped_by(self) -> PausepointError | None:
        """The error of a halt that has just ended this run."""
        failure = self.thread.progress.failure
        return failure if failure and failure.code == Halted.code else None

    @property
    def _attended(self) -> bool:
        return any(subscriber.attended for subscriber in self.subscribers)

    @cached_property
    def _engine(self) -> Engine:
        return self._services.catalog.engine(self._agent)


def spawn_run(
    services: Services, key: ThreadKey, run_id: str, work: Callable[[], Awaitable[str]]
) -> asyncio.Task[None]:
    """Do `work`, which returns how the run ended, as a counted and traced task that outlives its request."""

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
                outcome = await work()
        finally:
            services.limits.count_run(key.owner, -1)
            services.metrics.runs.labels(key.agent, outcome).inc()
            seconds = round(time.monotonic() - began, 3)
            log.info("run ended", extra={"fields": {"outcome": outcome, "seconds": seconds}})

    services.limits.count_run(key.owner, 1)
    # Detached, so that a tool never runs with the context variables of whoever's request approved it.
    return services.tasks.spawn(observed(), detached=True)


async def carry_on(
    services: Services,
    thread: Thread,
    draft: Thread,
    cleared: Cleared | None = None,
    secrets: Mapping[str, Secrets] | None = None,
) -> Thread:
    """Commit a change that no client is streaming. The work that it leaves falls to the run that holds the
    thread, which sees it at its next commit, or else to a new one.
    """
    if draft.lease is not None:
        await services.repository.commit(thread, draft)
        return draft
    run = Run(services, services.catalog.agent(thread.key.agent), thread, secrets=secrets)

    async def begin() -> Thread | Exception:
        try:
            await run.begin(draft, cleared)
        except Exception as error:
            return error
        if run.holds_thread:
            spawn_run(services, thread.key, new_id("run"), run.drive)
        return run.thread

    # In a task of its own: a commit that starts a call must reach its run, even if the caller is cancelled.
    await asyncio.wait([task := services.tasks.spawn(begin())])
    # Only the end of a drain cancels that task.
    begun = SHUTTING_DOWN if task.cancelled() else task.result()
    if isinstance(begun, Exception):
        raise begun
    return begun
