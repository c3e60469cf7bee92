"""An announcement's title and text, from the facts that were queued. Nothing here does I/O."""

from collections.abc import Iterator

from pausepoint import jsonvalue
from pausepoint.jsonvalue import JsonObject
from pausepoint.notify.receiver import pause_link

_MOST_LISTED = 10
_LONGEST_TEXT = 200
# Chat services read mentions, links and formatting out of any text, and each has escapes of its own. So the
# characters that begin them are replaced by ones that look alike and mean nothing.
_LOOKALIKES = str.maketrans("@&<>[]*`~|", "\uff20\uff06\u2039\u203a\uff3b\uff3d\u2217\u02cb\u223c\u2223")


def inert(text: str) -> str:
    """Someone else's text as one short line, which mentions nobody and has no markup."""
    line = "".join(c if c.isprintable() else " " for c in text[:_LONGEST_TEXT])
    return line.translate(_LOOKALIKES).replace("://", ":\u2215\u2215") + "…" * (len(text) > _LONGEST_TEXT)


def title(occasion: str, pauses: list[JsonObject]) -> str:
    first = pauses[0]
    what = f"{inert(first['tool'])} waits" if len(pauses) == 1 else f"{len(pauses)} calls wait"
    return f"{occasion}{first['agent']}: {what} for a decision"


def bodies(pauses: list[JsonObject], console: str | None) -> Iterator[str]:
    """Ever shorter texts: they list fewer and fewer pauses, and the last is only the way to the first pause."""
    asked = f"Asked for by {inert(pauses[0].get('ownerName') or pauses[0]['owner'])}."
    listed = ["\n".join(_lines(pause, console)) for pause in pauses[:_MOST_LISTED]]
    for count in range(len(listed), 0, -1):
        rest = [f"The inbox has {len(pauses) - count} more."] if count < len(pauses) else []
        yield "\n\n".join([asked, *listed[:count], *rest])
    yield _way_to(pauses[0], console)


def _lines(pause: JsonObject, console: str | None) -> Iterator[str]:
    roles = " or ".join(pause["approvers"]) or "its owner"
    yield f"{inert(pause['tool'])} waits for {inert(roles)}."
    if "message" in pause:
        yield f'Message: "{inert(pause["message"])}"'
    if "arguments" in pause:
        yield f"Arguments: {inert(jsonvalue.dumps(pause['arguments']))}"
    if "expiresAt" in pause:
        yield f"It expires at {pause['expiresAt'][:16].replace('T', ' ')} UTC."
    yield _way_to(pause, console)


def _way_to(pause: JsonObject, console: str | None) -> str:
    return pause_link(console, pause["id"]) if console else f"pausepoint inbox {pause['id']}"
