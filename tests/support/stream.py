"""A run's events, checked for all that real clients insist on and for what they let pass in silence."""

import json

from ag_ui.core import Event
from pydantic import TypeAdapter

_EVENT = TypeAdapter(Event)
# Event types that open, continue and close something, with the key that names it.
_SPANS = [
    ("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "messageId"),
    ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END", "toolCallId"),
    ("REASONING_START", None, "REASONING_END", "messageId"),
    ("REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END", "messageId"),
    ("STEP_STARTED", None, "STEP_FINISHED", "stepName"),
]


class Stream:
    def __init__(self, body, request):
        self.body = body
        assert body.endswith(b"\n\n") and b"\r" not in body
        frames = [frame for frame in body.split(b"\n\n")[:-1] if not frame.startswith(b":")]
        assert all(frame.startswith(b"data: ") and b"\n" not in frame for frame in frames)
        self.events = [json.loads(frame[6:]) for frame in frames]
        self.types = [event["type"] for event in self.events]
        self._check_shapes("protocolVersion" in request)
        self._check_order(request)

    def of(self, event_type):
        return [event for event in self.events if event["type"] == event_type]

    @property
    def text(self):
        return "".join(event["delta"] for event in self.of("TEXT_MESSAGE_CONTENT"))

    @property
    def outcome(self):
        return next((event.get("outcome") for event in self.of("RUN_FINISHED")), None) or {}

    @property
    def interrupts(self):
        return self.outcome.get("interrupts", [])

    @property
    def error(self):
        return next((event["code"] for event in self.of("RUN_ERROR")), None)

    @property
    def error_message(self):
        return self.events[-1]["message"]

    @property
    def calls(self):
        """The names of the calls streamed, by id."""
        return {event["toolCallId"]: event["toolCallName"] for event in self.of("TOOL_CALL_START")}

    @property
    def results(self):
        return [event["content"] for event in self.of("TOOL_CALL_RESULT")]

    @property
    def warnings(self):
        return [
            event["value"]["message"] for event in self.of("CUSTOM") if event["name"] == "pausepoint.warning"
        ]

    def _check_shapes(self, modern):
        for event in self.events:
            parsed = _EVENT.validate_python(event)
            assert parsed.model_dump(mode="json", by_alias=True) == event, "not as the SDK would encode it"
            assert not parsed.model_extra
            if not modern:
                assert not event["type"].startswith("SUBAGENT") and "subagentRunId" not in event
                assert event["type"] != "TOOL_CALL_RESULT" or isinstance(event["content"], str)
        assert modern or (
            self.outcome.get("type") != "cancelled" and "pendingToolCallIds" not in self.outcome
        )

    def _check_order(self, request):
        assert self.types[0] == "RUN_STARTED" and self.events[0]["protocolVersion"]
        ending = [kind for kind in self.types[1:] if kind.startswith("RUN_")]
        failure = ["RUN_FINISHED", "RUN_ERROR"] if request.get("resume") else ["RUN_ERROR"]
        assert ending in (["RUN_FINISHED"], failure) and self.types[-len(ending) :] == ending, self.types
        if "STATE_DELTA" in self.types:
            assert "STATE_SNAPSHOT" in self.types[: self.types.index("STATE_DELTA")]
        for start, middle, end, key in _SPANS:
            opened = set()
            for event in self.events:
                if event["type"] == start:
                    assert event[key] not in opened
                    opened.add(event[key])
                elif event["type"] == middle:
                    assert event[key] in opened and event["delta"]
                elif event["type"] == end:
                    opened.remove(event[key])
            assert not opened, f"{start} was left open"
        members = set()
        for event in self.events:
            if event["type"] == "SUBAGENT_STARTED":
                members.add(event["subagentRunId"])
            assert "subagentRunId" not in event or event["subagentRunId"] in members
            if event["type"] in ("SUBAGENT_FINISHED", "SUBAGENT_ERROR"):
                members.remove(event["subagentRunId"])
        assert not members
        held = {call["id"] for message in request["messages"] for call in message.get("toolCalls") or ()}
        streamed = [event["toolCallId"] for event in self.of("TOOL_CALL_START")]
        assert len(set(streamed)) == len(streamed) and held.isdisjoint(streamed), "a call was streamed twice"
        if self.outcome.get("type") == "success" and "protocolVersion" in request:
            answered = {event["toolCallId"] for event in self.of("TOOL_CALL_RESULT")}
            assert self.outcome.get("pendingToolCallIds", []) == [
                call for call in streamed if call not in answered
            ]
