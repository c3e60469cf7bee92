"""Toolboxes, as users declare them."""

from collections.abc import Callable, Iterable
from typing import Any

from pausepoint.agents.agent import Lifespan, ToolHolder
from pausepoint.agents.tool import Tool, Toolset
from pausepoint.core.call import Kind
from pausepoint.core.rules import APPROVER, Rules


class Toolbox(ToolHolder):
    """Tools that scripts and MCP clients call directly, with no model and no conversation.

    Their calls pass the same policy, inbox and log as an agent's.

    Args:
        caller_decides: Let a caller approve its own calls, where they name no approvers, and settle them. Without
            it, and with authentication on, that takes someone else, who has the role `approver` and `access`.

    The other arguments are those of `Agent`.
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
        caller_decides: bool = False,
    ) -> None:
        super().__init__(
            name, description, lifespan=lifespan, access=access, auditors=auditors, erasable=erasable
        )
        self.caller_decides = caller_decides
        self._require(isinstance(caller_decides, bool), "caller_decides must be true or false")
        self._hold(tools)
        self._require(bool(self.tools or self.toolsets), "a toolbox needs one tool or more")
        for tool in self.tools:
            self._require(
                tool.options.kind is not Kind.EXTERNAL,
                f"{tool.name} is run by a page, and a toolbox has none",
            )

    def deciders(self, *, authenticated: bool) -> Rules:
        """Who decides a call that names nobody. Without authentication there is only the caller."""
        if self.caller_decides or not authenticated:
            return Rules()
        return Rules((APPROVER,), access=tuple(sorted(self.access or ())))
