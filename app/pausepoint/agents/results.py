"""What a tool may return, and how it becomes a message's content."""

import base64
from dataclasses import dataclass, field

import pydantic_core

from pausepoint import jsonvalue
from pausepoint.agui.messages import part_type
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import Content


@dataclass(frozen=True, slots=True)
class Media:
    """An image, a sound, a video or a document: its bytes, or a URL for the model's provider to fetch."""

    source: bytes | str = field(repr=False)
    mime_type: str
    filename: str | None = None

    def part(self) -> JsonObject:
        if isinstance(self.source, str):
            source = {"type": "url", "value": self.source}
        else:
            source = {"type": "data", "value": base64.b64encode(self.source).decode()}
        named = {"metadata": {"filename": self.filename}} if self.filename else {}
        return {"type": part_type(self.mime_type), "source": source | {"mimeType": self.mime_type}, **named}


def to_content(result: object) -> Content:
    """Text stays as it is, media becomes parts, and the rest becomes JSON text. Raises `ValueError`."""
    items = result if isinstance(result, list | tuple) else [result]
    if any(isinstance(item, Media) for item in items):
        return [
            item.part() if isinstance(item, Media) else {"type": "text", "text": _text(item)}
            for item in items
        ]
    return _text(result)


def _text(result: object) -> str:
    if isinstance(result, str):
        return jsonvalue.well_formed(result)
    value: Json = pydantic_core.to_jsonable_python(result, inf_nan_mode="null")
    return jsonvalue.dumps(value)
