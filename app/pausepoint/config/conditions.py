"""`when.amount.above = 100`: tests on a call's arguments, as data."""

import json
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pausepoint.agents.context import RunContext
from pausepoint.agents.mcp.spelling import suggest
from pausepoint.config.mistakes import Key, Mistakes, dotted
from pausepoint.jsonvalue import Json, JsonObject

_ORDERS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}
_MEMBERSHIPS: dict[str, Callable[[Any, Any], bool]] = {
    "one_of": lambda value, listed: value in listed,
    "not_one_of": lambda value, listed: value not in listed,
}
_TESTS = {**_ORDERS, "equals": operator.eq, "not_equals": operator.ne, **_MEMBERSHIPS}
_EXAMPLE = "Write when.ARGUMENT.TEST = VALUE, as in when.amount.above = 100."


@dataclass(frozen=True, slots=True)
class Comparison:
    path: tuple[str, ...]
    test: str
    operand: Json
    # Before variables were filled in.
    shown: str

    def asks(self, arguments: JsonObject) -> bool:
        value: Json = arguments
        for name in self.path:
            value = value.get(name) if isinstance(value, dict) else None
        sample = self.operand[0] if self.test in _MEMBERSHIPS else self.operand
        return _type(value) != _type(sample) or bool(_TESTS[self.test](value, self.operand))

    def __str__(self) -> str:
        words = {"equals": "", "not_equals": "not "}.get(self.test, f"{self.test.replace('_', ' ')} ")
        return f"{dotted(self.path)} is {words}{self.shown}"


@dataclass(frozen=True, slots=True)
class Condition:
    """Asks if any comparison holds, or cannot be made."""

    comparisons: tuple[Comparison, ...]

    async def __call__(self, ctx: RunContext, arguments: JsonObject) -> bool:
        return any(comparison.asks(arguments) for comparison in self.comparisons)

    def __str__(self) -> str:
        return " or ".join(map(str, self.comparisons))


def read_condition(when: object, key: Key, mistakes: Mistakes) -> Condition:
    comparisons = []
    for path, operand in _leaves(when, ()):
        if problem := _problem(path, operand):
            mistakes.add((*key, *path), problem)
        else:
            shown = json.dumps(_quoted(operand, mistakes), ensure_ascii=False)
            comparisons.append(Comparison(path[:-1], path[-1], operand, shown))
    return Condition(tuple(comparisons))


def _leaves(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves(item, (*path, name))
    else:
        yield path, value


def _problem(path: tuple[str, ...], operand: object) -> str | None:
    if len(path) < 2:
        return f"is not a condition. {_EXAMPLE}"
    test = path[-1]
    if test not in _TESTS:
        return f"unknown test. {suggest(test, _TESTS)}"
    if test in _ORDERS:
        return None if _type(operand) == "number" else "must be a number. Write it without quotes."
    if test in _MEMBERSHIPS:
        types = {_type(item) for item in operand} if isinstance(operand, list) else set()
        return (
            None
            if len(types) == 1 and None not in types
            else 'must be a list of one type, such as ["a", "b"].'
        )
    return None if _type(operand) else "must be a string, a number or a boolean. For several, use one_of."


def _type(value: object) -> str | None:
    """None for what cannot be compared."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return "number"
    return "string" if isinstance(value, str) else None


def _quoted(operand: Json, mistakes: Mistakes) -> Json:
    if isinstance(operand, list):
        return [_quoted(item, mistakes) for item in operand]
    return mistakes.quote(operand) if isinstance(operand, str) else operand
