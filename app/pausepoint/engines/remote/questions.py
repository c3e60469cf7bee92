"""What a remote's interrupts ask, in each dialect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pausepoint import jsonvalue
from pausepoint.agents import json_schema
from pausepoint.engines.remote import schemas
from pausepoint.engines.remote.connection import Malformed
from pausepoint.engines.remote.reading import field, maybe
from pausepoint.engines.remote.stored import AnswerChannel, AnswerShape, Draft, Origin
from pausepoint.jsonvalue import Json, JsonObject

# The tool name of a question that belongs to no tool.
NO_TOOL = "input"
_APPROVAL_REASONS = ("tool_call", "confirmation")


@dataclass(frozen=True, slots=True)
class RemoteQuestion:
    """One thing that the remote waits for, whatever dialect it asked in."""

    name: str
    # JSON text.
    arguments: str
    origin: Origin
    message: str | None = None
    # Seconds until the remote stops waiting.
    lifetime: float | None = None


def about(draft: Draft, origin: Origin, message: str | None = None) -> RemoteQuestion:
    """A question about a call that the remote has streamed."""
    located = replace(origin, call_id=draft.id, message_id=draft.message_id)
    return RemoteQuestion(draft.name, draft.arguments, located, message)


def from_custom_event(event: JsonObject) -> JsonObject:
    """LangGraph's `on_interrupt`, its default way to pause, as an interrupt."""
    value = event.get("value")
    if isinstance(value, str):
        try:
            value = jsonvalue.loads(value)
        except ValueError:
            value = event["value"]
    fields = value if isinstance(value, dict) else {"message": value}
    named = {
        "id": _at(event, "rawEvent", "id") or "",
        "message": fields.get("message"),
        "toolCallId": fields.get("toolCallId") or fields.get("tool_call_id"),
    }
    return {key: text for key, text in named.items() if isinstance(text, str)} | {
        "responseSchema": fields.get("responseSchema") or fields.get("response_schema"),
        "metadata": {"langgraph": {"raw": value, "custom": True}},
    }


def read(interrupt: JsonObject, drafts: dict[str, Draft], known: Mapping[str, Draft]) -> list[RemoteQuestion]:
    """Takes the calls that the interrupt is about out of `drafts`. `known` has those asked about before."""
    graph = _at(interrupt, "metadata", "langgraph")
    channel = (
        AnswerChannel.RESUME
        if graph is None
        else AnswerChannel.COMMAND
        if _at(graph, "custom")
        else AnswerChannel.LANGGRAPH
    )
    proof = _at(interrupt, "metadata", "ag2")
    origin = Origin(
        interrupt_id=field(interrupt, "id", str),
        channel=channel,
        schema=maybe(interrupt, "responseSchema", dict),
        metadata=None if proof is None else {"ag2": proof},
    )
    raw = _at(graph, "raw")
    call_id = maybe(interrupt, "toolCallId", str) or ""
    draft = drafts.pop(call_id, None) or known.get(call_id)
    if _is_batch(raw):
        questions = list(_batch(raw, origin, drafts))
    elif _at(raw, "type") == "tool_approval":
        questions = [_action(raw, draft, replace(origin, shape=AnswerShape.DECISION))]
    else:
        questions = [_plain(interrupt, draft, origin, raw)]
    return [replace(question, lifetime=_lifetime(interrupt)) for question in questions]


def _plain(interrupt: JsonObject, draft: Draft | None, origin: Origin, raw: Json) -> RemoteQuestion:
    if origin.schema is not None and not json_schema.is_schema(origin.schema):
        raise Malformed("an interrupt's responseSchema is not a JSON Schema")
    shape = _shape(interrupt, origin)
    editable = (
        shape is AnswerShape.APPROVED and draft is not None and "editedArgs" in schemas.fields(origin.schema)
    )
    origin = replace(origin, shape=shape, editable=editable)
    message = maybe(interrupt, "message", str)
    if draft is not None:
        return about(draft, origin, message)
    # With no call to show, the question itself is what the person decides on, and what the record holds.
    asked = raw if isinstance(raw, dict) else {"message": message if raw is None else raw}
    return RemoteQuestion(NO_TOOL, jsonvalue.dumps(asked), origin, message)


def _shape(interrupt: JsonObject, origin: Origin) -> AnswerShape:
    schema = origin.schema
    if schema is None:
        # A graph's own `interrupt()` can mean anything by its value, and even {"approved": false} is truthy.
        standard = origin.channel is AnswerChannel.RESUME and interrupt.get("reason") in _APPROVAL_REASONS
        return AnswerShape.APPROVED if standard else AnswerShape.VALUE
    types = schema.get("type")
    if types == "boolean" or (
        isinstance(types, list) and "boolean" in types and interrupt.get("reason") in _APPROVAL_REASONS
    ):
        return AnswerShape.BOOLEAN
    if "approved" in schemas.fields(schema) and all(
        schemas.accepts(schema, {"approved": verdict}) for verdict in (True, False)
    ):
        return AnswerShape.APPROVED
    return AnswerShape.FIELDS if types == "object" or schemas.fields(schema) else AnswerShape.VALUE


def _is_batch(raw: Json) -> bool:
    """Whether this is LangChain's `HumanInTheLoopMiddleware`, with every action open to a plain approval."""
    actions, reviews = _at(raw, "action_requests"), _at(raw, "review_configs")
    if not (isinstance(actions, list) and isinstance(reviews, list) and 0 < len(actions) == len(reviews)):
        return False
    allowed = [_at(review, "allowed_decisions") for review in reviews]
    return all(isinstance(decisions, list) and "approve" in decisions for decisions in allowed)


def _batch(raw: JsonObject, origin: Origin, drafts: dict[str, Draft]) -> Iterator[RemoteQuestion]:
    for action, review in zip(raw["action_requests"], raw["review_configs"], strict=True):
        # A batch names no call ids.
        draft = next(
            (d for d in drafts.values() if same_call(d, field(action, "name", str), action.get("args"))), None
        )
        if draft:
            del drafts[draft.id]
        editable, declinable = (kind in review["allowed_decisions"] for kind in ("edit", "reject"))
        yield _action(
            action,
            draft,
            replace(origin, shape=AnswerShape.BATCHED_DECISION, editable=editable, declinable=declinable),
        )


def _action(action: Json, draft: Draft | None, origin: Origin) -> RemoteQuestion:
    """What the interrupt names is what will run, whatever was streamed."""
    if draft:
        origin = replace(origin, call_id=draft.id, message_id=draft.message_id)
    arguments = jsonvalue.dumps(field(action, "args", dict))
    return RemoteQuestion(field(action, "name", str), arguments, origin, maybe(action, "description", str))


def same_call(draft: Draft, name: str, arguments: Json) -> bool:
    try:
        return draft.name == name and jsonvalue.same(jsonvalue.loads(draft.arguments or "{}"), arguments)
    except ValueError:
        return False


def _lifetime(interrupt: JsonObject) -> float | None:
    if (text := maybe(interrupt, "expiresAt", str)) is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Malformed("an interrupt's expiresAt is not a time") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


def _at(value: Json, *path: str) -> Json:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
