"""Agents, as users declare them."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from pausepoint import jsonvalue
from pausepoint.agents.function import tool as declare_tool
from pausepoint.agents.providers import Providers, TokenCounter, estimate_tokens
from pausepoint.agents.tool import Tool, Toolset
from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import Json
from pausepoint.models.protocol import Model
from pausepoint.pauses.call import Call, Kind
from pausepoint.pauses.resolver import Signature

DELEGATE = "delegate"
# A name goes into URLs and into its CHAP workspace's id.
AGENT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True, slots=True)
class PredictState:
    """Tells a page to show a tool's argument as `state[state_key]` while the argument streams."""

    state_key: str
    tool: str
    tool_argument: str | None = None


class BaseAgent(ABC):
    """Anything that can be served at `/{name}/agui`."""

    def __init__(self, name: str, description: str = "", state: Json = None) -> None:
        if not isinstance(name, str) or not AGENT_NAME.fullmatch(name):
            raise ConfigurationError(f"The agent name {name!r} must be 1 to 64 letters, digits, _ or -.")
        try:
            self.state = jsonvalue.plain(state)
        except ValueError as error:
            raise ConfigurationError(f"Agent {name}: state must be JSON ({error}).") from None
        self.name = name
        self.description = description

    @abstractmethod
    async def signature(self, call: Call) -> Signature | None:
        """What checks an answer to this pause; None if its tool is gone or changed."""

    async def find_tool(self, call: Call) -> Tool | None:
        """The server's tool for this call; None if it is gone or changed."""
        return None

    def answer_keys(self) -> dict[str, tuple[str, ...]]:
        """By tool name, the keys that mark a ToolMessage as an approval or a secret, and so not as a result."""
        return {}

    async def start(self) -> None:
        """Called before the first run. Raises `ConfigurationError` if the agent cannot work."""
        return

    async def aclose(self) -> None:
        return


class Agent(BaseAgent):
    """A model, its instructions and its tools. docs/agents.md describes each argument."""

    def __init__(
        self,
        name: str,
        instructions: str | None = None,
        *,
        description: str = "",
        model: Model | str | None = None,
        tools: Iterable[Tool | Toolset | Callable[..., Any]] = (),
        state: Json = None,
        output_type: Any = None,
        output_retries: int = 2,
        members: Iterable["Agent"] = (),
        max_steps: int = 20,
        context_budget: int = 2000,
        token_counter: TokenCounter = estimate_tokens,
        predict_state: Iterable[PredictState] = (),
    ) -> None:
        super().__init__(name, description, state)
        given, team = list(tools), list(members)
        self.instructions = instructions or ""
        self.model = model
        self.toolsets = [item for item in given if isinstance(item, Toolset)]
        self.tools = [self._as_tool(item) for item in given if not isinstance(item, Toolset)]
        self.output_retries = output_retries
        self.max_steps = max_steps
        self.predict_state = tuple(predict_state)
        self.providers = Providers(context_budget, token_counter)
        self._require(
            model is None or isinstance(model, str | Model), "model must be a name or have stream(prompt)"
        )
        self._require(max_steps >= 1, "max_steps must be 1 or more")
        self._require(
            min(output_retries, context_budget) >= 0, "output_retries and context_budget cannot be negative"
        )
        self._require(all(isinstance(member, Agent) for member in team), "each member must be an Agent")
        self._require_distinct("members", [member.name for member in team])
        self.members = {member.name: member for member in team}
        self._by_name = self._index(self.tools)
        try:
            self.output: TypeAdapter[Any] | None = None if output_type is None else TypeAdapter(output_type)
            self.output_schema = self.output.json_schema() if self.output else None
        except PydanticUserError:
            raise ConfigurationError(
                f"Agent {name}: output_type must be a type that pydantic can validate."
            ) from None

    def team(self) -> Iterator["Agent"]:
        """This agent and all under it."""
        yield self
        for member in self.members.values():
            yield from member.team()

    def answer_keys(self) -> dict[str, tuple[str, ...]]:
        tools = [tool for agent in self.team() for tool in agent.tools]
        gated = {
            tool.name: ("approved", "accepted") for tool in tools if tool.policy.kind is Kind.CONFIRMATION
        }
        return gated | {tool.name: tool.secret_fields for tool in tools if tool.secret_fields}

    async def current_tools(self) -> dict[str, Tool]:
        if not self.toolsets:
            return self._by_name
        return self._index(
            [*self.tools, *[tool for toolset in self.toolsets for tool in await toolset.tools()]]
        )

    async def find_tool(self, call: Call) -> Tool | None:
        agent = self
        for name in call.member_path:
            if name not in agent.members:
                return None
            agent = agent.members[name]
        tool = agent._by_name.get(call.name) or (await agent.current_tools()).get(call.name)
        tool = tool and await tool.latest()
        return tool if tool is not None and tool.accepts(call) else None

    async def signature(self, call: Call) -> Signature | None:
        return await self.find_tool(call)

    async def start(self) -> None:
        for agent in self.team():
            await agent.current_tools()

    async def aclose(self) -> None:
        for agent in self.team():
            for toolset in agent.toolsets:
                await toolset.aclose()

    def _as_tool(self, item: Tool | Callable[..., Any]) -> Tool:
        self._require(isinstance(item, Tool) or callable(item), f"{item!r} is not a tool or a function")
        return item if isinstance(item, Tool) else declare_tool(item)

    def _index(self, tools: Sequence[Tool]) -> dict[str, Tool]:
        self._require_distinct(
            "tools", [*(tool.name for tool in tools), *([DELEGATE] if self.members else [])]
        )
        return {tool.name: tool for tool in tools}

    def _require_distinct(self, what: str, names: list[str]) -> None:
        advice = "; give an MCP server a prefix, or hide one" if self.toolsets and what == "tools" else ""
        for name, count in Counter(names).items():
            self._require(count == 1, f"two {what} are named {name!r}{advice}")

    def _require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise ConfigurationError(f"Agent {self.name}: {problem}.")
