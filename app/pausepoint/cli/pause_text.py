"""Pauses and conversations as lines of text. They are not yet safe to print: `visible` makes them so."""

from collections.abc import Iterator

from pausepoint.cli import answers
from pausepoint.cli.text import as_json, columns, plural, to_the_second, visible
from pausepoint.client import Pause
from pausepoint.core.answers import text_of
from pausepoint.jsonvalue import Json, JsonObject

_BRIEF = 200
_VERBS = {
    "approve": "approved",
    "override": "edited and approved",
    "reject": "rejected",
    "answer": "answered",
    "dialogue": "replied to",
    "cancel": "answered too late",
}
_CANCEL_REASONS = {
    "stale": ": the facts changed before it could run",
    "unchecked": ": it could not be checked again",
    "not_started": ": it could not be started",
    "restored": ": it had been rejected or withdrawn before a restore",
    "halted": ": an admin halted it",
    "tool_changed": ": its tool has changed",
    "superseded": ": the conversation went on",
    "thread_deleted": ": its thread was deleted",
}
_DOUBTS = {
    "unknown_repeat": "An identical call may already have taken effect. Find out before you approve this one.",
    "possible_retry": "The caller never got an identical call's result, so this may be only a retry of that one.",
}
_CUTS = {
    "stopped": "it was stopped",
    "length": "it reached the model's limit",
    "content_filter": "the provider filtered it",
    "error": "the model's stream broke",
}


def brief(text: str, limit: int = _BRIEF) -> str:
    """`text`, cut to `limit` characters with an ellipsis."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def card(pause: Pause) -> Iterator[str]:
    """What a pause asks. It is never shortened: a person must see all that they approve."""
    tool, arguments = answers.proposal(pause)
    member = f" (by {pause.data['member']})" if "member" in pause.data else ""
    yield f"== {tool}{member}" + (f": {pause.message}" if pause.message else "")
    yield from _cautions(pause)
    # A choice's arguments are its questions, which are asked one by one.
    if pause.kind != "user_feedback":
        yield from (f"   {name} = {as_json(value)}" for name, value in arguments.items())
    if (details := pause.details) is not None:
        yield "-- Facts from the server, not from the model:"
        facts = details if isinstance(details, dict) else {"Details": details}
        yield from (f"   {name}: {as_json(value)}" for name, value in facts.items())
    if pause.status == "open" and "expiresAt" in pause.data:
        yield f"   Expires at {to_the_second(pause.data['expiresAt'])}."


def _cautions(pause: Pause) -> Iterator[str]:
    if pause.repeats:
        yield f"!! {plural(len(pause.repeats), 'identical call', 'identical calls')}:"
        yield from (
            f"!!   {each['id']}  {each['status']}  {to_the_second(each['at'])}" for each in pause.repeats
        )
    if pause.status == "open" and "doubt" in pause.data:
        yield f"!! {_DOUBTS.get(pause.data['doubt'], pause.data['doubt'])}"
    if pause.status == "open" and pause.data.get("maySettle"):
        yield f"!! If it was already done, run: pausepoint settle {pause.id} succeeded"


def changes(before: JsonObject, after: JsonObject) -> Iterator[str]:
    """The arguments that an edit changed, as the lines of a diff."""
    for name in before | after:
        old, new = ([as_json(side[name])] if name in side else [] for side in (before, after))
        if old != new:
            yield from (f" - {name} = {value}" for value in old)
            yield from (f" + {name} = {value}" for value in new)


def history(pause: Pause) -> Iterator[str]:
    """What has become of a pause."""
    for decision in pause.data["decisions"]:
        verb = _VERBS.get(decision["verdict"], decision["verdict"]).capitalize()
        by = person(decision["by"], decision.get("name"))
        yield f"{verb} by {by} at {to_the_second(decision['at'])}{_noted(decision.get('note'))}"
        if "grantId" in decision:
            yield f"Later calls like it are approved by {decision['grantId']}. `pausepoint grants` lists its terms."
    if "editedArgs" in pause.data:
        yield from changes(pause.arguments, pause.data["editedArgs"])
    for finding in pause.data.get("findings", ()):
        by = person(finding["by"], finding.get("name")) if "by" in finding else "Its function"
        yield f"{by} found that it {finding['outcome']}{_noted(finding.get('detail'))}"
    if pause.status == "cancelled":
        by = f" by {pause.data['cancelledBy']}" if "cancelledBy" in pause.data else ""
        yield f"Cancelled{by}{_CANCEL_REASONS.get(pause.data.get('cancelReason', ''), '')}."
        if "blockedBy" in pause.data:
            yield f"The call {pause.data['blockedBy']} stood in its way."
    elif pause.status == "unknown" and "raised" in pause.data:
        yield f"It raised {pause.data['raised']}, and may or may not have taken effect."
    elif pause.status == "expired":
        yield "It expired."
    elif pause.status == "open" and pause.approvers:
        yield _waiting_for(pause)


def _waiting_for(pause: Pause) -> str:
    waits = f"Waits for {_deciders(pause.approvers, pause.data['quorum'])}"
    if "access" in pause.data:
        waits += f", who also has {' or '.join(pause.data['access'])}"
    if pause.data["quorum"] > 1:
        waits += f"; {sum(each.get('stage', 0) == pause.stage for each in pause.data['decisions'])} so far"
    if len(pause.stages) < 2:
        return f"{waits}."
    later = (f" Then {_deciders(s['approvers'], s['quorum'])}." for s in pause.stages[pause.stage + 1 :])
    return f"Stage {pause.stage + 1} of {len(pause.stages)}. {waits}.{''.join(later)}"


def _deciders(roles: list[str], quorum: int) -> str:
    return f"{'someone' if quorum == 1 else f'{quorum} people'} with the role {' or '.join(roles)}"


def person(user_id: str, name: str | None) -> str:
    """A name with its id beside it, since two people may share a name and some choose their own."""
    return f"{name} ({user_id})" if name and name != user_id else user_id


def table(pauses: list[Pause]) -> Iterator[str]:
    """A heading, and one short row for each pause."""
    rows = [["ID", "STATUS", "OPENED", "AGENT", "OWNER", "TOOL", "ARGUMENTS"]]
    for pause in pauses:
        tool, arguments = answers.proposal(pause)
        opened = to_the_second(pause.data["createdAt"])
        owner = pause.data.get("ownerName") or pause.data["owner"]
        status = f"{pause.status}, a repeat" if pause.repeats else pause.status
        cells = [pause.id, status, opened, pause.agent, owner, tool, as_json(arguments)]
        rows.append([brief(visible(cell), 60) for cell in cells])
    return columns(rows)


def cut_short(reason: str) -> str:
    """The notice under an answer that is incomplete."""
    return f"[This answer was cut short: {_CUTS.get(reason, reason)}.]"


def message_lines(message: JsonObject) -> Iterator[str]:
    """One message. Its later lines are indented, so that no message can pass for another speaker's."""
    role, text = message["role"], message.get("content")
    if role == "tool":
        yield result(text or message.get("error", ""))
    elif text and role in ("user", "assistant"):
        first, *rest = text_of(text).split("\n")
        yield f"{role}: {first}"
        yield from (f"  | {line}" for line in rest)
    for call in message.get("toolCalls", ()):
        yield f"  -> {call['function']['name']} {brief(call['function']['arguments'])}"


def result(content: Json) -> str:
    """A tool's result, shortened to one line."""
    return f"  <- {brief(text_of(content))}"


def _noted(note: str | None) -> str:
    return f": {as_json(note)}" if note else "."
