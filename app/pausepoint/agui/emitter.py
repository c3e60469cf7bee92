"""Writing one run's events. The emitter tracks what is open, so it cannot produce a bad sequence."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from pydantic_core import to_json

from pausepoint import jsonvalue
from pausepoint.agui import media, patches
from pausepoint.agui.request import RunRequest
from pausepoint.core.views import present
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.wire import history
from pausepoint.wire.history import Message
from pausepoint.wire.messages import for_older_client, loses_media

PROTOCOL_VERSION = "1.0"
# Clients give up on a frame of 10 MB.
MAX_FRAME_BYTES = 9_500_000
# JSON takes at most six bytes for a character, so this much text always fits in a frame.
_MOST_CHARACTERS = MAX_FRAME_BYTES // 8


class Sink(Protocol):
    """Where an emitter's frames go."""

    def write(self, frame: bytes) -> None: ...

    def close(self) -> None: ...


def frame(event: JsonObject) -> bytes:
    return b"data: " + jsonvalue.encode(event) + b"\n\n"


class Emitter:
    """Turns what happens in a run into the frames that one client accepts, none of them over its size limit."""

    def __init__(
        self, request: RunRequest, sink: Sink, earlier: "Emitter | None" = None, added: Sequence[Message] = ()
    ) -> None:
        """`earlier` wrote the run before this one in the same stream, and `added` are the messages since then."""
        self.failed = False
        self._request = request
        self._sink = sink
        self._ended = False
        # What the client holds, as far as the request and this stream tell.
        self._held_messages: dict[str, None] = (
            earlier._held_messages
            if earlier
            else dict.fromkeys(message["id"] for message in request.messages)
        )
        self._held_calls = history.call_ids(request.messages)
        self._held_state: Json = earlier._held_state if earlier else None
        self._state_sent = False
        self._state_patched = False
        # By id, each with the function that writes one more delta of it.
        self._texts: dict[str, Callable[[str], None]] = {}
        self._reasonings: dict[str, Callable[[str], None]] = {}
        self._calls: dict[str, Callable[[str], None]] = {}
        self._unanswered: dict[str, None] = {}
        # Team members at work, outermost first, as (delegate call's id, name).
        self._members: list[tuple[str, str]] = []
        # Clients allow one open step of a name, and two calls of one tool may each open it.
        self._steps: Counter[str] = Counter()
        self._usage: list[JsonObject] = []
        self._warned: set[str] = set()
        self._run_event(
            "RUN_STARTED",
            protocolVersion=PROTOCOL_VERSION,
            parentRunId=request.parent_run_id,
            input=self._input(added) if added else None,
        )

    def holds_call(self, call_id: str) -> bool:
        return call_id in self._held_calls

    def lacking(self, messages: Sequence[Message]) -> list[Message]:
        return [message for message in messages if message["id"] not in self._held_messages]

    def text(self, message_id: str, delta: str) -> None:
        if not delta:
            return
        if message_id not in self._texts:
            self._end_reasoning()
            self._held_messages[message_id] = None
            self._event("TEXT_MESSAGE_START", messageId=message_id, role="assistant")
            self._texts[message_id] = self._delta_writer("TEXT_MESSAGE_CONTENT", messageId=message_id)
        self._texts[message_id](delta)

    def reasoning(self, message_id: str, delta: str) -> None:
        if not delta:
            return
        if message_id not in self._reasonings:
            self._held_messages[message_id] = None
            self._event("REASONING_START", messageId=message_id)
            self._event("REASONING_MESSAGE_START", messageId=message_id, role="reasoning")
            self._reasonings[message_id] = self._delta_writer(
                "REASONING_MESSAGE_CONTENT", messageId=message_id
            )
        self._reasonings[message_id](delta)

    def start_call(self, call_id: str, name: str, message_id: str) -> None:
        """Does nothing for a call that the client holds: streaming one twice corrupts its arguments."""
        if call_id in self._held_calls:
            return
        self._end_reasoning()
        self._held_calls.add(call_id)
        self._held_messages[message_id] = None
        self._unanswered[call_id] = None
        self._event("TOOL_CALL_START", toolCallId=call_id, toolCallName=name, parentMessageId=message_id)
        self._calls[call_id] = self._delta_writer("TOOL_CALL_ARGS", toolCallId=call_id)

    def call_arguments(self, call_id: str, delta: str) -> None:
        if delta and call_id in self._calls:
            self._calls[call_id](delta)

    def cut_short(self, message_id: str, reason: str) -> None:
        if message_id in self._texts and self._request.modern:
            del self._texts[message_id]
            self._event(
                "TEXT_MESSAGE_END", messageId=message_id, metadata={"pausepoint": {"cutShort": reason}}
            )
        self.custom("pausepoint.cut_short", {"messageId": message_id, "reason": reason})

    def end_response(self) -> None:
        """Close the messages and calls that are open."""
        self._end_reasoning()
        for message_id in self._texts:
            self._event("TEXT_MESSAGE_END", messageId=message_id)
        for call_id in self._calls:
            self._event("TOOL_CALL_END", toolCallId=call_id)
        self._texts.clear()
        self._calls.clear()

    def result(self, message: Message) -> None:
        self.end_response()
        self._held_messages[message["id"]] = None
        self._unanswered.pop(message["toolCallId"], None)
        fields = {"messageId": message["id"], "toolCallId": message["toolCallId"], "role": "tool"}

        def event(content: Json) -> bytes:
            return frame({"type": "TOOL_CALL_RESULT", **self._attribution(), **fields, "content": content})

        whole = self._with_media([message], lambda wire: event(wire[0]["content"]))
        self._write(whole if self._fits(whole, "result") else event(""))

    def messages(
        self, messages: Sequence[Message], *, stored: bool = True, exact_order: bool = False
    ) -> bool:
        """Replace the client's messages. Returns false if they are too large to send.

        `stored` is false for messages that the thread may lack, whose media no link could lead to. `exact_order`
        also puts right the order of those that the client holds, such as results that came as their calls ended.
        """
        self.end_response()
        snapshot = self._with_media(messages, self._snapshot, may_link=stored)
        if not self._fits(snapshot, "conversation"):
            return False
        # Clients keep the messages they know in place and append the rest, so any other order needs a reset.
        wanted = dict.fromkeys(message["id"] for message in messages)
        kept = [message_id for message_id in self._held_messages if message_id in wanted]
        first = list(wanted)[: len(kept)]
        if first != kept and (exact_order or set(first) != set(kept)):
            # Their reasoning outlives any snapshot that has none, so the reset then needs a stand-in.
            reasons = any(message["role"] == "reasoning" for message in messages)
            stand_in = [{"id": "pausepoint_reset", "role": "reasoning", "content": ""}] if reasons else []
            self._write(frame({"type": "MESSAGES_SNAPSHOT", "messages": stand_in}))
        self._write(snapshot)
        self._note_held(messages)
        return True

    def state(self, state: Json) -> None:
        """Announce the state that the run begins with."""
        held, self._held_state = self._held_state, {} if state is None else state
        if self._held_state != {} or held is not None:
            self._snapshot_state()

    def change_state(self, state: Json) -> None:
        patch = patches.between(self._held_state, state)
        if not patch:
            return
        if not self._state_sent:
            self._snapshot_state()
        self._held_state, self._state_patched = state, True
        delta = frame({"type": "STATE_DELTA", "delta": patch})
        if self._state_sent and len(delta) <= MAX_FRAME_BYTES:
            self._write(delta)
        else:
            self._snapshot_state()

    def start_step(self, name: str) -> None:
        self._steps[name] += 1
        if self._steps[name] == 1:
            self._write(frame({"type": "STEP_STARTED", "stepName": name[:_MOST_CHARACTERS]}))

    def finish_step(self, name: str) -> None:
        if self._steps[name] == 1:
            self._write(frame({"type": "STEP_FINISHED", "stepName": name[:_MOST_CHARACTERS]}))
        self._steps[name] -= 1
        if self._steps[name] <= 0:
            del self._steps[name]

    def activity(self, message_id: str, activity_type: str, content: JsonObject) -> None:
        fields = {"messageId": message_id, "activityType": activity_type, "content": content}
        event = frame({"type": "ACTIVITY_SNAPSHOT", **fields})
        if self._fits(event, f"activity {activity_type[:80]}"):
            self._write(event)

    def custom(self, name: str, value: Json) -> None:
        event = frame({"type": "CUSTOM", "name": name, "value": value, **self._attribution()})
        if self._fits(event, f"event {name[:80]}"):
            self._write(event)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.custom("pausepoint.warning", {"message": message[:_MOST_CHARACTERS]})

    def count(self, tokens: JsonObject) -> None:
        """Add one response's usage to its model's."""
        for total in self._usage:
            if all(total.get(key) == tokens.get(key) for key in ("provider", "model")):
                total |= {key: total.get(key, 0) + n for key, n in tokens.items() if isinstance(n, int)}
                return
        self._usage.append(dict(tokens))

    def enter(self, delegations: Sequence[str], names: Sequence[str]) -> None:
        """Attribute what follows to the last of this chain of members, announcing any not yet at work."""
        for depth in range(len(self._members), len(delegations)):
            self.end_response()
            call_id, name = delegations[depth], names[depth]
            if self._request.modern:
                parent = delegations[depth - 1] if depth else None
                started = present(name=name, parentToolCallId=call_id, parentSubagentRunId=parent)
                self._write(frame({"type": "SUBAGENT_STARTED", "subagentRunId": call_id, **started}))
            else:
                self.start_step("/".join(names[: depth + 1]))
            self._members.append((call_id, name))

    def leave(self, delegation: str, *, result: Json = None, error: str | None = None) -> None:
        if self._members and self._members[-1][0] == delegation:
            if error is None:
                self._close_member("SUBAGENT_FINISHED", result=self._if_it_fits(result))
            else:
                self._close_member("SUBAGENT_ERROR", message=error[:_MOST_CHARACTERS])

    def close_all_but(self, delegations: Sequence[str]) -> None:
        """Close every message, call and step, and every member who is not in this chain."""
        self.end_response()
        while self._members and self._members[-1][0] not in delegations:
            self._close_member("SUBAGENT_FINISHED")
        self._finish_steps()

    def finish(
        self, interrupts: Sequence[JsonObject] = (), result: Json = None, last_error: JsonObject | None = None
    ) -> None:
        """`last_error` is that of an earlier run, of which a restore tells."""
        if last_error and last_error["code"] == "run_lost":
            self.warn(last_error["message"])
        self._close_all(interrupts)
        outcome = self._outcome(interrupts)
        result = self._if_it_fits(result, beside=outcome)
        self._run_event(
            "RUN_FINISHED",
            outcome=outcome,
            result=result,
            usage=self._usage or None,
            metadata=last_error and {"pausepoint": {"lastError": last_error}},
        )
        self._end()

    def cancel(self) -> None:
        if not self._request.modern:
            self.fail("cancelled", "The run was stopped.")
            return
        self._close_all(error="The run was stopped.")
        self._run_event("RUN_FINISHED", outcome={"type": "cancelled"}, usage=self._usage or None)
        self._end()

    def fail(self, code: str, message: str, interrupts: Sequence[JsonObject] = ()) -> None:
        self.failed = True
        self._close_all(error=message)
        # Only RUN_FINISHED updates a client's pending interrupts. Without it, the card is lost for good.
        if self._request.resume:
            self._run_event("RUN_FINISHED", outcome=self._outcome(interrupts) if interrupts else None)
        self._event("RUN_ERROR", message=message[:_MOST_CHARACTERS], code=code, usage=self._usage or None)
        self._end()

    def _input(self, added: Sequence[Message]) -> JsonObject:
        """Clients append those messages of a run's input that they do not hold."""
        self._held_messages |= dict.fromkeys(message["id"] for message in added)
        ids = {"threadId": self._request.thread_id, "runId": self._request.run_id}
        return {**ids, "messages": added, "tools": [], "context": []}

    def _snapshot(self, messages: Sequence[Message]) -> bytes:
        return frame({"type": "MESSAGES_SNAPSHOT", "messages": messages})

    def _note_held(self, messages: Sequence[Message]) -> None:
        self._held_messages = dict.fromkeys(message["id"] for message in messages)
        self._held_calls = history.call_ids(messages)

    def _outcome(self, interrupts: Sequence[JsonObject]) -> JsonObject:
        if interrupts:
            wire = interrupts if self._request.modern else [for_older_client(entry) for entry in interrupts]
            if not self._fits(jsonvalue.encode(wire), "detail of the interrupts"):
                wire = [{key: entry[key] for key in ("id", "reason", "toolCallId")} for entry in wire]
            return {"type": "interrupt", "interrupts": wire}
        pending = list(self._unanswered) if self._request.modern else []
        return present(type="success", pendingToolCallIds=pending or None)

    def _close_all(self, interrupts: Sequence[JsonObject] = (), error: str | None = None) -> None:
        self.end_response()
        while self._members:
            delegation = self._members[-1][0]
            if error is None:
                raised = [entry["id"] for entry in interrupts if entry.get("subagentRunId") == delegation]
                self._close_member(
                    "SUBAGENT_FINISHED", outcome=present(type="suspended", interruptIds=raised or None)
                )
            else:
                self.leave(delegation, error=error)
        self._finish_steps()
        if self._state_patched:
            self._snapshot_state()

    def _finish_steps(self) -> None:
        """Older clients know members as steps, which end with the member."""
        names = [name for _, name in self._members]
        members = set() if self._request.modern else {"/".join(names[: n + 1]) for n in range(len(names))}
        for name in reversed([name for name in self._steps if name not in members]):
            self._steps[name] = 1
            self.finish_step(name)

    def _close_member(self, event_type: str, **fields: Json) -> None:
        self.end_response()
        if self._request.modern:
            self._event(event_type, **fields)
        else:
            self.finish_step("/".join(name for _, name in self._members))
        self._members.pop()

    def _end_reasoning(self) -> None:
        for message_id in self._reasonings:
            self._event("REASONING_MESSAGE_END", messageId=message_id)
            self._event("REASONING_END", messageId=message_id)
        self._reasonings.clear()

    def _snapshot_state(self) -> None:
        snapshot = frame({"type": "STATE_SNAPSHOT", "snapshot": self._held_state})
        self._state_sent = self._fits(snapshot, "state")
        if self._state_sent:
            self._write(snapshot)

    def _with_media(
        self, messages: Sequence[Message], event: Callable[[Sequence[Message]], bytes], may_link: bool = True
    ) -> bytes:
        """The event for these messages, with as much of their media inline as the client can take."""
        if not self._request.modern:
            if any(map(loses_media, messages)):
                self.warn("A result's media was left out, since clients before AG-UI 1.0 take only its text.")
            messages = [for_older_client(message) for message in messages]
        whole = event(messages)
        excess = len(whole) - MAX_FRAME_BYTES
        if excess > 0 and may_link and self._request.media_url:
            return event(media.with_links(messages, excess, self._request.media_url))
        return whole

    def _if_it_fits(self, result: Json, beside: Json = None) -> Json:
        return result if result is None or self._fits(jsonvalue.encode([result, beside]), "result") else None

    def _fits(self, event: bytes, what: str) -> bool:
        if len(event) > MAX_FRAME_BYTES:
            self.warn(
                f"The {what} is too large for one event, and was not sent. The thread route has it all."
            )
        return len(event) <= MAX_FRAME_BYTES

    def _delta_writer(self, event_type: str, **fields: str) -> Callable[[str], None]:
        """Tokens are the hot path: all of the event but its delta is encoded once."""
        head = frame({"type": event_type, **self._attribution(), **fields})[:-3] + b',"delta":'

        def write(delta: str) -> None:
            if len(delta) <= _MOST_CHARACTERS:
                self._write(head + to_json(delta) + b"}\n\n")
                return
            for start in range(0, len(delta), _MOST_CHARACTERS):
                self._write(head + to_json(delta[start : start + _MOST_CHARACTERS]) + b"}\n\n")

        return write

    def _attribution(self) -> JsonObject:
        return {"subagentRunId": self._members[-1][0]} if self._members and self._request.modern else {}

    def _run_event(self, event_type: str, **fields: Json) -> None:
        self._event(event_type, threadId=self._request.thread_id, runId=self._request.run_id, **fields)

    def _event(self, event_type: str, **fields: Json) -> None:
        self._write(frame({"type": event_type, **self._attribution(), **present(**fields)}))

    def _write(self, event: bytes) -> None:
        if not self._ended:
            self._sink.write(event)

    def _end(self) -> None:
        self._ended = True
        self._sink.close()
