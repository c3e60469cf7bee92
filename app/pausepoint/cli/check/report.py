"""What `pausepoint check` prints."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pausepoint.agents.agent import DELEGATE, Agent, BaseAgent
from pausepoint.agents.options import EVERY_TOOL, ToolOptions
from pausepoint.agents.toolbox import Toolbox
from pausepoint.cli.check.model import check_models
from pausepoint.cli.check.wording import CALLER, deciders, describe, restrictions
from pausepoint.cli.loading import export_dotenv, load_agents
from pausepoint.cli.text import visible
from pausepoint.config.conditions import Denials
from pausepoint.core.call import Kind
from pausepoint.core.rules import Rules
from pausepoint.engines.catalog import Catalog
from pausepoint.engines.remote import RemoteAgent
from pausepoint.errors import ConfigurationError
from pausepoint.models.tools import too_many_tools
from pausepoint.settings import Settings, load_settings

_OWNER = "the thread's owner"


@dataclass(frozen=True, slots=True)
class _Row:
    tool: str
    text: str
    options: ToolOptions | None = None

    @property
    def asks(self) -> ToolOptions | None:
        """The options under which people are asked once any denials have passed. None if nobody is asked."""
        options = self.options
        if options and isinstance(options.policy, Denials):
            options = options.policy.otherwise
        return options if options and options.kind else None


@dataclass(frozen=True, slots=True)
class _Section:
    title: str
    agent: BaseAgent
    rows: list[_Row]

    def __str__(self) -> str:
        width = max((len(row.tool) for row in self.rows), default=0)
        lines = [f"{row.tool:<{width}}  {row.text}" for row in self.rows] or ["no tools"]
        limits = "; ".join(restrictions(self.agent))
        return "\n  ".join(map(visible, [f"{self.title}: {limits}" if limits else self.title, *lines]))


def check(target: str | None, *, ask_models: bool) -> int:
    """Print the rules of the agents in `target`, and try their models if asked to. Returns the exit status."""
    if not (target or ask_models):
        raise ConfigurationError("Give a FILE to check, or --model to check PAUSEPOINT_MODEL alone.")
    settings = load_settings()
    export_dotenv()
    agents = load_agents(target, settings) if target else []
    if agents:
        _report(agents, settings)
    return check_models(agents, settings) if ask_models else 0


def _report(agents: Sequence[BaseAgent], settings: Settings) -> None:
    sections = asyncio.run(_inspect(agents, settings))
    print("\n\n".join(map(str, sections)), flush=True)
    for warning in _warnings(sections, settings):
        print(visible(warning), file=sys.stderr)
    # Last, so that someone with no model yet still sees the rules.
    Catalog(agents, settings)


async def _inspect(agents: Sequence[BaseAgent], settings: Settings) -> list[_Section]:
    sections = []
    try:
        for agent in agents:
            await agent.start()
            if isinstance(agent, Agent):
                sections += await _team(agent, agent.name, agents)
            elif isinstance(agent, Toolbox):
                sections.append(await _toolbox(agent, settings))
            else:
                sections.append(_engine(agent))
        return sections
    finally:
        for agent in agents:
            await agent.aclose()


async def _toolbox(toolbox: Toolbox, settings: Settings) -> _Section:
    confirmer = deciders(toolbox.deciders(authenticated=settings.authenticates))
    rows = []
    for name, tool in (await toolbox.current_tools()).items():
        unnamed = confirmer if tool.options.kind is Kind.CONFIRMATION else CALLER
        rows.append(_Row(name, describe(tool.options, unnamed), tool.options))
    return _Section(f"{toolbox.name} (toolbox)", toolbox, rows)


async def _team(agent: Agent, path: str, served: Sequence[BaseAgent]) -> list[_Section]:
    tools = await agent.current_tools()
    rows = [_Row(name, describe(tool.options, _OWNER), tool.options) for name, tool in tools.items()]
    if agent.members:
        rows.append(_Row(DELEGATE, f"hands work to {', '.join(agent.members)}"))
    sections = [_Section(path, agent, rows)]
    for member in agent.members.values():
        if member not in served:
            sections += await _team(member, f"{path}/{member.name}", served)
    return sections


def _engine(agent: BaseAgent) -> _Section:
    """An AG2 or remote agent lists no tools, so its section says only who answers when it pauses."""
    if not isinstance(agent, RemoteAgent):
        return _Section(
            agent.name, agent, [_any_pause("(any pause)", _asking(getattr(agent, "rules", Rules())))]
        )
    rest = agent.tool_options.get(EVERY_TOOL) or _asking(Rules())
    rows = []
    for name in dict.fromkeys([*agent.confirm, *agent.tool_options]):
        if name != EVERY_TOOL:
            options = agent.tool_options.get(name, rest)
            rows.append(_Row(name, describe(options, _OWNER, ["when the remote pauses"]), options))
    rows += [_Row(name, "runs in the client") for name in agent.external]
    rows.append(_any_pause("(any other pause)" if rows else "(any pause)", rest))
    return _Section(f"{agent.name} (remote)", agent, rows)


def _asking(rules: Rules) -> ToolOptions:
    return ToolOptions(kind=Kind.CONFIRMATION, rules=rules)


def _any_pause(label: str, options: ToolOptions) -> _Row:
    """A row for pauses of every kind, which are "answered" and not only "approved"."""
    return _Row(label, describe(options, _OWNER).replace("approved by", "answered by", 1), options)


def _warnings(sections: list[_Section], settings: Settings) -> Iterator[str]:
    if not settings.authenticates and any(
        row.asks and row.asks.rules.sequence for section in sections for row in section.rows
    ):
        yield (
            "Note: without authentication nobody has a role, so a call with approvers cannot be approved. "
            "Set PAUSEPOINT_OIDC_ISSUER, PAUSEPOINT_JWT_SECRET or PAUSEPOINT_JWKS_URL."
        )
    for section in sections:
        if isinstance(section.agent, Toolbox):
            if not section.agent.deciders(authenticated=settings.authenticates).approvers:
                yield from _self_approval(section, settings)
        elif crowded := too_many_tools(section.agent.name, len(section.rows)):
            yield f"Warning: {crowded}"


def _self_approval(section: _Section, settings: Settings) -> Iterator[str]:
    """Warn where a caller can approve its own calls. It is usually a program, and holds its user's token."""
    gated = {row.tool: row.asks for row in section.rows if row.asks and row.asks.kind is Kind.CONFIRMATION}
    name = section.agent.name
    if own := [tool for tool, asks in gated.items() if not (asks.policy or asks.rules.sequence)]:
        reach, remedy = (
            ("holds its user's token", "Remove caller_decides, or name approvers")
            if settings.authenticates
            else ("can reach this server", "Turn on authentication")
        )
        yield (
            f"Warning: whoever calls {name} can approve their own calls of {', '.join(own)}, and so can an agent "
            f"that {reach}. {remedy}, so that someone else must."
        )
    if ruled := [tool for tool, asks in gated.items() if asks.policy]:
        yield (
            f"Note: whoever calls {name} can approve their own call of {', '.join(ruled)} if its policy returns "
            "an Ask with no approvers."
        )
