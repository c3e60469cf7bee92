"""A `RunAgentInput`, read leniently where clients differ and strictly where a decision is at stake."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from pausepoint import jsonvalue
from pausepoint.core.answers import Answer
from pausepoint.engines.protocol import Inputs
from pausepoint.errors import InvalidRequest, TooLarge
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.wire.history import Message, tool_messages
from pausepoint.wire.messages import read_messages
from pausepoint.wire.reading import objects, optional, read_object, required

# Ids go into database keys, URLs and logs.
_ID = re.compile(r"[^\x00-\x1f\x7f]{1,256}")
_MOST_WARNINGS = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRequest:
    """A run request, read and checked."""

    thread_id: str
    run_id: str
    parent_run_id: str | None = None
    # Whether the client takes the shapes that are new in AG-UI 1.0.
    modern: bool = False
    messages: list[Message] = field(default_factory=list)
    inputs: Inputs = field(default_factory=Inputs)
    state: Json = None
    # By interrupt id.
    resume: dict[str, Answer] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The calls whose last ToolMessage had no usable content. It reads as "", but is not the empty reply.
    without_content: frozenset[str] = frozenset()
    # From the name of some stored media to the address at which this client can fetch it.
    media_url: Callable[[str], str] | None = None

    @property
    def restores(self) -> bool:
        return not self.messages and not self.resume


def read_request(body: bytes, *, max_depth: int, max_messages: int) -> RunRequest:
    # Only an answer's numbers must keep their digits. The state and the props reach users' code as plain floats.
    raw = read_object(body, max_depth, exact=False)
    if jsonvalue.has_float(raw.get("resume")):
        raw["resume"] = read_object(body, max_depth)["resume"]
    thread_id, run_id = _read_id(raw, "threadId"), _read_id(raw, "runId")
    raw_messages = required(raw, "messages", list)
    if len(raw_messages) > max_messages:
        raise TooLarge(
            f"The request has more than {max_messages} messages. Send fewer, or only the new one with "
            'forwardedProps.history set to "stored".'
        )
    warnings: list[str] = []
    extras = optional(raw, protocolVersion=str, parentRunId=str)
    inputs = Inputs(_read_tools(raw), _read_context(raw), raw.get("forwardedProps"))
    messages = read_messages(raw_messages, warnings, all_new=inputs.prop("history") == "stored")
    return RunRequest(
        thread_id=thread_id,
        run_id=run_id,
        parent_run_id=check_id(parent, "parentRunId") if (parent := extras.get("parentRunId")) else None,
        modern="protocolVersion" in extras,
        messages=messages,
        inputs=inputs,
        state=raw.get("state"),
        resume=_read_resume(raw),
        warnings=warnings[:_MOST_WARNINGS],
        without_content=_without_content(raw_messages, messages),
    )


def read_answer(raw: JsonObject, path: str = "") -> Answer:
    status = required(raw, "status", str, path)
    if status not in ("resolved", "cancelled"):
        raise InvalidRequest(f'{path}status must be "resolved" or "cancelled".')
    return Answer(raw.get("payload"), cancelled=status == "cancelled")


def check_id(value: str, name: str) -> str:
    if not _ID.fullmatch(value):
        raise InvalidRequest(f"{name} must have 1 to 256 characters, and no control characters.")
    return value


def _read_id(raw: JsonObject, key: str) -> str:
    return check_id(required(raw, key, str), key)


def _without_content(raw_messages: list[Json], messages: list[Message]) -> frozenset[str]:
    empty = {call_id for call_id, reply in tool_messages(messages).items() if not reply["content"]}
    sent = tool_messages(raw_messages) if empty else {}
    return frozenset(call_id for call_id in empty if sent[call_id].get("content") != "")


def _read_tools(raw: JsonObject) -> list[JsonObject]:
    tools = {}
    for path, tool in objects(raw, "tools"):
        name = check_id(required(tool, "name", str, path), f"{path}name")
        tools[name] = {"name": name, "description": ""} | optional(
            tool, path, description=str, parameters=dict
        )
    return list(tools.values())


def _read_context(raw: JsonObject) -> list[JsonObject]:
    return [
        {"description": required(item, "description", str, path), "value": required(item, "value", str, path)}
        for path, item in objects(raw, "context")
    ]


def _read_resume(raw: JsonObject) -> dict[str, Answer]:
    resume: dict[str, Answer] = {}
    for path, entry in objects(raw, "resume"):
        answer = read_answer(entry, path)
        if resume.setdefault(required(entry, "interruptId", str, path), answer) != answer:
            raise InvalidRequest(f"{path}interruptId has two different answers. Send one.")
    return resume
