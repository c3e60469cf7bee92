"""An agent's MCP servers under that agent's rules. Which server has which tool is known only at start."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pausepoint.agents.mcp import MCPServer
from pausepoint.agents.mcp.rules import Rulebook
from pausepoint.agents.mcp.spelling import suggest
from pausepoint.agents.options import EVERY_TOOL, Rule
from pausepoint.config.conditions import Condition
from pausepoint.config.mistakes import Key, dotted
from pausepoint.errors import ConfigurationError

if TYPE_CHECKING:
    from pausepoint.agents.mcp.tool import MCPTool


class RuledServers:
    def __init__(self, servers: Sequence[MCPServer], rules: Mapping[str, Rule], key: Key) -> None:
        self._servers = servers
        self._rules = rules
        self._rulebook = Rulebook(rules, dotted(key))
        self._key = key
        self._checked = False

    async def tools(self) -> "list[MCPTool]":
        listings = await asyncio.gather(*(server.tools() for server in self._servers))
        tools = [tool for listing in listings for tool in listing]
        if not self._checked:
            self._check({tool.name: tool for tool in tools})
            self._checked = True
        return [
            tool.with_options(
                self._rulebook.options(tool.name, allowed=not tool.options.kind, timeout=tool.options.timeout)
            )
            for tool in tools
        ]

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers))

    def _check(self, tools: "Mapping[str, MCPTool]") -> None:
        for name, rule in self._rules.items():
            if name == EVERY_TOOL:
                continue
            if name not in tools:
                raise self._mistake(
                    (name,), f"the agent's MCP servers have no such tool. {suggest(name, tools)}"
                )
            schema, when = tools[name].parameters, rule.get("when")
            if isinstance(when, Condition) and schema.get("additionalProperties") is False:
                for argument in (comparison.path[0] for comparison in when.comparisons):
                    if argument not in schema["properties"]:
                        advice = suggest(argument, schema["properties"])
                        raise self._mistake(
                            (name, "when", argument), f"the tool has no such argument. {advice}"
                        )

    def _mistake(self, key: Key, problem: str) -> ConfigurationError:
        return ConfigurationError(f"{dotted((*self._key, *key))}: {problem}")
