"""Serving one run request: wait for the thread, read the answers, then run or report."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from pausepoint.agents.agent import BaseAgent
from pausepoint.agui import media
from pausepoint.agui.emitter import Emitter
from pausepoint.agui.request import RunRequest
from pausepoint.errors import AnswerRefused, PausepointError
from pausepoint.pauses import conversation, resolver
from pausepoint.pauses.call import Kind, User
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Message, Ruling, Thread
from pausepoint.runs import decide, history, presenter
from pausepoint.runs.admission import Admission, Intent, admit
from pausepoint.runs.listener import Listener
from pausepoint.runs.run import INTERNAL, SHUTTING_DOWN, Run
from pausepoint.runs.services import Services
from pausepoint.runs.unattended import with_thread
from pausepoint.store.threads import Stale

log = logging.getLogger(__name__)

_UNKNOWN_IDS_NAMED = 10


class Attendance:
    def __init__(
        self,
        services: Services,
        agent: BaseAgent,
        thread: Thread,
        user: User,
        request: RunRequest,
        listener: Listener,
    ) -> None:
        self._services = services
        self._agent = agent
        self._thread = thread
        self._user = user
        request = replace(request, messages=media.without_links(request.messages, thread.messages))
        self._request = (
            replace(request, messages=history.with_stored_id(thread, request.messages))
            if request.resume
            else request
        )
        self._listener = listener
        self._out = Emitter(request, listener)
        self._waited = False

    async def serve(self) -> str:
        """Write one whole stream, whatever happens, and return how the run ended."""
        try:
            return await with_thread(self._services, self._thread.key, self._attempt, self._thread)
        except PausepointError as error:
            return presenter.fail(self._out, self._thread, error)
        except Exception:
            log.exception("request failed")
            return presenter.fail(self._out, self._thread, INTERNAL)
        except asyncio.CancelledError:
            presenter.fail(self._out, self._thread, SHUTTING_DOWN)
            raise

    async def _attempt(self, thread: Thread) -> str:
        """Streams nothing until its commit, if it needs one, has succeeded."""
        self._thread = thread
        if thread.lease is not None:
            await self._wait(thread)
            raise Stale
        admission = admit(thread, self._request, self._user, self._agent.answer_keys())
        try:
            rulings = await self._resolve(thread, admission)
        except AnswerRefused as refusal:
            self._warn(admission)
            view = presenter.client_view(admission.messages, thread.calls, admission.reply_ids)
            self._out.messages(view, stored=False)
            return presenter.fail(self._out, thread, refusal)
        intent = admission.intent(thread, rulings, waited=self._waited)
        if intent is Intent.REPORT:
            return await self._report(thread, admission)
        return await self._run(thread, admission, rulings, intent)

    async def _wait(self, thread: Thread) -> None:
        if not thread.stop_requested and history.has_new_user_message(thread, self._request.messages):
            await self._services.amend(thread, _request_stop)
        await self._services.journal.wait_for_release(thread)
        self._waited = True

    async def _resolve(self, thread: Thread, admission: Admission) -> list[Ruling]:
        tried = [call for call in thread.having(Status.OPEN) if call.id in admission.answers]
        signatures = {
            call.id: await self._agent.signature(call)
            for call in tried
            if resolver.needs_signature(call, admission.answers[call.id], self._user, thread.key.owner)
        }
        return resolver.resolve_run(thread, admission.answers, signatures, self._user, spoke=admission.spoke)

    async def _report(self, thread: Thread, admission: Admission) -> str:
        messages = admission.messages
        if self._waited and not admission.spoke:
            messages = history.onto_stored(thread, self._request.messages)
        paused = bool(thread.having(Status.OPEN))
        if admission.spoke:
            thread = await self._services.amend(thread, lambda draft: _queue(draft, messages))
        elif thread.progress.unseen and self._request.messages and not paused:
            thread = await self._services.amend(thread, _mark_seen)
        self._out.state(self._agent.state if thread.progress.state is None else thread.progress.state)
        self._warn(admission)
        self._out.messages(presenter.client_view(messages, thread.calls, admission.reply_ids))
        self._out.finish(presenter.interrupts(thread), thread.progress.result)
        return "paused" if paused else "replayed"

    async def _run(
        self, thread: Thread, admission: Admission, rulings: Sequence[Ruling], intent: Intent
    ) -> str:
        def change(draft: Thread) -> None:
            if intent is Intent.PROCEED:
                admission.take(draft, self._agent.state)
                decide.decide(draft, rulings)

        run = Run(
            self._services,
            self._agent,
            thread,
            client=(self._out, self._listener),
            reply_ids=admission.reply_ids,
            secrets={ruling.call_id: ruling.secrets for ruling in rulings},
        )
        await run.begin(change)
        self._out.state(run.thread.progress.state)
        self._warn(admission)
        resumed = {ruling.call_id for ruling in rulings}

        def is_news(messages: list[Message]) -> bool:
            return any(message.get("toolCallId") not in resumed for message in self._out.lacking(messages))

        if intent is Intent.RETRY or is_news(run.thread.messages):
            # As before this request's answers, whose results are streamed; external calls get no such event.
            external = {c.id: c for c in run.thread.calls.values() if c.kind is Kind.EXTERNAL and c.finished}
            messages = admission.messages if intent is Intent.PROCEED else thread.messages
            view = presenter.client_view(messages, thread.calls | external, admission.reply_ids)
            if intent is Intent.RETRY or is_news(view):
                self._out.messages(view)
        return await run.drive()

    def _warn(self, admission: Admission) -> None:
        for warning in self._request.warnings:
            self._out.warn(warning)
        for unknown in admission.unknown_ids[:_UNKNOWN_IDS_NAMED]:
            self._out.warn(
                f"This thread has no pause or call with the id {unknown[:80]!r}, so that answers nothing."
            )


def _request_stop(thread: Thread) -> None:
    thread.stop_lease = thread.lease


def _queue(thread: Thread, messages: list[Message]) -> None:
    """Keep a message that arrived during an interrupt, for the model to read after the answer."""
    stored = {message["id"] for message in thread.messages}
    thread.progress.unseen += tuple(
        m["id"] for m in messages if m["role"] == "user" and m["id"] not in stored
    )
    thread.progress.fresh = True
    thread.messages = conversation.with_provider_data(messages, thread.messages)


def _mark_seen(thread: Thread) -> None:
    thread.progress.unseen, thread.progress.outdated_state = (), None
