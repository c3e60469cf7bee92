"""What to say about a name that is not there."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMED = 20


def suggest(name: str, known: Iterable[str], *, otherwise: str | None = None) -> str:
    """A sentence: the nearest of `known`, or else `otherwise`, or else all of them."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {_shown(by_lower[close[0]])}?"
    names = sorted(by_lower.values())
    if otherwise or not names:
        return otherwise or "There is none to choose from."
    more = " and more" if len(names) > _MOST_NAMED else ""
    return f"Choose from {', '.join(map(_shown, names[:_MOST_NAMED]))}{more}."


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)
