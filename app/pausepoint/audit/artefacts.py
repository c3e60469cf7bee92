"""Values as CHAP can hash and patch them.

CHAP's only numbers are integers below 2^53. Any other number is written as a string, and its JSON Pointer is
listed under "numbers" beside it, so 19.99 and "19.99" have different digests.
"""

import math
from contextlib import suppress

from pausepoint import jsonvalue
from pausepoint.jsonvalue import Json, JsonObject

_NUMBERS = "numbers"
_MAX_INTEGER = 2**53 - 1
_REFUSED_IN_PATHS = frozenset({"__proto__", "constructor", "prototype"})
# The coordinator allows 1,000, but walks the whole artefact after each one while the workspace is locked.
_MAX_OPERATIONS = 50
_MAX_DIFF_BYTES = 500_000


def pack(fields: JsonObject) -> JsonObject:
    """A copy in which each number that CHAP lacks is a string. `unpack` undoes it."""
    pointers: list[str] = []
    packed: JsonObject = _without_numbers(fields, "", pointers)
    if pointers:
        packed[_NUMBERS] = sorted(pointers)
    return packed


def unpack(packed: JsonObject) -> JsonObject:
    fields: JsonObject = jsonvalue.copy(packed)
    for pointer in fields.pop(_NUMBERS, ()):
        parent, key = locate(fields, pointer)
        # An integer too long for Python to parse stays as its digits.
        with suppress(ValueError):
            parent[key] = jsonvalue.loads(parent[key])
    return fields


def locate(document: Json, pointer: str) -> tuple[Json, str | int]:
    """The container that holds what a JSON Pointer names, and the key in it."""
    parent: Json = [document]
    key: str | int = 0
    for part in pointer.split("/")[1:]:
        parent = parent[key]
        key = int(part) if isinstance(parent, list) else part.replace("~1", "/").replace("~0", "~")
    return parent, key


def pack_message(message: Json) -> Json:
    """A turn's artefact is its bare message, as in chap-ag2, wherever that can be read back."""
    packed = pack({"message": message})
    bare = packed["message"]
    return packed if _NUMBERS in packed or bare is None or _is_packed_message(bare) else bare


def unpack_message(artefact: Json) -> JsonObject:
    return unpack(artefact) if _is_packed_message(artefact) else {"message": artefact}


def diff(before: Json, after: Json) -> list[JsonObject]:
    """An RFC 6902 patch that the coordinator accepts. Where it refuses a path, the parent is replaced."""
    patch = _changes(before, after, "")
    return patch if len(jsonvalue.encode(patch)) <= _MAX_DIFF_BYTES else _replacing("", after)


def _changes(before: Json, after: Json, path: str) -> list[JsonObject]:
    if jsonvalue.same(before, after):
        return []
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before_by_key, after_by_key = ({str(i): item for i, item in enumerate(v)} for v in (before, after))
    elif isinstance(before, dict) and isinstance(after, dict):
        before_by_key, after_by_key = before, after
    else:
        return _replacing(path, after)
    patch: list[JsonObject] = []
    for key in before_by_key | after_by_key:
        child = _pointer(path, key)
        changes: list[JsonObject]
        if key not in after_by_key:
            changes = [{"op": "remove", "path": child}]
        elif key not in before_by_key:
            changes = [{"op": "add", "path": child, "value": after_by_key[key]}]
        else:
            changes = _changes(before_by_key[key], after_by_key[key], child)
        patch += changes
        if (changes and key in _REFUSED_IN_PATHS) or len(patch) > _MAX_OPERATIONS:
            return _replacing(path, after)
    return patch


def _replacing(path: str, value: Json) -> list[JsonObject]:
    return [{"op": "replace", "path": path, "value": value}]


def _without_numbers(value: Json, path: str, pointers: list[str]) -> Json:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: _without_numbers(child, _pointer(path, key), pointers) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_without_numbers(child, f"{path}/{index}", pointers) for index, child in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such number, and the stored call has null for it too.
        return None
    if isinstance(value, float) or (isinstance(value, int) and abs(value) > _MAX_INTEGER):
        pointers.append(path)
        return jsonvalue.dumps(value)
    return value


def _pointer(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"


def _is_packed_message(value: Json) -> bool:
    return isinstance(value, dict) and "message" in value
