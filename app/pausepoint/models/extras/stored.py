"""The outline of a response, as it is stored for the provider: its reasoning, signatures and ids, in order.

The text and the arguments are not in it. They come from the conversation, where a person may have edited them.
Only the fields named here are stored, so a later release of Pydantic AI cannot make stored threads unreadable.
"""

from collections.abc import Sequence

from pydantic_ai import messages as ai
from pydantic_core import to_jsonable_python

from pausepoint.jsonvalue import JsonObject
from pausepoint.models import replay
from pausepoint.models.protocol import CallFields, Chunk, MessageFields
from pausepoint.models.tools import legal_name
from pausepoint.wire.history import Message

_RESPONSE_KEY = f"{replay.OURS}response"
_CALL_KEY = f"{replay.OURS}part"
_RESPONSE_FIELDS = (
    "model_name",
    "provider_name",
    "canonical_system",
    "provider_response_id",
    "provider_details",
    "metadata",
)
_PART_FIELDS = ("id", "provider_name", "provider_details")


def fields_of(response: ai.ModelResponse, model: str) -> list[Chunk]:
    """The chunks that store this response's outline."""
    parts: list[JsonObject] = []
    calls: list[JsonObject] = []
    for position, part in enumerate(response.parts):
        entry: JsonObject = {"position": position, "fields": _fields(part, _PART_FIELDS)}
        if isinstance(part, ai.ThinkingPart):
            parts.append(entry | {"thinking": part.content, "signature": part.signature})
        elif isinstance(part, ai.TextPart):
            parts.append(entry | {"length": len(part.content)})
        elif isinstance(part, ai.ToolCallPart):
            calls.append({_CALL_KEY: entry | {"model": model, "id": part.tool_call_id}})
    outline = {_RESPONSE_KEY: {"model": model, "fields": _fields(response, _RESPONSE_FIELDS), "parts": parts}}
    if not calls:
        return [MessageFields(outline)]
    calls[0] |= outline
    return [CallFields(index, fields) for index, fields in enumerate(calls)]


def response_for(message: Message, model: str, ids: replay.CallIds) -> ai.ModelResponse:
    """An assistant message as the provider first gave it, as far as that is known."""
    outline = replay.kept(message, _RESPONSE_KEY, model)
    entries: list[JsonObject] = outline.get("parts", [])
    placed: list[tuple[float, ai.ModelResponsePart]] = [
        (
            entry["position"],
            ai.ThinkingPart(entry["thinking"], signature=entry["signature"], **entry["fields"]),
        )
        for entry in entries
        if "thinking" in entry
    ]
    placed += _text_parts(message.get("content") or "", entries)
    for call in message.get("toolCalls") or ():
        entry = replay.kept_in(call.get("providerFields"), _CALL_KEY, model)
        call_id = ids.assign(call["id"], entry.get("id") or replay.short_id(call["id"]))
        name, arguments = legal_name(call["function"]["name"]), call["function"]["arguments"]
        part = ai.ToolCallPart(name, arguments, call_id, **entry.get("fields", {}))
        placed.append((entry.get("position", float("inf")), part))
    placed.sort(key=lambda pair: pair[0])
    return ai.ModelResponse([part for _, part in placed], **outline.get("fields", {}))


def _text_parts(text: str, entries: list[JsonObject]) -> list[tuple[float, ai.ModelResponsePart]]:
    pieces = [entry for entry in entries if "length" in entry]
    if sum(piece["length"] for piece in pieces) != len(text):
        # It has been edited, or was never this model's. It goes after any reasoning.
        last = max((entry["position"] for entry in entries), default=-1)
        return [(last + 0.5, ai.TextPart(text))] if text else []
    parts: list[tuple[float, ai.ModelResponsePart]] = []
    for piece in pieces:
        parts.append((piece["position"], ai.TextPart(text[: piece["length"]], **piece["fields"])))
        text = text[piece["length"] :]
    return parts


def _fields(source: object, names: Sequence[str]) -> JsonObject:
    values = {name: value for name in names if (value := getattr(source, name, None)) is not None}
    plain: JsonObject = to_jsonable_python(values, bytes_mode="base64", fallback=str)
    return plain
