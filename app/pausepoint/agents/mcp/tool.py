"""One tool of an MCP server: its input schema, a call of it, and its result.

The server wrote the schema and the result, so they may be anything.
"""

import asyncio
import base64
import copy
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote

from referencing.exceptions import Unresolvable

from pausepoint import jsonvalue
from pausepoint.agents import json_schema
from pausepoint.agents.context import RunContext
from pausepoint.agents.json_text import leniently
from pausepoint.agents.mcp.cache import ToolCache
from pausepoint.agents.options import ToolOptions
from pausepoint.agents.results import Media, Structured
from pausepoint.agents.tool import Tool
from pausepoint.core.answers import Secrets
from pausepoint.core.call import Call
from pausepoint.errors import InvalidValue, OutcomeUnknown, ReportedFailure
from pausepoint.jsonvalue import Json, JsonObject

if TYPE_CHECKING:
    from pausepoint.agents.mcp.connection import ServerSession

_DEFINITIONS = ("#/$defs/", "#/definitions/")
# With any of these, `properties` is not the whole list of what a tool takes.
_OPEN_ENDED = frozenset(
    {"additionalProperties", "patternProperties", "unevaluatedProperties", "$ref", "$dynamicRef"}
    | {"allOf", "anyOf", "oneOf", "if", "dependencies", "dependentSchemas"}
)


_LONGEST_NAME = 64
_LONGEST_TITLE = 200
# How long after its timeout a call's result is still awaited, for the log. Hung calls must not pile up for ever.
_LATE_RESULT_SECONDS = 3600


class Schema:
    """Checks arguments. It fetches nothing, and refuses what it cannot check."""

    def __init__(self, given: JsonObject) -> None:
        """Raises `ValueError` if `given` is not a JSON Schema."""
        if not json_schema.is_schema(given):
            raise ValueError("its input schema is not valid JSON Schema")
        self.json: JsonObject = {"properties": {}} | _closed(given)
        self._validator = json_schema.validator_of(self.json)

    def check(self, arguments: JsonObject) -> None:
        """Raises `InvalidValue`."""
        try:
            problems = json_schema.problems(self._validator, arguments)
        except Unresolvable:
            problems = (
                "The arguments cannot be checked: the tool's schema refers to one that it does not contain"
            )
        except (*json_schema.UNREADABLE, *json_schema.TOO_COSTLY):
            problems = "The arguments cannot be checked against the tool's schema"
        if problems:
            raise InvalidValue(problems)

    def embedded(self, pointer: str) -> JsonObject:
        """A copy to put at `pointer` in another schema, which must move its definitions to its own root."""
        body = {key: value for key, value in self.json.items() if key not in ("$schema", "$id")}
        rebased: JsonObject = _rebase(body, pointer)
        return rebased


def _closed(schema: JsonObject) -> JsonObject:
    """Refuse arguments that are not listed. A server would drop a misspelt edit, or read `Amount` as `amount`."""
    properties = schema.get("properties")
    if properties and _OPEN_ENDED.isdisjoint(schema) and set(schema.get("required", ())) <= properties.keys():
        return schema | {"additionalProperties": False}
    return schema


def _rebase(schema: Json, pointer: str) -> Json:
    if isinstance(schema, list):
        return [_rebase(item, pointer) for item in schema]
    if not isinstance(schema, dict):
        return schema
    rebased = {key: _rebase(value, pointer) for key, value in schema.items()}
    target = schema.get("$ref")
    if isinstance(target, str) and f"{target}/".startswith("#/") and not target.startswith(_DEFINITIONS):
        rebased["$ref"] = pointer + target[1:]
    return rebased


class MCPTool(Tool):
    """A listed tool. It is called only on the connection that listed it, since a new one may have other schemas."""

    def __init__(
        self,
        listed: JsonObject,
        options: ToolOptions,
        *,
        server: str,
        prefix: str,
        cache: ToolCache,
        connection: "ServerSession",
    ) -> None:
        self._schema = Schema(listed["inputSchema"])
        self._own_name: str = listed["name"]
        self._cache = cache
        self._connection = connection
        name = _name_for_models(prefix + self._own_name)
        super().__init__(name, listed.get("description", ""), self._schema.json, options)
        self.server = server
        self.output_schema = listed.get("outputSchema")
        self.annotations = annotations = listed.get("annotations", {})
        self.read_only = annotations.get("readOnlyHint") is True
        if title := listed.get("title") or annotations.get("title"):
            self.hints["title"] = title[:_LONGEST_TITLE]
        # MCP gives this hint a meaning only for a tool that writes.
        if "destructiveHint" in annotations and not self.read_only:
            self.hints["destructiveHint"] = annotations["destructiveHint"]

    def with_options(self, options: ToolOptions) -> Self:
        twin = copy.copy(self)
        twin.options = replace(options, for_rules=self.for_rules)
        return twin

    def validate(self, arguments: JsonObject) -> JsonObject:
        arguments, _ = leniently(self._schema.check, arguments, self.parameters)
        return arguments

    def edit(self, shown: JsonObject, edited: JsonObject) -> JsonObject:
        self._schema.check(edited)
        return edited

    @property
    def edit_schema(self) -> JsonObject:
        return self._schema.embedded("#/properties/editedArgs")

    @cached_property
    def fingerprint(self) -> str:
        """Another server's tool of the same name and shape is not the one that a person was asked about."""
        return jsonvalue.fingerprint([super().fingerprint, self.server, self._own_name])

    async def latest(self) -> "MCPTool | None":
        same_name = (tool for tool in await self._cache.latest() if tool._own_name == self._own_name)
        return next((tool.with_options(self.options) for tool in same_name), None)

    def accepts(self, call: Call) -> bool:
        try:
            self._schema.check(call.final_arguments)
        except InvalidValue:
            return False
        return super().accepts(call)

    async def invoke(self, call: Call, ctx: RunContext, secrets: Secrets) -> object:
        timeout = self.options.timeout
        try:
            async with asyncio.timeout(timeout and timeout + _LATE_RESULT_SECONDS):
                result = await self._connection.call(self._own_name, call.final_arguments)
        except TimeoutError:
            raise OutcomeUnknown("it never answered") from None
        finally:
            # A call may change the list: some tools enable others.
            self._cache.invalidate()
        return read_result(result)


def _name_for_models(name: str) -> str:
    """MCP allows dots, and longer names than models' providers do."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if len(plain) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{jsonvalue.fingerprint(name)[:8]}"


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
