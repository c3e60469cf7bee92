"""What makes two of an agent's calls the same action, and what makes them rest on the same facts."""

import hashlib
import re

from pausepoint import digits, jsonvalue
from pausepoint.core.call import Call, Gating, Kind
from pausepoint.jsonvalue import Json

# A number that has a shorter spelling, such as 10.00. As a version, 1.10 is not 1.1; as an amount, it is.
_PADDED = re.compile(r"[eE]|\.[0-9]*0$")


def of_actions(agent: str, call: Call) -> list[str]:
    """One digest for each thing that the call would do. Calls that share a digest are repeats of each other.

    There are none for a call whose repeats nobody is shown: one with no gate, unless its outcome is unknown, and
    one that the server does not carry out.
    """
    if not is_watched(call):
        return []
    actions = [(call.name, call.final_arguments)]
    if call.tool.wraps:
        # An AG2 turn shows one call as an object, and several as a list.
        shown = call.final_arguments["message"]
        actions = [
            (each["tool"], each["arguments"]) for each in (shown if isinstance(shown, list) else [shown])
        ]
    # Where nobody knows whether a text is an amount, the call is a repeat under either reading.
    readings = (True, False) if call.has_amounts is None else (call.has_amounts,)
    return sorted(
        {_digest(agent, tool, _by_value(given, amounts)) for tool, given in actions for amounts in readings}
    )


def is_watched(call: Call) -> bool:
    """Whether `of_actions` gives anything, which this tells without hashing the arguments."""
    if call.kind in (Kind.EXTERNAL, Kind.USER_FEEDBACK) or (call.kind is Kind.TURN and not call.tool.wraps):
        return False
    return call.tool.gate is not Gating.NONE or call.pause_id is not None


def of_basis(agent: str, basis: Json) -> str:
    """A `Decimal` in a basis is stored as a text. Taking other texts for numbers can only make a call wait."""
    return _digest(agent, _by_value(basis, amounts=True))


def same_basis(left: Json, right: Json) -> bool:
    """Whether calls with these two bases wait for each other."""
    return of_basis("", left) == of_basis("", right)


def _by_value(value: Json, amounts: bool) -> object:
    """With each text that spells a number as that number, so that "10.00", "10" and 10 are one amount."""
    if isinstance(value, dict):
        return {name: _by_value(item, amounts) for name, item in value.items()}
    if isinstance(value, list):
        return [_by_value(item, amounts) for item in value]
    number = digits.by_value(value) if isinstance(value, str) else None
    return number if number is not None and (amounts or not _PADDED.search(value)) else value


def _digest(*parts: Json) -> str:
    return hashlib.sha256(jsonvalue.canonical(list(parts))).hexdigest()[:32]
