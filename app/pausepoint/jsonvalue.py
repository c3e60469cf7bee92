"""JSON as the whole project reads, writes and compares it."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any, TypeAlias

import pydantic_core
from pydantic import BaseModel

from pausepoint import digits
from pausepoint.digits import MARK, MARKING, Number, unmark

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

# About what a small value takes in memory, however short its text is.
BYTES_PER_VALUE = 100

_SURROGATE = re.compile("[\ud800-\udfff]")
# The escape of a first half that no second half follows, or of a second half that follows no first.
_LONE_HALF = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F][0-9a-fA-F]{2})"
)
# Mending takes memory for each. A text with more was not cut by accident, and is refused.
_MOST_HALVES = 100_000
_EXACT = json.JSONDecoder(parse_float=digits.read_float)
_ANY = pydantic_core.SchemaSerializer(pydantic_core.core_schema.any_schema())


def loads(text: str | bytes, *, exact: bool = True) -> Json:
    """Parse strict JSON, or raise `ValueError`. Numbers keep their digits, unless `exact` is false.

    Browsers cut strings between the halves of an emoji. Such a half becomes U+FFFD, since refusing it
    would refuse every later request that repeats the history.
    """
    data = text if isinstance(text, bytes) else well_formed(text).encode()
    try:
        value = pydantic_core.from_json(data, allow_inf_nan=False)
    except ValueError:
        if b"\xff" in data:
            raise
        data = without_lone_halves(data)
        value = pydantic_core.from_json(data, allow_inf_nan=False)
    # Only the slower parser gives a number's text, and most documents have nothing but integers.
    return _EXACT.decode(data.decode()) if exact and has_float(value) else value


def without_lone_halves(data: bytes) -> bytes:
    """JSON in UTF-8, with U+FFFD for each escaped half of a surrogate pair that lacks its other half."""
    # Mended as bytes, since each copy of a large text can take four times its size. Meanwhile a byte that
    # UTF-8 never has stands for each escaped backslash, so that every backslash left begins an escape.
    mended = _LONE_HALF.sub(rb"\\ufffd", data.replace(b"\\\\", b"\xff"), count=_MOST_HALVES)
    return mended.replace(b"\xff", b"\\\\")


def dumps(value: Json) -> str:
    return encode(value).decode()


def encode(value: Json) -> bytes:
    # A literal such as 1e999 parses as infinity; JavaScript writes that as null too.
    return unmark(pydantic_core.to_json(value, inf_nan_mode="null", context=MARKING))


def plain(value: object) -> Json:
    """A deep copy of a value that must be JSON already. Raises `ValueError` when it is not."""
    try:
        text = well_formed(json.dumps(value, allow_nan=False, ensure_ascii=False))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if any(type(number) is Number for number in _floats(value)):
        return copy(value)
    return pydantic_core.from_json(text)


def copy(value: Json) -> Json:
    """A deep copy. Unlike `plain`, it converts whatever pydantic can write as JSON, such as a date."""
    written = pydantic_core.to_json(value, inf_nan_mode="null", context=MARKING)
    return loads(unmark(written)) if MARK in written else pydantic_core.from_json(written)


def well_formed(text: str) -> str:
    """The text with U+FFFD for each surrogate, which UTF-8 cannot encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def same(left: Json, right: Json) -> bool:
    """Equality as JSON has it: `1` is `1.0`, but is not `true`, and every digit counts."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if type(left) is Number or type(right) is Number:
        return digits.exact(left) == digits.exact(right)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def canonical(value: object) -> bytes:
    """Bytes that are equal for values that are equal, whatever the order of keys and however a number is written.

    A `Decimal` counts as a number. Anything else that is not JSON counts as what pydantic writes for it, and
    raises `ValueError` if it writes nothing.
    """
    if isinstance(value, str | bool | None):
        return pydantic_core.to_json(value)
    if isinstance(value, dict):
        members = [canonical(key) + b":" + canonical(item) for key, item in value.items()]
        return b"{%b}" % b",".join(sorted(members))
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(canonical, value))
    if (number := digits.exact(value)) is not None:
        return digits.shortest(number).encode()
    if isinstance(value, set | frozenset):
        return b"[%b]" % b",".join(sorted(map(canonical, value)))
    if isinstance(value, BaseModel) or is_dataclass(value):
        return canonical(_ANY.to_python(value, by_alias=True))
    return canonical(copy(value))


def fingerprint(value: Json) -> str:
    """A short hash that does not depend on the order of keys. These are stored, so it must never change."""
    text = json.dumps(value, sort_keys=True)
    # That text has floats. Digits that they lack are added, so that two long numbers are told apart.
    if any(type(number) is Number and not same(number, float(number)) for number in _floats(value)):
        text += canonical(value).decode()
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def has_float(value: Json) -> bool:
    """Whether it holds a number that was written with a fraction or an exponent."""
    return next(_floats(value), None) is not None


def _floats(value: Json) -> Iterator[float]:
    waiting = [value]
    for node in waiting:
        kind = type(node)
        if kind is dict:
            waiting += node.values()
        elif kind is list:
            waiting += node
        elif kind is float or kind is Number:
            yield node


def deeper_than(value: Json, limit: int) -> bool:
    """Whether objects and arrays nest more than `limit` levels. It does not recurse, so any depth is safe."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            return False
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
