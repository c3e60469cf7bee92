"""From an MCP result to what a tool returns."""

import base64
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import unquote

from pausepoint import jsonvalue
from pausepoint.agents.results import Media, Structured
from pausepoint.errors import ReportedFailure
from pausepoint.jsonvalue import Json, JsonObject


def read_result(result: JsonObject) -> Structured:
    """Raises `ReportedFailure` if the result reports an error."""
    blocks, data = result.get("content", []), result.get("structuredContent")
    parts = [_part(block) for block in blocks]
    if data is not None and (unsaid := _unsaid(data, blocks, parts)) is not None:
        parts.append(jsonvalue.dumps(unsaid))
    texts = [part for part in parts if isinstance(part, str)]
    if result.get("isError"):
        raise ReportedFailure("\n".join(texts) or "The MCP server gave no reason.")
    return Structured(parts if len(parts) > len(texts) else "\n".join(texts), data)


def _unsaid(data: Json, blocks: list[JsonObject], parts: list[str | Media]) -> Json:
    """What a structured result adds to the content; None if it adds nothing.

    Servers repeat one in the other in several ways: as its JSON, as one block for each item of a list, or under
    a key such as `result` or `content`.
    """
    texts = [part for part in parts if isinstance(part, str)]
    values = [_parsed(text) for text in texts]
    said = [*texts, *values, "\n".join(texts), texts, values, blocks] if blocks else []

    def is_said(value: Json) -> bool:
        return any(jsonvalue.same(value, other) for other in said)

    if is_said(data):
        return None
    if not isinstance(data, dict) or not data:
        return data
    if len(data) == 1:
        return None if is_said(*data.values()) else data
    # A number beside other values stays, since only its key says what it counts.
    return {
        key: value
        for key, value in data.items()
        if not (value and isinstance(value, str | list | dict) and is_said(value))
    } or None


def _parsed(text: str) -> Json:
    with suppress(ValueError):
        return jsonvalue.loads(text)
    return text


def _part(block: JsonObject) -> str | Media:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"data": str(data), "mimeType": str(mime_type)}:
            return _media(data, mime_type)
        case {"resource": {"blob": str(data), "uri": str(uri)} as resource}:
            mime_type = resource.get("mimeType") or "application/octet-stream"
            return _media(data, mime_type, PurePosixPath(unquote(uri)).name)
        case _:
            # A link stays text: as media, a model's provider would fetch it.
            return jsonvalue.dumps(block)


def _media(data: str, mime_type: str, filename: str | None = None) -> str | Media:
    try:
        return Media(base64.b64decode("".join(data.split()), validate=True), mime_type, filename)
    except ValueError:
        # The call has taken effect, so a bad part must not turn it into a failure.
        return f"[{mime_type} data that is not base64]"
