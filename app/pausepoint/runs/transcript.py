"""One engine step's deltas: streamed as they come, and gathered for the commit that ends the step."""

from dataclasses import dataclass, field, replace

from pausepoint.agui.emitter import Emitter
from pausepoint.engines import protocol as deltas
from pausepoint.engines.protocol import Calls, Delta, Done
from pausepoint.jsonvalue import JsonObject
from pausepoint.models.protocol import Notice, Usage
from pausepoint.pauses import conversation
from pausepoint.pauses.call import Call
from pausepoint.pauses.thread import PROVIDER_DATA, Message, Thread
from pausepoint.runs.execution import NewState


@dataclass(slots=True)
class _Said:
    role: str
    delegation: str | None
    pieces: list[str] = field(default_factory=list)
    # Names by call id.
    calls: dict[str, str] = field(default_factory=dict)
    extra: JsonObject = field(default_factory=dict)


class Transcript:
    def __init__(self, out: Emitter) -> None:
        self._out = out
        self._said: dict[str, _Said] = {}
        self._arguments: dict[str, list[str]] = {}
        self._delegation: str | None = None
        self._state: NewState | None = None
        self._report: list[JsonObject] = []
        self.finished: list[Call] = []

    def take(self, delta: Delta) -> None:
        out = self._out
        match delta:
            case deltas.Text(message_id, text) if text:
                self._message(message_id, "assistant").pieces.append(text)
                out.text(message_id, text)
            case deltas.Reasoning(message_id, text) if text:
                self._message(message_id, "reasoning").pieces.append(text)
                out.reasoning(message_id, text)
            case deltas.CallStart(call_id, name, message_id):
                self._message(message_id, "assistant").calls[call_id] = name
                self._arguments[call_id] = []
                out.start_call(call_id, name, message_id)
            case deltas.CallArguments(call_id, text):
                self._arguments[call_id].append(text)
                out.call_arguments(call_id, text)
            case deltas.ProviderData(message_id, data):
                self._message(message_id, "assistant").extra[PROVIDER_DATA] = data
            case deltas.CutShort(message_id, reason):
                self._message(message_id, "assistant").extra["metadata"] = {
                    "pausepoint": {"cutShort": reason}
                }
            case deltas.ResponseEnd():
                out.end_response()
            case deltas.Finished(call):
                self.finished.append(replace(call, shown=True))
                if out.holds_call(call.id):
                    out.result(conversation.result_message(call))
            case deltas.State(state):
                self._state = NewState(state)
                out.change_state(state)
            case deltas.Custom(name, value):
                out.custom(name, value)
            case deltas.ContextReport(providers):
                self._report += providers
            case deltas.Enter(delegations, names):
                self._delegation = delegations[-1]
                out.enter(delegations, names)
            case deltas.Leave(delegation, result, error):
                out.leave(delegation, result=result, error=error)
            case Usage(tokens):
                out.count(tokens)
            case Notice(message):
                out.warn(message)

    def write(self, thread: Thread, end: Calls | Done | None, *, attended: bool) -> None:
        """`end` is None for a step that was cut short, whose half-streamed calls are then left out."""
        progress = thread.progress
        calls = end.calls if isinstance(end, Calls) else ()
        for call in calls:
            self._message(call.message_id, "assistant")
        kept = self._arguments.keys() if end else {call.id for call in self.finished}
        messages = [self._as_message(message_id, said, set(kept)) for message_id, said in self._said.items()]
        thread.messages += [
            message for message in messages if end or "content" in message or "toolCalls" in message
        ]
        if not attended:
            progress.unseen += tuple(self._said)
        for call in self.finished:
            thread.add(call)
        for call in calls:
            thread.add(
                replace(
                    call,
                    pause=replace(call.pause, style=progress.inputs.style_for(call.name, call.pause.kind)),
                )
                if call.pause
                else call
            )
        if self._state:
            progress.state = self._state.value
        if end:
            progress.checkpoint, progress.fresh, progress.halted = end.checkpoint, False, False
            progress.pending = tuple(call.id for call in calls)
        if isinstance(end, Done):
            progress.due, progress.result = False, end.result
        self.write_report(thread)

    def write_report(self, thread: Thread) -> None:
        if self._report:
            # A team's agents report one by one.
            earlier = (thread.progress.context_report or {}).get("providers", []) if self._delegation else []
            thread.progress.context_report = {
                "providers": [*{p["name"]: p for p in earlier + self._report}.values()]
            }

    def _message(self, message_id: str, role: str) -> _Said:
        if message_id not in self._said:
            self._said[message_id] = _Said(role, self._delegation)
        return self._said[message_id]

    def _as_message(self, message_id: str, said: _Said, kept_calls: set[str]) -> Message:
        message: Message = {"id": message_id, "role": said.role, **said.extra}
        if said.pieces:
            message["content"] = "".join(said.pieces)
        if calls := [call_id for call_id in said.calls if call_id in kept_calls]:
            message["toolCalls"] = [
                conversation.wire_call(c, said.calls[c], "".join(self._arguments[c])) for c in calls
            ]
        if said.delegation:
            message["subagentRunId"] = said.delegation
        return message
