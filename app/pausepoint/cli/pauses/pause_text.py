"""Pauses and conversations as lines of text. They are not yet safe to print: `visible` makes them so."""

from collections.abc import Iterator

from pausepoint.cli.pauses import reviews
from pausepoint.cli.text import as_json, to_the_second, visible
from pausepoint.client import Pause
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.answers import text_of

_BRIEF = 200
_VERBS = {
    "approve": "approved",
    "override": "edited and approved",
    "reject": "rejected",
    "answer": "answered",
    "dialogue": "replied to",
    "cancel": "answered too late",
}


def brief(text: str, limit: int = _BRIEF) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def card(pause: Pause) -> Iterator[str]:
    """Never shortened: a person must see all that they approve."""
    tool, arguments = reviews.proposal(pause)
    member = f" (by {pause.data['member']})" if "member" in pause.data else ""
    yield f"== {tool}{member}" + (f": {pause.message}" if pause.message else "")
    # A choice's arguments are its questions, which are asked one by one.
    if pause.kind != "user_feedback":
        yield from (f"   {name} = {as_json(value)}" for name, value in arguments.items())
    if pause.status == "open" and "expiresAt" in pause.data:
        yield f"   Expires at {to_the_second(pause.data['expiresAt'])}."


def changes(before: JsonObject, after: JsonObject) -> Iterator[str]:
    for name in before | after:
        old, new = ([as_json(side[name])] if name in side else [] for side in (before, after))
        if old != new:
            yield from (f" - {name} = {value}" for value in old)
            yield from (f" + {name} = {value}" for value in new)


def waiting_for(pause: Pause) -> str:
    roles, quorum = " or ".join(pause.data["approvers"]), pause.data["quorum"]
    if quorum == 1:
        return f"Waits for someone with the role {roles}."
    return f"Waits for {quorum} people with the role {roles}; {len(pause.data['decisions'])} so far."


def history(pause: Pause) -> Iterator[str]:
    """What has become of a pause."""
    for decision in pause.data["decisions"]:
        verb = _VERBS.get(decision["verdict"], decision["verdict"]).capitalize()
        yield f"{verb} by {decision['by']} at {to_the_second(decision['at'])}{_noted(decision.get('note'))}"
    if "editedArgs" in pause.data:
        yield from changes(pause.arguments, pause.data["editedArgs"])
    for finding in pause.data.get("findings", ()):
        yield f"{finding.get('by', 'Its function')} found that it {finding['outcome']}{_noted(finding.get('detail'))}"
    if pause.status == "open" and pause.data["approvers"]:
        yield waiting_for(pause)


def table(pauses: list[Pause]) -> Iterator[str]:
    rows = [["ID", "STATUS", "OPENED", "AGENT", "OWNER", "TOOL", "ARGUMENTS"]]
    for pause in pauses:
        tool, arguments = reviews.proposal(pause)
        cells = [
            pause.id,
            pause.status,
            to_the_second(pause.data["createdAt"]),
            pause.agent,
            pause.data["owner"],
            tool,
        ]
        rows.append([brief(visible(cell), 60) for cell in (*cells, as_json(arguments))])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def message_lines(message: JsonObject) -> Iterator[str]:
    """Later lines are indented, so that no message can pass for another speaker's."""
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
    return f"  <- {brief(text_of(content))}"


def _noted(note: str | None) -> str:
    return f": {as_json(note)}" if note else "."
