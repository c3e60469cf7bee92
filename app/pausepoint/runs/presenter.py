"""Telling a run's client what has been committed."""

from collections.abc import Mapping

from pausepoint.agui.emitter import Emitter
from pausepoint.errors import PausepointError, Unavailable
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses import conversation, views
from pausepoint.pauses.call import Call, Executor, Kind, Style
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Message, Thread


def interrupts(thread: Thread) -> list[JsonObject]:
    return [
        views.interrupt(call)
        for call in thread.having(Status.OPEN)
        if call.shown and call.style is Style.INTERRUPT
    ]


def client_view(
    messages: list[Message], calls: Mapping[str, Call], reply_ids: Mapping[str, str]
) -> list[Message]:
    return conversation.for_client(conversation.reconcile(messages, calls, reply_ids), calls)


def fail(out: Emitter, thread: Thread, error: PausepointError) -> str:
    """End the stream with an error, and return its code."""
    code = "internal" if isinstance(error, Unavailable) else error.code
    out.fail(code, str(error), interrupts(thread))
    return code


class Presenter:
    """Follows the calls that were unfinished when the run began, and those that it adds."""

    def __init__(self, out: Emitter, thread: Thread, reply_ids: Mapping[str, str]) -> None:
        self._out = out
        self._reply_ids = reply_ids
        self._told = {call.id for call in thread.calls.values() if call.finished}
        self._owes_snapshot = False

    def skip(self, calls: list[Call]) -> None:
        self._told.update(call.id for call in calls)

    def update(self, thread: Thread) -> None:
        news = [call for call in thread.calls.values() if call.id not in self._told and call.visible]
        sequels = conversation.sequel_ids(thread.calls) if news else {}
        for call in sorted(news, key=lambda call: not call.finished):
            self._stream(call, sequels.get(call.id, call.message_id))
            if call.finished:
                self._told.add(call.id)
                self._report(call)
        self._out.end_response()
        if self._owes_snapshot and not any(
            call.executor is Executor.SERVER for call in thread.having(Status.RUNNING)
        ):
            self._owes_snapshot = False
            self._out.messages(conversation.for_client(thread.messages, thread.calls))

    def _stream(self, call: Call, message_id: str) -> None:
        out = self._out
        if not out.holds_call(call.id):
            out.enter(call.delegations, call.member_path)
            out.start_call(call.id, call.name, message_id)
            out.call_arguments(call.id, conversation.arguments_text(call))
            out.end_response()

    def _report(self, call: Call) -> None:
        if call.kind is Kind.EXTERNAL:
            return
        self._out.enter(call.delegations, call.member_path)
        # Under the server's id: older clients would keep two messages under the client's, and a snapshot
        # could not remove just one.
        self._out.result(conversation.result_message(call))
        self._owes_snapshot |= call.edited is not None or call.id in self._reply_ids
