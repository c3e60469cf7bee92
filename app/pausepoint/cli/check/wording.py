"""A tool's rules, in plain English."""

from collections.abc import Iterable, Iterator

from pausepoint.agents.agent import BaseAgent
from pausepoint.agents.options import ToolOptions
from pausepoint.config.conditions import Condition, Denials
from pausepoint.core.call import Kind
from pausepoint.core.rules import Rules, Stage

CALLER = "its caller"


def describe(options: ToolOptions, owner: str, when: Iterable[str] = ()) -> str:
    """When a tool runs, and who is asked first.

    `owner` names whoever decides if no role does. `when` adds conditions that the options do not hold.
    """
    if isinstance(options.policy, Denials):
        clauses = options.policy.clauses
        denied = " or ".join(f"{clause}{' (if given)' if clause.only_if_given else ''}" for clause in clauses)
        return f"refused when {denied}; otherwise {describe(options.policy.otherwise, owner, when)}"
    if options.policy:
        return f"allowed, refused or put to people, as {_name(options.policy, 'its policy')} says"
    if options.kind is None:
        return "runs without asking"
    if options.kind is Kind.EXTERNAL:
        return "runs in the client"
    if isinstance(options.predicate, Condition):
        when = [*when, f"when {options.predicate}"]
    elif options.predicate:
        when = [*when, f"when {_name(options.predicate, 'its predicate')} says so"]
    verb = "approved" if options.kind is Kind.CONFIRMATION else "answered"
    text = ", ".join([f"{verb} {_by_whom(options.rules, owner)}", *when])
    if not options.rules.grantable:
        return text
    if options.rules.single_approval:
        return f"{text}; whoever approves may allow the like in advance"
    return f"{text}; grantable has no effect, since a grant cannot stand for several people"


def deciders(rules: Rules) -> str:
    """Who confirms a toolbox's calls where their own rules name nobody."""
    if not rules.approvers:
        return CALLER
    return f"someone else with {_roles(rules.approvers)}" + (
        f" and {_roles(rules.access)}" if rules.access else ""
    )


def restrictions(agent: BaseAgent) -> Iterator[str]:
    """Who may use the agent and read its log, and whether it can be erased, where those are not the defaults."""
    if agent.access:
        yield f"open only to {_roles(sorted(agent.access))}"
    if agent.auditors:
        yield f"its log is read by {_roles(sorted(agent.auditors))}"
    if agent.erasable:
        yield "its records can be erased"


def _by_whom(rules: Rules, owner: str) -> str:
    who = ", then by ".join(map(_stage, rules.sequence)) or owner
    if not rules.expires_in:
        return f"by {who}"
    return f"by {who}{', all' if len(rules.stages) > 1 else ''} within {_duration(rules.expires_in)}"


def _stage(stage: Stage) -> str:
    people = "one person" if stage.quorum == 1 else f"{stage.quorum} people"
    later = []
    if stage.remind_after:
        later.append(f"reminded after {_duration(stage.remind_after)}")
    if stage.escalate_after:
        later.append(f"after {_duration(stage.escalate_after)}, {_roles(stage.escalate_to)} too")
    return f"{people} with {_roles(stage.approvers)}" + (f" ({'; '.join(later)})" if later else "")


def _roles(roles: Iterable[str]) -> str:
    return f"role {' or '.join(roles)}"


def _name(function: object, otherwise: str) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else otherwise


def _duration(seconds: float) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((unit for unit, size in units.items() if seconds % size == 0), "second")
    count = seconds / units.get(unit, 1)
    return f"{count:.10g} {unit}{'' if count == 1 else 's'}"
