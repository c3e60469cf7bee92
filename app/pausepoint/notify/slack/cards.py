"""What Slack is told of a pause. A card with buttons shows all that the console's would, or else it has none."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Self

from sqlalchemy import Connection

from pausepoint import jsonvalue
from pausepoint.agents.agent import BaseAgent
from pausepoint.core import views
from pausepoint.core.call import Call, CancelReason, Decision, Doubt, Executor, Kind, Pause, Repeat, Verdict
from pausepoint.core.lifecycle import Status
from pausepoint.core.rules import User
from pausepoint.core.scope import ScopeKey
from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import JsonObject
from pausepoint.notify import disclosure
from pausepoint.notify.receiver import pause_link
from pausepoint.notify.slack import blocks
from pausepoint.notify.slack.blocks import bold, code, line, name, paragraph
from pausepoint.settings import Settings
from pausepoint.store import inbox

APPROVE, REJECT = "approve", "reject"

_MOST_DECISIONS = 5
_MOST_ROLES = 5
# No card holds more, so larger arguments are not even laid out.
_MOST_ARGUMENT_BYTES = 10_000
_DOUBTS = {
    Doubt.UNKNOWN_REPEAT: "An identical call may already have taken effect. Find out before you approve this one.",
    Doubt.POSSIBLE_RETRY: "The caller never got the result of an identical call, so this may be only a retry.",
}
_VERDICTS = {
    Verdict.APPROVE: "Approved",
    Verdict.OVERRIDE: "Approved with edits",
    Verdict.REJECT: "Rejected",
    Verdict.ANSWER: "Answered",
    Verdict.DIALOGUE: "Replied to",
}
_OUTCOMES = {
    Status.OPEN: "It waits for another approval.",
    Status.CLAIMED: "It is about to run.",
    Status.RUNNING: "It is running.",
    Status.SUCCEEDED: "It succeeded.",
    Status.FAILED: "It failed.",
    Status.UNKNOWN: "Its outcome is unknown. Find out what happened, and record that in Pausepoint.",
    Status.RETURNED: "It ran, and its agent did not say whether it succeeded.",
    Status.EXPIRED: "It expired, and did not run.",
}


class Facts(NamedTuple):
    """A pause, and what its card warns of for one reader."""

    key: ScopeKey
    call: Call
    pause: Pause
    repeats: tuple[Repeat, ...]
    written_since: int | None

    @classmethod
    def read(cls, connection: Connection, key: ScopeKey, call: Call, reader: User | None) -> Self:
        assert call.pause is not None
        if call.status is not Status.OPEN:
            return cls(key, call, call.pause, (), None)
        around = inbox.surroundings(connection, [inbox.Listed(key, call)], reader)
        written_since = views.written_since(call, around.written.get(key.trunk.id, 0))
        return cls(key, call, call.pause, around.repeats[call.id], written_since)


class Offer(NamedTuple):
    """What a button stands for. Slack hands it back with the click, under its signature."""

    pause_id: str
    stage: int
    # The digest of what was shown above the button.
    shown: str


class Cards:
    def __init__(self, console: str, settings: Settings, agents: Collection[BaseAgent]) -> None:
        self._console = console
        self._named = frozenset(settings.slack_agents)
        self._guarded = disclosure.guarded(agents, released=settings.send_values)
        if unknown := sorted(self._named - {agent.name for agent in agents}):
            raise ConfigurationError(f"PAUSEPOINT_SLACK_AGENTS: there is no agent named {unknown[0]!r}.")
        if guarded := sorted(self._named & self._guarded):
            raise ConfigurationError(
                f"PAUSEPOINT_SLACK_AGENTS: {guarded[0]} has `access` or is erasable, and a channel is bound by "
                "neither. To show its cards there all the same, name it in PAUSEPOINT_SEND_VALUES too."
            )

    def offer(self, facts: Facts, *, private: bool) -> Offer | None:
        """For the card in a channel, or the one that only an approver sees. None if it gets only the link."""
        if self._why_only_link(facts):
            return None
        shown = jsonvalue.fingerprint([facts.call.pause_id, list(_subject(facts, private))])
        return Offer(str(facts.call.pause_id), facts.pause.stage, shown)

    def card(self, facts: Facts, *, asks: bool, private: bool = False, bare: bool = False) -> JsonObject:
        """`asks` is whether its readers may decide now. A `bare` one has only the link, whatever the pause."""
        key, call = facts.key, facts.call
        why = "Slack could not show it whole." if bare else self._why_only_link(facts)
        parts = [paragraph([line(code(call.name[:128]), " in ", name(key.agent))])]
        if not why:
            parts.append(paragraph(_subject(facts, private)))
        is_open = call.status is Status.OPEN
        way = line(f"{why} " if why and is_open else "", self.way_to(str(call.pause_id)))
        parts.append(paragraph([*self._standing(facts), way]))
        if asks and not why and (offer := self.offer(facts, private=private)):
            value = jsonvalue.dumps(list(offer))
            approve = blocks.button("Approve", APPROVE, value, style="primary")
            parts.append(blocks.actions(approve, blocks.button("Reject", REJECT, value, style="danger")))
        summary = f"{call.name} waits for a decision" if is_open else f"{call.name}. {outcome(call)}"
        return blocks.message(f"{key.agent}: {summary}", *parts)

    def way_to(self, pause_id: str) -> JsonObject:
        return blocks.link(pause_link(self._console, pause_id), "Open it in Pausepoint")

    def _why_only_link(self, facts: Facts) -> str | None:
        call = facts.call
        # No erasure reaches Slack, so an erasable call's values leave its message as soon as they have served.
        if facts.key.agent not in self._named or (call.salt and call.status is not Status.OPEN):
            return "This agent's calls are not shown in Slack."
        if call.kind is not Kind.CONFIRMATION:
            return "It needs more than a yes or a no."
        if call.needs_signature:
            return "Approving it needs your passkey."
        too_long = call.arguments_size > _MOST_ARGUMENT_BYTES or not blocks.fits(list(_subject(facts, True)))
        return "It is too long to show whole." if too_long else None

    def _standing(self, facts: Facts) -> Iterator[JsonObject]:
        call, pause = facts.call, facts.pause
        named = facts.key.agent not in self._guarded and not call.salt
        decisions = [each for each in pause.decisions if each.verdict in _VERDICTS]
        if earlier := len(decisions[:-_MOST_DECISIONS]):
            yield line(f"Earlier approvals: {earlier}.")
        yield from (_decision(each, named) for each in decisions[-_MOST_DECISIONS:])
        if call.status is not Status.OPEN:
            yield line(bold(outcome(call)))
            return
        stages = len(pause.rules.sequence)
        yield line(
            bold("Escalated. " * pause.escalated + "It waits for "),
            *_either(pause.approvers),
            ".",
            f" Stage {pause.stage + 1} of {stages}." * (stages > 1),
            f" Approvals: {len(pause.approvals)} of {pause.quorum}." * (pause.quorum > 1),
            f" It expires at {_minute(call.expires_at)}." if call.expires_at else "",
        )


def outcome(call: Call) -> str:
    """What has become of the call. The result itself stays on the server."""
    if call.status is Status.CANCELLED:
        why = "" if call.cancel_reason is CancelReason.CANCELLED else f" ({call.cancel_reason})"
        return f"It was cancelled{why}, and did not run."
    if call.refused:
        return "It did not run."
    if call.awaits_caller:
        return "It waits for its caller to run it."
    if call.status in (Status.SUCCEEDED, Status.FAILED):
        if any(finding.by for finding in call.findings):
            return f"A person has recorded that it {call.status}."
        if call.executor is Executor.CALLER:
            return f"Its caller reports that it {call.status}."
    return _OUTCOMES.get(call.status, "It is closed.")


def _subject(facts: Facts, private: bool) -> Iterator[JsonObject]:
    """All that a decision rests on."""
    key, call = facts.key, facts.call
    if call.status is Status.OPEN:
        yield from (line(bold(f"⚠ {warning}")) for warning in _warnings(facts))
    if call.message:
        yield line(code(call.message))
    yield from _origin(key, call)
    if call.final_arguments:
        yield line(bold("Proposed by the agent" if call.edited is None else "As edited"))
        yield from blocks.values(call.final_arguments)
    if (said := call.facts) and said.details not in (None, {}):
        # Whoever asked may well be in the channel, and details are kept from them unless the policy says otherwise.
        if private or said.details_for_owner:
            yield line(bold("Checked by the server"))
            yield from blocks.values(said.details, vouched=True)
        elif call.status is Status.OPEN:
            yield line("It has details for approvers only. Approve shows them to you first.")
    for comment in call.comments:
        yield line(name(comment.name or comment.by), " commented: ", code(comment.text))


def _warnings(facts: Facts) -> Iterator[str]:
    if facts.call.restored_at is not None:
        yield views.RESTORED
    if facts.written_since:
        yield f"Messages that its owner has written since this was proposed: {facts.written_since}."
    if statuses := Counter(repeat.status for repeat in facts.repeats):
        counts = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
        yield f"Identical calls, of the same tool with the same arguments: {counts}."
    if facts.pause.doubt:
        yield _DOUBTS[facts.pause.doubt]
    hints = facts.pause.hints
    if hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True:
        yield "Its MCP server says that it can destroy or overwrite data."


def _origin(key: ScopeKey, call: Call) -> Iterator[JsonObject]:
    caller = call.caller
    who: list[str | JsonObject] = [name(call.owner_name or key.owner)]
    if caller and caller.relay:
        who += [", through ", name(caller.relay_name or caller.relay)]
    if call.member_path:
        who += [", by way of the member ", code("/".join(call.member_path))]
    yield line("Asked for by ", *who, ".")
    if call.executor is Executor.CALLER:
        yield line("It is for its caller to run.")
    if caller and caller.cwd:
        yield line("The caller says that it works in ", code(caller.cwd), ".")
    if before := views.step_before(call):
        place = "In place of " if call.is_fallback else "The step before: "
        yield line(place, code(before["tool"]), f" ({before['status']}).")
    if call.status is Status.OPEN and (fallback := views.otherwise(call)):
        yield line("If this does not start, ", code(fallback), " is proposed in its place.")


def _decision(decision: Decision, named: bool) -> JsonObject:
    who = name((named and decision.name) or decision.by)
    where = " in Slack" * (decision.via == "slack")
    return line(f"{_VERDICTS[decision.verdict]} by ", who, f"{where} at {_minute(decision.at)}.")


def _either(roles: Iterable[str]) -> list[str | JsonObject]:
    listed = list(roles)
    parts: list[str | JsonObject] = [part for role in listed[:_MOST_ROLES] for part in (" or ", name(role))]
    return [*parts[1:], " or others" * (len(listed) > _MOST_ROLES)]


def _minute(seconds: float) -> str:
    return f"{views.timestamp(seconds)[:16].replace('T', ' ')} UTC"
