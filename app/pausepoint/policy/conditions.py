"""Tests on a call's arguments, as data: `{"amount": {"at_most": 50}}`. TOML rules and grants both use them."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pausepoint.jsonvalue import Json, JsonObject

_ORDERS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}
_MEMBERSHIPS: dict[str, Callable[[Any, Any], bool]] = {
    "one_of": lambda value, listed: value in listed,
    "not_one_of": lambda value, listed: value not in listed,
}
TESTS = {**_ORDERS, "equals": operator.eq, "not_equals": operator.ne, **_MEMBERSHIPS}


@dataclass(frozen=True, slots=True)
class Comparison:
    """One test of the argument at `path`."""

    path: tuple[str, ...]
    test: str
    operand: Json

    def holds(self, arguments: JsonObject) -> bool | None:
        """None if the argument is missing or of another type. The caller decides which way is safe."""
        value = value_at(arguments, self.path)
        sample = self.operand[0] if self.test in _MEMBERSHIPS else self.operand
        return bool(TESTS[self.test](value, self.operand)) if type_of(value) == type_of(sample) else None


def leaves(table: JsonObject, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Each value in nested objects, with the keys that lead to it.

    An empty object inside `table` counts as a value, so that `{"amount": {}}` can be refused as no condition.
    """
    for name, item in table.items():
        if isinstance(item, dict) and item:
            yield from leaves(item, (*path, name))
        else:
            yield (*path, name), item


def problem(test: str, operand: object) -> str | None:
    """What is wrong with the operand of one of `TESTS`, if anything."""
    if test in _ORDERS:
        return None if type_of(operand) == "number" else "must be a number. Write it without quotes."
    if test in _MEMBERSHIPS:
        types = {type_of(item) for item in operand} if isinstance(operand, list) else set()
        one_type = len(types) == 1 and None not in types
        return None if one_type else 'must be a list of one type, such as ["a", "b"].'
    return None if type_of(operand) else "must be a string, a number or a boolean. For several, use one_of."


def value_at(arguments: Json, path: tuple[str, ...]) -> Json:
    """The value that these keys lead to, or None."""
    for name in path:
        arguments = arguments.get(name) if isinstance(arguments, dict) else None
    return arguments


def type_of(value: object) -> str | None:
    """The JSON type of a value that a test can compare, and None for any other."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return "number"
    return "string" if isinstance(value, str) else None
