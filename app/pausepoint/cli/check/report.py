"""What `pausepoint check` prints."""

import asyncio
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pausepoint.agents.agent import DELEGATE, Agent, BaseAgent
from pausepoint.agents.options import EVERY_TOOL, ToolOptions
from pausepoint.cli.loading import export_dotenv, load_agents
from pausepoint.cli.text import visible
from pausepoint.config.conditions import Condition
from pausepoint.engines.catalog import Catalog
from pausepoint.engines.remote import RemoteAgent
from pausepoint.pauses.call import Kind, Rules
from pausepoint.settings import load_settings

_NOBODY_HAS_ROLES = (
    "Note: without authentication nobody has a role, so a call with approvers cannot be approved. "
    "Set PAUSEPOINT_JWT_SECRET or PAUSEPOINT_JWKS_URL."
)


@dataclass(frozen=True, slots=True)
class Row:
    tool: str
    text: str
    needs_roles: bool = False


def check(target: str) -> int:
    settings = load_settings()
    export_dotenv()
    agents = load_agents(target, settings)
    report = asyncio.run(_inspect(agents))
    print("\n\n".join(_section(name, rows) for name, rows in report.items()), flush=True)
    if not settings.authenticates and any(row.needs_roles for rows in report.values() for row in rows):
        print(_NOBODY_HAS_ROLES, file=sys.stderr)
    # Last, so that someone with no model yet still sees the rules.
    Catalog(agents, settings)
    return 0


async def _inspect(agents: Sequence[BaseAgent]) -> dict[str, list[Row]]:
    report: dict[str, list[Row]] = {}
    try:
        for agent in agents:
            await agent.start()
            report |= await _team(agent, agent.name, agents) if isinstance(agent, Agent) else _engine(agent)
        return report
    finally:
        for agent in agents:
            await agent.aclose()


async def _team(agent: Agent, path: str, served: Sequence[BaseAgent]) -> dict[str, list[Row]]:
    rows = [_row(name, tool.options) for name, tool in (await agent.current_tools()).items()]
    if agent.members:
        rows.append(Row(DELEGATE, f"hands work to {', '.join(agent.members)}"))
    report = {path: rows}
    for member in agent.members.values():
        if member not in served:
            report |= await _team(member, f"{path}/{member.name}", served)
    return report


def _engine(agent: BaseAgent) -> dict[str, list[Row]]:
    """Its tools are its own, so all that is known is who answers when it pauses."""
    if not isinstance(agent, RemoteAgent):
        return {agent.name: [_answered("(any pause)", "answered", getattr(agent, "rules", Rules()))]}
    rest = agent.rules.get(EVERY_TOOL, Rules())
    named = [name for name in dict.fromkeys([*agent.confirm, *agent.rules]) if name != EVERY_TOOL]
    rows = [
        _answered(name, "approved", agent.rules.get(name, rest), ["when the remote pauses"]) for name in named
    ]
    rows += [Row(name, "runs in the client") for name in agent.external]
    rows.append(_answered("(any other pause)" if rows else "(any pause)", "answered", rest))
    return {f"{agent.name} (remote)": rows}


def _row(tool: str, options: ToolOptions) -> Row:
    if options.kind is None:
        return Row(tool, "runs without asking")
    if options.kind is Kind.EXTERNAL:
        return Row(tool, "runs in the client")
    when = options.predicate
    if when is None:
        clauses = []
    elif isinstance(when, Condition):
        clauses = [f"when {when}"]
    else:
        name = getattr(when, "__name__", "")
        clauses = [f"when {name if name.isidentifier() else 'its predicate'} says so"]
    return _answered(
        tool, "approved" if options.kind is Kind.CONFIRMATION else "answered", options.rules, clauses
    )


def _answered(tool: str, verb: str, rules: Rules, clauses: Iterable[str] = ()) -> Row:
    people = "one person" if rules.quorum == 1 else f"{rules.quorum} people"
    who = f"{people} with role {' or '.join(rules.approvers)}" if rules.approvers else "the thread's owner"
    within = f" within {_duration(rules.expires_in)}" if rules.expires_in else ""
    return Row(tool, ", ".join([f"{verb} by {who}{within}", *clauses]), bool(rules.approvers))


def _duration(seconds: float) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((unit for unit, size in units.items() if seconds % size == 0), "second")
    count = seconds / units.get(unit, 1)
    return f"{count:.10g} {unit}{'' if count == 1 else 's'}"


def _section(name: str, rows: list[Row]) -> str:
    width = max((len(row.tool) for row in rows), default=0)
    lines = [f"{row.tool:<{width}}  {row.text}" for row in rows] or ["no tools"]
    return "\n  ".join(map(visible, [name, *lines]))
