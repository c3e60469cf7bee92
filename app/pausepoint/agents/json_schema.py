"""Checking values against a JSON Schema that another server wrote. No reference is ever fetched.

Some of jsonschema's keywords are replaced here. Servers write patterns for JavaScript, which Python's `re` often
cannot read. And a model or a client chooses the values, so neither a pattern that backtracks nor `uniqueItems` may
take time out of proportion to them. Nor may a value be refused that the server itself would take.
"""

import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from pausepoint.jsonvalue import Json, JsonObject

# What `problems` raises for a schema with a reference or a pattern that cannot be followed,
UNREADABLE = (Unresolvable, RecursionError, re.error, regex.error)
# and for a value that would take too long to check.
TOO_COSTLY = (TimeoutError, OverflowError)

_PROBLEMS_NAMED = 5
_LONGEST_PROBLEM = 200
# What pydantic allows for, which is more than zod does.
_ROUNDING = 1e-9
# For all the patterns of one check together. An honest pattern reads megabytes in this time.
_MATCHING_SECONDS = 0.5
_seconds_left: ContextVar[float] = ContextVar("pausepoint_matching_seconds")
# The last alternative steps over other escapes, so that the end of `\\` is not read as the start of one.
_JAVASCRIPT_ONLY = regex.compile(
    r"\\u\{(?P<code>[0-9A-Fa-f]{1,6})\}|\\k<(?P<group>\w+)>|\[\^\](?![^\[]*\])|\\."
)


def is_schema(given: JsonObject) -> bool:
    """Unlike jsonschema's `check_schema`, this accepts a pattern that only JavaScript can read."""
    dialect = _dialect(given)
    try:
        return dialect(dialect.META_SCHEMA, registry=Registry()).is_valid(given)
    except (TypeError, AttributeError, RecursionError):
        return False


def validator_of(schema: JsonObject) -> Validator:
    """For `problems`. The schema must have passed `is_schema`."""
    # Where jsonschema meets `$schema`, as through a reference to the root, it returns to its own keywords.
    body = {key: value for key, value in schema.items() if key != "$schema"}
    # The default registry would fetch a remote $ref.
    return _with_our_keywords(_dialect(schema))(body, registry=Registry())


def problems(validator: Validator, value: Json, *path: str) -> str:
    """The first few things wrong with `value`, each with its place below `path`. Empty if it is valid."""
    _seconds_left.set(_MATCHING_SECONDS)
    errors = islice(validator.iter_errors(value), _PROBLEMS_NAMED)
    return "; ".join(_explain(best_match([error]), path) for error in errors)


def _explain(error: ValidationError, path: tuple[str, ...]) -> str:
    place = ".".join(str(part)[:80] for part in (*path, *error.absolute_path))
    message = error.message
    if len(message) > _LONGEST_PROBLEM:
        # It begins with the value, and ends with what is wanted.
        message = f"{message[: _LONGEST_PROBLEM // 4]}…{message[-_LONGEST_PROBLEM * 3 // 4 :]}"
    return f"{place}: {message}" if place else message


def _dialect(schema: JsonObject) -> type[Validator]:
    # `$schema` may be of any type, or a malformed URL.
    with suppress(TypeError, AttributeError, ValueError):
        return validator_for(schema, default=Draft202012Validator)
    return Draft202012Validator


@cache
def _with_our_keywords(dialect: type[Validator]) -> type[Validator]:
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
        "type": partial(_or_null, dialect.VALIDATORS["type"]),
        "enum": partial(_or_null, dialect.VALIDATORS["enum"]),
    }
    extended: type[Validator] = extend(dialect, keywords)  # type: ignore[no-untyped-call]
    return extended


def _pattern(validator: Any, pattern: str, value: Json, schema: JsonObject) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, by_pattern: JsonObject, value: Json, schema: JsonObject
) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        for pattern, subschema in by_pattern.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], subschema, path=name, schema_path=pattern)


def _additional_properties(
    validator: Any, additional: Json, value: Json, schema: JsonObject
) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        patterns = schema.get("patternProperties", ())
        unmatched = {name: value[name] for name in value if not any(_matches(p, name) for p in patterns)}
        stock: Any = Draft202012Validator.VALIDATORS["additionalProperties"]
        yield from stock(validator, additional, unmatched, {"properties": schema.get("properties", {})})


def _unique_items(validator: Any, unique: bool, value: Json, schema: JsonObject) -> Iterator[ValidationError]:
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _multiple_of(validator: Any, step: float, value: Json, schema: JsonObject) -> Iterator[ValidationError]:
    """In floats, 19.99 is no multiple of 0.01. Servers allow for that, and so for sums such as 0.1 + 0.2."""
    if not validator.is_type(value, "number"):
        return
    if isinstance(value, int) and isinstance(step, int):
        fits = value % step == 0
    else:
        fits = math.isclose(value, round(value / step) * step, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
    if not fits:
        yield ValidationError(f"{value!r} is not a multiple of {step!r}")


def _or_null(
    stock: Any, validator: Any, wanted: Json, value: Json, schema: JsonObject
) -> Iterator[ValidationError]:
    """Servers that are made from an OpenAPI document say `nullable`, which JSON Schema lacks."""
    if value is not None or schema.get("nullable") is not True:
        yield from stock(validator, wanted, value, schema)


def _hashable(value: Json) -> object:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    # Python's True equals 1, and JSON's does not.
    return (bool, value) if isinstance(value, bool) else value


def _matches(pattern: str, text: str) -> bool:
    compiled, left = _compiled(pattern), _seconds_left.get()
    if left <= 0:
        raise TimeoutError
    began = time.thread_time()
    found = compiled.search(text, timeout=left)
    _seconds_left.set(left - (time.thread_time() - began))
    return found is not None


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    return regex.compile(_JAVASCRIPT_ONLY.sub(_in_python, pattern))


def _in_python(token: Any) -> str:
    if token["code"]:
        return f"\\U{token['code']:0>8}"
    if token["group"]:
        return f"(?P={token['group']})"
    return r"[\s\S]" if token[0] == "[^]" else str(token[0])
