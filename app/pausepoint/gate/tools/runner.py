"""The functions that one run has started."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from pausepoint import jsonvalue
from pausepoint.agents.agent import BaseAgent
from pausepoint.agents.context import RunContext
from pausepoint.conversation.thread import CallEnd, Progress, Thread, ThreadKey
from pausepoint.core.answers import Secrets, text_of
from pausepoint.core.call import Call, Executor, Finding
from pausepoint.core.lifecycle import Event, Status
from pausepoint.engines.protocol import Delta
from pausepoint.errors import PausepointError, Unavailable
from pausepoint.gate.services import Services
from pausepoint.gate.tools.channel import ToolChannel
from pausepoint.gate.tools.invocation import LOST, Redactor, invoke, not_started
from pausepoint.gate.tools.room import Room
from pausepoint.store.threads import Stale

_LATE_POLL_SECONDS = 0.25
_LATE_RESULT_CHARACTERS = 2000


class ToolRunner:
    """Runs each call that its run has committed as RUNNING, once, and keeps its end until that is committed."""

    def __init__(
        self,
        services: Services,
        agent: BaseAgent,
        key: ThreadKey,
        publish: Callable[[Delta], None],
        secrets: Mapping[str, Secrets],
    ) -> None:
        self.room = Room(services.functions, services.limits.memory.allowance(key.owner), key.owner)
        self._services = services
        self._agent = agent
        self._key = key
        self._publish = publish
        self._secrets = dict(secrets)
        self._running: dict[str, tuple[Call, asyncio.Task[CallEnd]]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def launch(self, thread: Thread) -> None:
        """`thread` must be committed, and under this run's lease: what is RUNNING there is ours to run."""
        for call in thread.having(Status.RUNNING):
            if call.executor is Executor.SERVER and call.id not in self._running:
                ctx = self._services.context(thread, call.member_path)
                work = self._run(call, ctx, self.room.occupy(call.id))
                self._running[call.id] = call, self._services.tasks.spawn(work)

    @property
    def tasks(self) -> list[asyncio.Task[CallEnd]]:
        return [task for _, task in self._running.values()]

    def ends(self) -> dict[str, CallEnd]:
        """By call id, how the functions that have ended did so."""
        return {call.id: _end_of(task) for call, task in self._running.values() if task.done()}

    def forget(self, ends: Mapping[str, CallEnd]) -> None:
        for call_id in ends:
            del self._running[call_id]

    def abandon(self) -> None:
        """The run has lost its thread. Its functions finish, and their results go to the log alone."""
        for call, task in self._running.values():
            self._services.tasks.spawn(self._report_late(call, task))
        self._running.clear()

    async def _run(self, call: Call, ctx: RunContext, free_thread: Callable[[], None]) -> CallEnd:
        services = self._services
        secrets = self._secrets.pop(call.id, {})
        redact = Redactor(secrets, ctx.state)
        channel = ToolChannel(self._publish, redact)
        if call.tool.takes_context:
            ctx = ctx.for_call(call, channel)
            ctx.approved_by, ctx.basis = call.approved_by, jsonvalue.copy(call.basis)
        try:
            tool = await self._agent.find_tool(call)
            cause = "The tool has been changed or removed."
        except PausepointError as unreachable:
            tool, cause = None, str(unreachable)
        if tool is None:
            free_thread()
            return not_started(cause)

        async def work() -> CallEnd:
            try:
                end = await invoke(tool, call, ctx, secrets, redact, services.settings.max_tool_result_bytes)
            finally:
                free_thread()
            self.room.allowance.add(len(end.result if isinstance(end.result, str) else repr(end.result)))
            return end

        try:
            if tool.options.timeout is None:
                return await work()
            # The function is not cancelled: cut off midway, it could leave its action half done.
            task = services.tasks.spawn(work())
            await asyncio.wait([task], timeout=tool.options.timeout)
            if task.done():
                return _end_of(task)
            services.functions.count_overdue(self._key.owner, task, call.id)
            services.tasks.spawn(self._report_late(call, task))
            return LOST
        finally:
            channel.close()

    async def _report_late(self, launched: Call, task: asyncio.Task[CallEnd]) -> None:
        """Add a function's result to the record of a call that has been given up as unknown."""
        await asyncio.wait([task])
        end, repository = _end_of(task), self._services.repository
        while end.event is not Event.LOSE:
            with suppress(Stale, Unavailable):
                thread = await repository.load(self._key)
                if launched.id not in thread.calls:
                    # It was settled, and its thread deleted. Only the record is left to add to.
                    gone = {launched.id: replace(launched, status=Status.FAILED, findings=())}
                    progress = Progress(deleted=True)
                    thread = Thread(key=self._key, now=thread.now, progress=progress, calls=gone)
                elif (call := thread.calls[launched.id]).finished and not _awaits_late_result(call):
                    return
                if thread.calls[launched.id].finished:
                    draft = repository.draft(thread)
                    detail = text_of(end.result)[:_LATE_RESULT_CHARACTERS]
                    draft.add_finding(
                        launched.id,
                        Finding(
                            outcome="succeeded" if end.event is Event.SUCCEED else "failed",
                            at=draft.now,
                            detail=detail,
                        ),
                    )
                    await repository.commit(thread, draft)
                    return
            await asyncio.sleep(_LATE_POLL_SECONDS)


def _end_of(task: asyncio.Task[CallEnd]) -> CallEnd:
    return LOST if task.cancelled() or task.exception() else task.result()


def _awaits_late_result(call: Call) -> bool:
    given_up = call.status is Status.UNKNOWN or bool(call.findings)
    return given_up and all(finding.by for finding in call.findings)
