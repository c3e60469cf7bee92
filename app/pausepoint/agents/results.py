"""What a tool may return, and how it becomes a message's content."""

import base64
import json
import os
from dataclasses import dataclass, field, is_dataclass

import pydantic_core
from pydantic import BaseModel

from pausepoint import jsonvalue
from pausepoint.core.call import Content
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.wire.messages import part_type


@dataclass(frozen=True, slots=True)
class Media:
    """An image, a sound, a video or a document for a tool to return, alone or in a list with text.

    `source` is its bytes, or a URL for the model's provider to fetch.
    """

    source: bytes | str = field(repr=False)
    mime_type: str
    filename: str | None = None

    def part(self) -> JsonObject:
        """As an AG-UI content part."""
        if isinstance(self.source, str):
            source = {"type": "url", "value": jsonvalue.well_formed(self.source)}
        else:
            source = {"type": "data", "value": base64.b64encode(self.source).decode()}
        mime_type = jsonvalue.well_formed(self.mime_type)
        part: JsonObject = {"type": part_type(mime_type), "source": source | {"mimeType": mime_type}}
        if self.filename:
            # The name of a file on disk need not be UTF-8.
            part["metadata"] = {"filename": jsonvalue.well_formed(os.fsdecode(self.filename))}
        return part


@dataclass(frozen=True, slots=True)
class Structured:
    """A result in two forms, as MCP has them: `content` for a model, and `data`, if any, for a program."""

    content: str | list[str | Media]
    data: Json


def to_content(result: object) -> Content:
    """Text stays as it is, media becomes parts, and the rest becomes JSON text. Raises `ValueError`."""
    if isinstance(result, Structured):
        result = result.content
    items = result if isinstance(result, list | tuple) else [result]
    if any(isinstance(item, Media) for item in items):
        return [
            item.part() if isinstance(item, Media) else {"type": "text", "text": _text(item)}
            for item in items
        ]
    return _text(result)


def structured(result: object) -> Json:
    """The result for a program, if it has such a form: an MCP server's own, or an object. Raises `ValueError`."""
    if isinstance(result, Structured):
        return result.data
    is_object = isinstance(result, dict | BaseModel) or (
        is_dataclass(result) and not isinstance(result, Media)
    )
    return jsonvalue.loads(_text(result)) if is_object else None


def _text(result: object) -> str:
    if isinstance(result, str):
        return jsonvalue.well_formed(result)
    try:
        return jsonvalue.dumps(pydantic_core.to_jsonable_python(result, inf_nan_mode="null"))
    except ValueError as error:
        # Pydantic cannot write text that is not UTF-8, such as some of the names in a folder's listing.
        if "surrogates not allowed" not in str(error):
            raise
    return jsonvalue.well_formed(
        json.dumps(result, ensure_ascii=False, separators=(",", ":"), default=_plain)
    )


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return value.model_dump() if isinstance(value, BaseModel) else pydantic_core.to_jsonable_python(value)
