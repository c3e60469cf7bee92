"""JSON as the whole project reads, writes and compares it."""

import hashlib
import json
import re
from typing import Any, TypeAlias

import pydantic_core

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
# The escape of a first half that no second half follows, or of a second half that follows no first.
_LONE_HALF = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F][0-9a-fA-F]{2})"
)
# Mending takes memory for each. A text with more was not cut by accident, and is refused.
_MOST_HALVES = 100_000


def loads(text: str | bytes) -> Json:
    """Parse strict JSON, or raise `ValueError`.

    Browsers cut strings between the halves of an emoji. Such a half becomes U+FFFD, since refusing it
    would refuse every later request that repeats the history.
    """
    data = text if isinstance(text, bytes) else well_formed(text).encode()
    try:
        return pydantic_core.from_json(data, allow_inf_nan=False)
    except ValueError:
        if b"\xff" in data:
            raise
    # Mended as bytes, since each copy of a large text can take four times its size. Meanwhile a byte that
    # UTF-8 never has stands for each escaped backslash, so that every backslash left begins an escape.
    mended = _LONE_HALF.sub(rb"\\ufffd", data.replace(b"\\\\", b"\xff"), count=_MOST_HALVES)
    return pydantic_core.from_json(mended.replace(b"\xff", b"\\\\"), allow_inf_nan=False)


def dumps(value: Json) -> str:
    return encode(value).decode()


def encode(value: Json) -> bytes:
    # A literal such as 1e999 parses as infinity; JavaScript writes that as null too.
    return pydantic_core.to_json(value, inf_nan_mode="null")


def plain(value: object) -> Json:
    """A deep copy of a value that must be JSON already. Raises `ValueError` when it is not."""
    try:
        return pydantic_core.from_json(well_formed(json.dumps(value, allow_nan=False, ensure_ascii=False)))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def copy(value: Json) -> Json:
    """A deep copy. Unlike `plain`, it converts whatever pydantic can write as JSON, such as a date."""
    return pydantic_core.from_json(encode(value))


def well_formed(text: str) -> str:
    """The text with U+FFFD for each surrogate, which UTF-8 cannot encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def same(left: Json, right: Json) -> bool:
    """Equality as JSON has it: `1` is `1.0`, but is not `true`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def fingerprint(value: Json) -> str:
    """A short hash that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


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


def diff(before: Json, after: Json) -> list[JsonObject]:
    """An RFC 6902 patch that is known to turn `before` into exactly `after`."""
    if same(before, after):
        return []
    import jsonpatch

    try:
        patch: list[JsonObject] = jsonpatch.make_patch(before, after).patch
        if same(jsonpatch.apply_patch(before, copy(patch)), after):
            return patch
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError, TypeError):
        pass
    return [{"op": "replace", "path": "", "value": after}]
