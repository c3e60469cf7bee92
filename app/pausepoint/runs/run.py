"""A run that holds its thread: it alternates between running claimed calls and stepping the engine."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing
from functools import partial

from pausepoint import jsonvalue, telemetry
from pausepoint.agents.agent import BaseAgent
from pausepoint.agui.emitter import Emitter
from pausepoint.agui.request import RunRequest
from pausepoint.engines.protocol import Calls, Done, Outcome, Step
from pausepoint.errors import ModelError, PausepointError, ShuttingDown, Unavailable
from pausepoint.ids import new_id
from pausepoint.pauses import conversation
from pausepoint.pauses.call import CancelReason
from pausepoint.pauses.lifecycle import Event, Status
from pausepoint.pauses.resolver import Secrets
from pausepoint.pauses.thread import Thread
from pausepoint.runs import decide, presenter
from pausepoint.runs.execution import Ending
from pausepoint.runs.listener import Listener
from pausepoint.runs.performer import Performer, context_of
from pausepoint.runs.presenter import Presenter
from pausepoint.runs.services import Services
from pausepoint.runs.transcript import Transcript
from pausepoint.store.threads import Stale

log = logging.getLogger(__name__)

Change = Callable[[Thread], None]

INTERNAL = PausepointError(
    "The server hit an internal error; its log has the details. Nothing runs twice if you retry."
)
SHUTTING_DOWN = ShuttingDown("The server is shutting down. Send the same request again; nothing runs twice.")
# How long a client is kept waiting while a result cannot be stored.
_PATIENCE_SECONDS = 5
_RETRY_SECONDS = 0.25


class LeaseLost(PausepointError):
    def __init__(self) -> None:
        super().__init__("Another process took over this run. Send empty messages to restore the thread.")


class Run:
    def __init__(
        self,
        services: Services,
        agent: BaseAgent,
        thread: Thread,
        *,
        client: tuple[Emitter, Listener] | None = None,
        reply_ids: Mapping[str, str] | None = None,
        secrets: Mapping[str, Secrets] | None = None,
    ) -> None:
        if client is None:
            nobody = Listener.nobody()
            client = Emitter(RunRequest(thread_id=thread.key.thread_id, run_id=new_id("run")), nobody), nobody
        self.thread = thread
        self._services = services
        self._agent = agent
        self._out, self._listener = client
        self._reply_ids = reply_ids or {}
        self._lease = new_id("lease")
        self._engine = services.catalog.engine(agent)
        self._presenter = Presenter(self._out, thread, self._reply_ids)
        self._performer = Performer(services, agent, thread.key, self._out, secrets or {})
        self._stopped = False
        # Expiring it interrupts the engine. None while there is no step that may be interrupted.
        self._interrupter: asyncio.Timeout | None = None

    @property
    def holds_thread(self) -> bool:
        return self.thread.lease == self._lease

    async def begin(self, change: Change) -> None:
        """Take the thread and make `change`, in one commit. Raises `Stale` if anyone else got there first."""

        def take(thread: Thread) -> None:
            change(thread)
            thread.progress.error = None
            if not thread.stop_requested:
                thread.stop_lease = None
            thread.lease, thread.lease_expired = self._lease, False

        await self._try(take)
        if self.holds_thread:
            self._services.keeper.hold(self._lease, self.thread.key, self._stop)

    async def drive(self) -> str:
        """Go on until the thread is given up, end the stream, and return how the run ended."""
        try:
            self._presenter.update(self.thread)
            while self.holds_thread:
                self._performer.launch(self.thread)
                await (self._collect() if self._performer.busy else self._step())
                self._presenter.update(self.thread)
            return self._finish()
        except PausepointError as error:
            self._performer.abandon()
            return presenter.fail(self._out, self.thread, error)
        except Exception:
            log.exception("run failed")
            self._performer.abandon()
            return presenter.fail(self._out, self.thread, INTERNAL)
        except asyncio.CancelledError:
            presenter.fail(self._out, self.thread, SHUTTING_DOWN)
            raise
        finally:
            self._services.keeper.drop(self._lease)

    def _finish(self) -> str:
        paused = bool(self.thread.having(Status.OPEN))
        if self.thread.stop_lease == self._lease and not presenter.interrupts(self.thread):
            self._out.cancel()
            return "cancelled"
        self._out.finish(presenter.interrupts(self.thread), self.thread.progress.result)
        return "paused" if paused else "success"

    def _stop(self) -> None:
        self._stopped = True
        if self._interrupter and not self._interrupter.expired():
            self._interrupter.reschedule(0)

    async def _collect(self) -> None:
        endings = await self._performer.endings()
        await self._store_results(endings)
        self._performer.forget(endings)
        self._presenter.update(self.thread)
        # This also takes back what a tool published before it failed.
        if any(self.thread.calls[call_id].tool.takes_context for call_id in endings):
            self._out.change_state(self.thread.progress.state)

    async def _store_results(self, endings: Mapping[str, Ending], *, advance: bool = True) -> None:
        """A result exists nowhere else, so this keeps trying for as long as the database is away."""
        began = time.monotonic()
        while True:
            try:
                change = partial(_record_endings, endings=endings, attended=self._listener.attached)
                return await self._commit(change, advance=advance)
            except Unavailable as error:
                if time.monotonic() - began > _PATIENCE_SECONDS:
                    presenter.fail(self._out, self.thread, error)
                    self._listener.attached = False
                await asyncio.sleep(_RETRY_SECONDS)

    async def _step(self) -> None:
        transcript = Transcript(self._out)
        try:
            with telemetry.span(f"chat {self._agent.name}", {"gen_ai.operation.name": "chat"}):
                end = await self._consume(transcript)
        except LeaseLost:
            raise
        except Exception as error:
            if isinstance(error, ModelError):
                self._services.metrics.model_errors.labels(self._agent.name).inc()
                log.warning("model error: %s", error)
            await self._commit(partial(self._give_up, transcript=transcript, error=error), advance=False)
            self._presenter.skip(transcript.finished)
            self._presenter.update(self.thread)
            raise
        await self._commit(partial(self._conclude, transcript=transcript, end=end))
        self._presenter.skip(transcript.finished)

    async def _consume(self, transcript: Transcript) -> Calls | Done | None:
        """One engine step, or None if it was stopped."""
        thread = self.thread
        step = Step(
            messages=conversation.for_model(thread.messages, thread.calls),
            outcomes=thread.pending_calls,
            calls=thread.calls,
            checkpoint=thread.progress.checkpoint,
            fresh=thread.progress.fresh,
            halted=thread.progress.halted,
            ctx=context_of(thread),
            inputs=thread.progress.inputs,
        )
        interrupter = asyncio.timeout(None)
        try:
            async with interrupter, aclosing(self._engine.step(step)) as outputs:
                self._allow_stop(interrupter)
                async for output in outputs:
                    if isinstance(output, Calls | Done):
                        self._interrupter = None
                        return output
                    if isinstance(output, Outcome):
                        await self._store_outcome(output)
                        self._allow_stop(interrupter)
                    else:
                        transcript.take(output)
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

    async def _store_outcome(self, outcome: Outcome) -> None:
        if self.thread.calls[outcome.call_id].status is Status.RUNNING:
            ending = Ending(Event.FAIL if outcome.failed else Event.SUCCEED, outcome.result)
            await self._store_results({outcome.call_id: ending}, advance=False)
            self._presenter.update(self.thread)

    def _conclude(self, thread: Thread, transcript: Transcript, end: Calls | Done | None) -> None:
        for call in thread.having(Status.RUNNING):
            thread.apply(call.id, Event.SUCCEED, result="Delivered.")
        transcript.write(thread, end, attended=self._listener.attached)
        if thread.stop_requested:
            decide.cancel_pauses(thread, CancelReason.CANCELLED, None)

    def _give_up(self, thread: Thread, transcript: Transcript, error: Exception) -> None:
        """The step stays due, so that sending the request again repeats the step and nothing else."""
        for call in thread.having(Status.RUNNING):
            decide.lose(thread, call)
        if transcript.finished:
            transcript.write(thread, None, attended=self._listener.attached)
        transcript.write_report(thread)
        told = error if isinstance(error, PausepointError) else INTERNAL
        thread.progress.error = {"code": told.code, "message": jsonvalue.well_formed(str(told))}
        thread.lease = None

    async def _commit(self, change: Change, *, advance: bool = True) -> None:
        while True:
            try:
                return await self._try(change, advance=advance)
            except Stale:
                self.thread = await self._services.journal.load(self.thread.key)
                if not self.holds_thread:
                    raise LeaseLost from None

    async def _try(self, change: Change, *, advance: bool = True) -> None:
        def advancing(thread: Thread) -> None:
            change(thread)
            decide.advance(thread)

        draft = self._services.journal.draft(self.thread, advancing if advance else change, self._reply_ids)
        await self._services.journal.commit(self.thread, draft)
        self.thread = draft


def _record_endings(thread: Thread, endings: Mapping[str, Ending], attended: bool) -> None:
    progress = thread.progress
    for call_id, ending in endings.items():
        call = thread.calls[call_id]
        # A commit whose acknowledgement was lost may have stored it already.
        if call.status is not Status.RUNNING:
            continue
        if ending.event is Event.LOSE:
            decide.lose(thread, call)
        else:
            thread.apply(call_id, ending.event, result=ending.result)
        if ending.state:
            if not attended and not jsonvalue.same(progress.state, ending.state.value):
                progress.outdated_state = progress.outdated_state or jsonvalue.fingerprint(progress.state)
            progress.state = ending.state.value
