"""One tool of an MCP server."""

import asyncio
import copy
import re
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from pausepoint import jsonvalue
from pausepoint.agents.context import RunContext
from pausepoint.agents.json_text import leniently
from pausepoint.agents.mcp.cache import ToolCache
from pausepoint.agents.mcp.results import read_result
from pausepoint.agents.mcp.schema import Schema
from pausepoint.agents.options import ToolOptions
from pausepoint.agents.tool import Tool
from pausepoint.core.answers import Secrets
from pausepoint.core.call import Call
from pausepoint.errors import InvalidValue, OutcomeUnknown
from pausepoint.jsonvalue import JsonObject

if TYPE_CHECKING:
    from pausepoint.agents.mcp.connection import Connection

_LONGEST_NAME = 64
_LONGEST_TITLE = 200
# How long after its timeout a call's result is still awaited, for the log. Hung calls must not pile up for ever.
_LATE_RESULT_SECONDS = 3600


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
        connection: "Connection",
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
