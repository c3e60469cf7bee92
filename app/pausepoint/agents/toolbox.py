"""Toolboxes, as users declare them."""

from collections.abc import Callable, Iterable
from typing import Any

from pausepoint.agents.agent import Lifespan, ToolHolder
from pausepoint.agents.tool import Tool, Toolset
from pausepoint.pauses.call import Kind


class Toolbox(ToolHolder):
    """Tools that scripts and MCP clients call directly, with no model and no conversation.

    Their calls pass the same policy, inbox and log as an agent's. The arguments are those of `Agent`.
    """

    def __init__(
        self,
        name: str,
        tools: Iterable[Tool | Toolset | Callable[..., Any]],
        *,
        description: str = "",
        lifespan: Lifespan | None = None,
        access: Iterable[str] | None = None,
        auditors: Iterable[str] | None = None,
        erasable: bool = False,
    ) -> None:
        super().__init__(
            name, description, lifespan=lifespan, access=access, auditors=auditors, erasable=erasable
        )
        self._hold(tools)
        self._require(bool(self.tools or self.toolsets), "a toolbox needs one tool or more")
        for tool in self.tools:
            self._require(
                tool.options.kind is not Kind.EXTERNAL,
                f"{tool.name} is run by a page, and a toolbox has none",
            )
