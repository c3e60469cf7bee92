"""What the clients return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from pausepoint.errors import PausepointError
from pausepoint.jsonvalue import Json, JsonObject


@dataclass(frozen=True, slots=True)
class Pause:
    """Its methods only make an `Answer`. A client's `resume` or `answer` sends it."""

    id: str
    agent: str
    thread_id: str
    tool_call_id: str
    # None for a call that needed nobody, and is listed because its outcome is unknown.
    kind: str | None
    tool: str
    arguments: JsonObject
    status: str
    message: str | None
    response_schema: JsonObject | None
    # All that the server said of it.
    data: JsonObject = field(repr=False)

    @classmethod
    def from_json(cls, data: JsonObject) -> Self:
        return cls(
            id=data["id"],
            agent=data["agent"],
            thread_id=data["threadId"],
            tool_call_id=data["toolCallId"],
            kind=data.get("kind"),
            tool=data["tool"],
            arguments=data["arguments"],
            status=data["status"],
            message=data.get("message"),
            response_schema=data.get("responseSchema"),
            data=data,
        )

    def approve(self, note: str | None = None, *, edited_args: JsonObject | None = None) -> "Answer":
        return self.resolve({"approved": True} | _given(note=note, editedArgs=edited_args))

    def reject(self, note: str | None = None) -> "Answer":
        return self.resolve({"approved": False} | _given(note=note))

    def fill(self, /, **values: Json) -> "Answer":
        return self.resolve(values)

    def choose(self, selections: Mapping[str, str | Sequence[str]]) -> "Answer":
        labels = {
            question: [chosen] if isinstance(chosen, str) else list(chosen)
            for question, chosen in selections.items()
        }
        return self.resolve({"selections": labels})

    def reply(self, text: str = "", *, decision: str | None = None, note: str | None = None) -> "Answer":
        return self.resolve({"reply": text} | _given(decision=decision, note=note))

    def resolve(self, payload: Json) -> "Answer":
        """Any payload; for an external call, its result."""
        return Answer(self, payload)

    def fail(self, error: str) -> "Answer":
        """An external call's failure."""
        return Answer(self, cancelled=True, error=error)

    def cancel(self) -> "Answer":
        return Answer(self, cancelled=True)


@dataclass(frozen=True, slots=True)
class Answer:
    pause: Pause
    payload: Json = field(default=None, repr=False)
    cancelled: bool = False
    error: str | None = None

    def entry(self) -> JsonObject:
        return {"status": "cancelled"} if self.cancelled else {"status": "resolved", "payload": self.payload}


@dataclass(slots=True)
class Run:
    thread_id: str
    events: list[JsonObject] = field(default_factory=list, repr=False)
    # What the thread waits for now.
    pauses: list[Pause] = field(default_factory=list)
    messages: list[JsonObject] = field(default_factory=list, repr=False)
    state: Json = None

    @property
    def text(self) -> str:
        """What the agent itself said in this run."""
        said: dict[str, str] = {}
        for event in self._of("TEXT_MESSAGE_CONTENT"):
            if "subagentRunId" not in event:
                said[event["messageId"]] = said.get(event["messageId"], "") + event["delta"]
        return "\n\n".join(said.values())

    @property
    def tool_results(self) -> list[Json]:
        return [event["content"] for event in self._of("TOOL_CALL_RESULT")]

    @property
    def result(self) -> Json:
        """The value of an agent with an `output_type`."""
        return next((event.get("result") for event in self._of("RUN_FINISHED")), None)

    @property
    def cancelled(self) -> bool:
        return any(event.get("outcome") == {"type": "cancelled"} for event in self._of("RUN_FINISHED"))

    def _of(self, event_type: str) -> list[JsonObject]:
        return [event for event in self.events if event["type"] == event_type]


class ClientError(PausepointError):
    """An HTTP error, a `RUN_ERROR` (with its `run`), or the code `unreachable` or `disconnected`."""

    def __init__(self, code: str, message: str, *, status: int = 0, run: Run | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.run = run


def _given(**fields: Json) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
