"""Reading a request's JSON, with errors that name the place."""

from typing import Any, TypeVar

from pausepoint import jsonvalue
from pausepoint.errors import InvalidRequest
from pausepoint.jsonvalue import Json, JsonObject

T = TypeVar("T")

_NAMES: dict[type, str] = {str: "a string", list: "an array", dict: "an object"}


def read_object(body: bytes, max_depth: int, *, exact: bool = True) -> JsonObject:
    try:
        value = jsonvalue.loads(body.decode("utf-8-sig"), exact=exact)
    except UnicodeDecodeError:
        raise InvalidRequest("The body must be UTF-8 text, not UTF-16 or a Windows code page.") from None
    except ValueError as error:
        raise InvalidRequest(f"The body is not valid UTF-8 JSON: {error}.") from None
    if jsonvalue.deeper_than(value, max_depth):
        raise InvalidRequest(f"The body's JSON is nested more than {max_depth} levels deep.")
    return expect(value, dict, "The body")


def expect(value: Json, kind: type[T], path: str) -> T:
    if not isinstance(value, kind):
        raise InvalidRequest(f"{path} must be {_NAMES[kind]}.")
    return value


def required(parent: JsonObject, key: str, kind: type[T], path: str = "") -> T:
    if parent.get(key) is None:
        raise InvalidRequest(f"{path}{key} is missing; it must be {_NAMES[kind]}.")
    return expect(parent[key], kind, path + key)


def optional(parent: JsonObject, path: str = "", **kinds: type[Any]) -> JsonObject:
    """Those of the named fields that are there. Null counts as absent."""
    return {
        key: expect(parent[key], kind, path + key)
        for key, kind in kinds.items()
        if parent.get(key) is not None
    }


def objects(parent: JsonObject, key: str, path: str = "") -> list[tuple[str, JsonObject]]:
    """An optional array of objects, each with the prefix of its fields' paths."""
    items = optional(parent, path, **{key: list}).get(key, [])
    return [(f"{path}{key}[{n}].", expect(item, dict, f"{path}{key}[{n}]")) for n, item in enumerate(items)]
