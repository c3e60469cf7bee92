"""One run of the remote's, as an engine's deltas.

Any call may turn out to be a pause, so none is shown until it has a result or is stored as a pause.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pausepoint.core.call import Call
from pausepoint.core.lifecycle import Event, Status
from pausepoint.engines import protocol as out
from pausepoint.engines.protocol import Delta, Step
from pausepoint.engines.remote import proposals, questions, reading
from pausepoint.engines.remote.errors import Malformed
from pausepoint.engines.remote.reading import field, maybe
from pausepoint.engines.remote.speech import Speech
from pausepoint.engines.remote.state import Progress, SharedState
from pausepoint.engines.remote.stored import Checkpoint, Draft, Origin, Shape
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.wire.history import Message

# A call's arguments are shown in one event, which must fit in a client's frame even if every character is escaped.
_LONGEST_ARGUMENTS = 1_500_000


class Relay:
    """Turns the remote's events into deltas, and holds back the calls that may become pauses."""

    def __init__(
        self, step: Step, checkpoint: Checkpoint, sent: JsonObject, answered: Iterable[Call]
    ) -> None:
        self._step = step
        self._checkpoint = checkpoint
        self._sent_ids = {message["id"] for message in sent["messages"]}
        self.state = SharedState(sent["state"], step.ctx.state)
        self.speech = Speech(self._sent_ids | {message["id"] for message in step.messages}, checkpoint)
        self.drafts = {draft.id: draft for draft in checkpoint.held}
        # Calls on record whose results this run may bring. Servers tend to stream them again first.
        self.awaited = [*(step.calls[call_id] for call_id in checkpoint.awaited), *answered]
        self.custom_interrupts: list[JsonObject] = []
        # Whether the remote has called a tool that is not on record.
        self.called = False
        # The remote is agno, which can read any ToolMessage as an approval.
        self.is_agno = False
        self._progress = Progress()
        self._last_call = ""
        self._result_ids: set[str] = set()

    def take(self, event: JsonObject) -> Iterator[Delta]:
        """An event of an unknown type is skipped, as the protocol asks."""
        match kind := event["type"]:
            case "TOOL_CALL_START":
                self._start(event)
            case "TOOL_CALL_ARGS":
                self._extend(field(event, "toolCallId", str), field(event, "delta", str))
            case "TOOL_CALL_CHUNK":
                call_id = maybe(event, "toolCallId", str) or self._last_call
                if call_id != self._last_call or call_id not in self.drafts:
                    self._start(event)
                self._extend(call_id, maybe(event, "delta", str) or "")
            case "TOOL_CALL_RESULT":
                fields = {key: event.get(key) for key in ("toolCallId", "content")}
                # It is no field of this event, so it counts only in the form that a ToolMessage gives it.
                fields["error"] = event["error"] if isinstance(event.get("error"), str) else None
                result_id = maybe(event, "messageId", str) or new_id("msg")
                yield from self._result(*reading.messages([{"id": result_id, "role": "tool", **fields}]))
            case "MESSAGES_SNAPSHOT":
                yield from self._catch_up(field(event, "messages", list))
            case "STATE_SNAPSHOT":
                yield self.state.replace(event.get("snapshot"))
            case "STATE_DELTA":
                yield self.state.patch(field(event, "delta", list))
            case "CUSTOM":
                yield from self._custom(event)
            case "STEP_STARTED" | "STEP_FINISHED" | "ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA":
                yield from self._progress.take(event)
            case "REASONING_ENCRYPTED_VALUE":
                self._checkpoint.sealed[field(event, "entityId", str)] = field(event, "encryptedValue", str)
            case "RAW":
                self.is_agno |= event.get("source") == "agno"
            case _ if kind.startswith(("TEXT_MESSAGE", "REASONING_MESSAGE", "THINKING_TEXT_MESSAGE")):
                yield from self.speech.take(event)

    def show(self, draft: Draft, origin: Origin, status: Status, result: Json) -> Iterator[Delta]:
        """Stream a call that has ended upstream with nobody asked."""
        origin = replace(origin, call_id=draft.id, message_id=draft.message_id)
        text = draft.arguments.strip() or "{}"
        call = proposals.finished(
            draft.name, text, self.speech.holder(draft.message_id), origin, status, result
        )
        yield out.CallStart(call.id, call.name, call.message_id)
        yield out.CallArguments(call.id, text)
        yield out.Finished(call)
        self.speech.end_response()

    def _start(self, event: JsonObject) -> None:
        call_id, name = field(event, "toolCallId", str), field(event, "toolCallName", str)
        self._last_call = call_id
        if earlier := self.drafts.get(call_id):
            self.drafts[call_id] = Draft(call_id, name, earlier.message_id)
            return
        self.drafts[call_id] = Draft(call_id, name, self.speech.parent(maybe(event, "parentMessageId", str)))
        self.called |= self._on_record(call_id) is None

    def _extend(self, call_id: str, delta: str) -> None:
        if (draft := self.drafts.get(call_id)) is None:
            raise Malformed("arguments came for a call that had not started")
        draft.arguments += delta
        if len(draft.arguments) > _LONGEST_ARGUMENTS:
            raise Malformed(f"a call's arguments are longer than {_LONGEST_ARGUMENTS:,} characters")

    def _on_record(self, call_id: str) -> Call | None:
        draft = self.drafts.get(call_id)
        for call in reversed(self.awaited):
            origin = Origin.of(call)
            if origin.call_id == call_id and (draft is None or draft.name == (origin.name or call.name)):
                return call
            if (
                origin.call_id is None
                and draft
                and questions.same_call(draft, call.name, call.final_arguments)
            ):
                return call
        return None

    def _result(self, message: Message) -> Iterator[Delta]:
        self._result_ids.add(message["id"])
        call = self._on_record(message["toolCallId"])
        draft = self.drafts.pop(message["toolCallId"], None)
        # AG-UI can mark a result as an error, but not as a success: agno sends an exception's text as content.
        content, failed = message["content"], "error" in message
        if call is not None:
            self.awaited.remove(call)
            self._checkpoint.ids[call.id] = message["id"]
            if call.status is Status.RUNNING:
                yield out.Outcome(call.id, content, Event.FAIL if failed else Event.RETURN)
                self.speech.end_response()
            elif call.status in (Status.RETURNED, Status.SUCCEEDED):
                self._checkpoint.late[call.id] = content
                yield out.Custom("pausepoint.late_result", {"toolCallId": call.id, "content": content})
        elif draft is not None:
            status = Status.FAILED if failed else Status.RETURNED
            yield from self.show(draft, Origin(shape=Shape.NONE, result_id=message["id"]), status, content)

    def _catch_up(self, snapshot: list[Json]) -> Iterator[Delta]:
        """A snapshot replaces nothing here. It supplies what the remote did in this turn without streaming it."""
        turn = max((n for n, raw in enumerate(snapshot, 1) if maybe(raw, "role", str) == "user"), default=0)
        messages = reading.messages(snapshot[turn:])
        # What comes before a response that is known was either streamed, or dropped by a regeneration.
        known = [m["role"] == "assistant" and self.speech.recognises(m) for m in messages]
        for position, message in enumerate(messages):
            if message["role"] == "tool" and message["id"] not in self._result_ids | self._sent_ids:
                yield from self._result(message)
            elif message["role"] == "assistant" and not any(known[position:]):
                yield from self._adopt(message)

    def _adopt(self, message: Message) -> Iterator[Delta]:
        yield from self.speech.whole(message["id"], message.get("content", ""))
        for entry in message.get("toolCalls", ()):
            if entry["id"] not in self.drafts and self._on_record(entry["id"]) is None:
                name, arguments = entry["function"]["name"], entry["function"]["arguments"]
                self.drafts[entry["id"]] = Draft(
                    entry["id"], name, self.speech.parent(message["id"]), arguments
                )
                self.called = True

    def _custom(self, event: JsonObject) -> Iterator[Delta]:
        name = field(event, "name", str)
        # Relayed, this would give a page a second card, whose answer would go nowhere.
        if name == "on_interrupt":
            self.custom_interrupts.append(questions.from_custom_event(event))
        elif not name.startswith("pausepoint."):
            yield out.Custom(name, reading.shallow(event.get("value"), "a custom event"))
