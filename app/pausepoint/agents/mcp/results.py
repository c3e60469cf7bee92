"""From an MCP result to what a tool returns."""

import base64
from pathlib import PurePosixPath
from urllib.parse import unquote

from pausepoint import jsonvalue
from pausepoint.agents.results import Media
from pausepoint.errors import ToolError
from pausepoint.jsonvalue import JsonObject


def read_result(result: JsonObject) -> str | list[str | Media]:
    parts = [_part(block) for block in result.get("content", ())]
    texts = [part for part in parts if isinstance(part, str)]
    # A server is meant to repeat its structured result as text, but need not.
    if not texts and result.get("structuredContent") is not None:
        texts.append(jsonvalue.dumps(result["structuredContent"]))
        parts += texts
    if result.get("isError"):
        raise ToolError("\n".join(texts) or "The MCP server gave no reason.")
    return parts if len(parts) > len(texts) else "\n".join(texts)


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
