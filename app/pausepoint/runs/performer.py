"""The functions that one run has started."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pausepoint.agents.agent import BaseAgent
from pausepoint.agents.context import RunContext
from pausepoint.agui.emitter import Emitter
from pausepoint.errors import PausepointError, Unavailable
from pausepoint.pauses import outcomes
from pausepoint.pauses.answers import text_of
from pausepoint.pauses.call import Call, CancelReason, Executor, Finding
from pausepoint.pauses.lifecycle import Event, Status
from pausepoint.pauses.resolver import Secrets
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs.execution import LOST, Ending, Redactor, ToolChannel, invoke
from pausepoint.runs.services import Services
from pausepoint.store.threads import Stale

_LATE_POLL_SECONDS = 0.25
_LATE_RESULT_CHARACTERS = 2000


def context_of(thread: Thread) -> RunContext:
    props = thread.progress.inputs.forwarded_props
    return RunContext(
        user=thread.owner,
        thread_id=thread.key.thread_id,
        state=thread.progress.state,
        forwarded_props={} if props is None else props,
    )


class Performer:
    def __init__(
        self,
        services: Services,
        agent: BaseAgent,
        key: ThreadKey,
        out: Emitter,
        secrets: Mapping[str, Secrets],
    ) -> None:
        self._services = services
        self._agent = agent
        self._key = key
        self._out = out
        self._secrets = dict(secrets)
        # A call stays here until its ending has been committed, so it is never launched twice.
        self._tasks: dict[str, asyncio.Task[Ending]] = {}
        self._launched: dict[str, Call] = {}

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def launch(self, thread: Thread) -> None:
        """`thread` must be committed, and under this run's lease: what is RUNNING there is ours to run."""
        for call in thread.having(Status.RUNNING):
            if call.executor is Executor.SERVER and call.id not in self._tasks:
                self._launched[call.id] = call
                self._tasks[call.id] = self._services.spawn(self._perform(call, context_of(thread)))

    async def endings(self) -> dict[str, Ending]:
        """Wait for at least one function to end."""
        await asyncio.wait(self._tasks.values(), return_when=asyncio.FIRST_COMPLETED)
        return {call_id: _ending(task) for call_id, task in self._tasks.items() if task.done()}

    def forget(self, endings: Mapping[str, Ending]) -> None:
        for call_id in endings:
            del self._tasks[call_id]

    def abandon(self) -> None:
        """The run has lost its thread. Its functions finish, and their results go to the log alone."""
        for call_id, task in self._tasks.items():
            self._services.spawn(self._report_late(call_id, task))
        self._tasks.clear()

    async def _perform(self, call: Call, ctx: RunContext) -> Ending:
        try:
            tool = await self._agent.find_tool(call)
        except PausepointError as error:
            return Ending(Event.FAIL, outcomes.failed(f"It did not run: {error}"))
        if tool is None:
            return Ending(Event.FAIL, outcomes.cancelled(CancelReason.TOOL_CHANGED))
        secrets = self._secrets.pop(call.id, {})
        redact = Redactor(secrets, ctx.state)
        channel = ToolChannel(self._out, redact)
        own = ctx.isolated(call.id, channel) if call.tool.takes_context else ctx
        work = invoke(tool, call, own, secrets, redact, self._services.settings.max_tool_result_bytes)
        try:
            if tool.options.timeout is None:
                return await work
            # The function is not cancelled: cut off midway, it could leave its action half done.
            task = self._services.spawn(work)
            await asyncio.wait([task], timeout=tool.options.timeout)
            if task.done():
                return _ending(task)
            self._services.spawn(self._report_late(call.id, task))
            return LOST
        finally:
            # After the events that the function has already posted.
            asyncio.get_running_loop().call_soon(channel.close)

    async def _report_late(self, call_id: str, task: asyncio.Task[Ending]) -> None:
        await asyncio.wait([task])
        ending = _ending(task)
        while ending.event is not Event.LOSE:
            with suppress(Stale, Unavailable):
                thread = await self._services.journal.load(self._key)
                call = thread.calls.get(call_id)
                if call is None:
                    thread.calls[call_id] = call = replace(self._launched[call_id], status=Status.UNKNOWN)
                    _add_late_result(thread, call, ending)
                    await self._services.journal.record_alone(thread)
                    return
                if call.finished and not _awaits_late_result(call):
                    return
                if call.finished:
                    await self._services.amend(thread, partial(_add_late_result, call=call, ending=ending))
                    return
            await asyncio.sleep(_LATE_POLL_SECONDS)


def _ending(task: asyncio.Task[Ending]) -> Ending:
    return LOST if task.cancelled() or task.exception() else task.result()


def _awaits_late_result(call: Call) -> bool:
    given_up = call.status is Status.UNKNOWN or bool(call.findings)
    return given_up and all(finding.by for finding in call.findings)


def _add_late_result(thread: Thread, call: Call, ending: Ending) -> None:
    detail = text_of(ending.result)[:_LATE_RESULT_CHARACTERS]
    finding = Finding(
        outcome="succeeded" if ending.event is Event.SUCCEED else "failed", at=thread.now, detail=detail
    )
    thread.apply(call.id, Event.REPORT_LATE, findings=(*call.findings, finding))
