"""One tool of an MCP server."""

import copy
import re
from functools import cached_property
from typing import TYPE_CHECKING, Self

from pausepoint import jsonvalue
from pausepoint.agents.context import RunContext
from pausepoint.agents.mcp.link import Link
from pausepoint.agents.mcp.results import read_result
from pausepoint.agents.mcp.schema import Schema
from pausepoint.agents.tool import Policy, Tool
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses import answers
from pausepoint.pauses.call import Call
from pausepoint.pauses.resolver import Secrets

if TYPE_CHECKING:
    from pausepoint.agents.mcp.connection import Connection

_LONGEST_NAME = 64


class MCPTool(Tool):
    """It is called only on the connection that listed it, so never on a server whose schema was not seen."""

    def __init__(
        self,
        listed: JsonObject,
        policy: Policy,
        *,
        server: str,
        prefix: str,
        link: Link,
        connection: "Connection",
    ) -> None:
        self._schema = Schema(listed["inputSchema"])
        self._server = server
        self._own_name: str = listed["name"]
        self._link = link
        self._connection = connection
        name = _name_for_models(prefix + self._own_name)
        super().__init__(name, listed.get("description", ""), self._schema.json, policy)

    def under(self, policy: Policy) -> Self:
        twin = copy.copy(self)
        twin.policy = policy
        return twin

    def validate(self, arguments: JsonObject) -> JsonObject:
        self._schema.check(arguments)
        return arguments

    def response_schema(self, arguments: JsonObject) -> JsonObject:
        return answers.confirmation_schema(
            self._schema.embedded("#/properties/editedArgs"), self.policy.rules
        )

    @cached_property
    def fingerprint(self) -> str:
        """Another server's tool of the same name and shape is not the one that a person was asked about."""
        return jsonvalue.fingerprint([super().fingerprint, self._server, self._own_name])

    async def latest(self) -> "MCPTool | None":
        same_name = (tool for tool in await self._link.latest() if tool._own_name == self._own_name)
        return next((tool.under(self.policy) for tool in same_name), None)

    def accepts(self, call: Call) -> bool:
        try:
            self._schema.check(call.final_arguments)
        except InvalidValue:
            return False
        return super().accepts(call)

    async def invoke(self, call: Call, ctx: RunContext, secrets: Secrets) -> object:
        try:
            return read_result(await self._connection.call(self._own_name, call.final_arguments))
        finally:
            # Some tools switch others on.
            self._link.outdate()


def _name_for_models(name: str) -> str:
    """MCP allows dots, and longer names than models' providers do."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if len(plain) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{jsonvalue.fingerprint(name)[:8]}"
