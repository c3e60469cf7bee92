"""Arguments as a model meant them, where it wrote a value as JSON text, or null for one that it does not give."""

from collections.abc import Callable
from typing import TypeVar

from pausepoint import digits, jsonvalue
from pausepoint.core.recordable import MAX_DEPTH
from pausepoint.core.subschemas import Place
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject

T = TypeVar("T")

_KINDS: dict[type, str] = {list: "array", dict: "object", bool: "boolean", type(None): "null"}
# Some models' servers write these as Python does.
_SPELLINGS = {"True": "true", "False": "false", "None": "null"}


def leniently(
    validate: Callable[[JsonObject], T], arguments: JsonObject, schema: JsonObject
) -> tuple[JsonObject, T]:
    """The arguments as `schema` means them, and what `validate` made of those. Raises `InvalidValue`.

    Arguments that are valid as they were sent are never changed.
    """
    try:
        return arguments, validate(arguments)
    except InvalidValue:
        meant = _meant(arguments, Place(schema), MAX_DEPTH)
        if meant == arguments or jsonvalue.deeper_than(meant, MAX_DEPTH):
            raise
    return meant, validate(meant)


def _meant(value: Json, place: Place, depth: int) -> Json:
    if depth == 0:
        return value
    if isinstance(value, str) and not place.takes("string"):
        value = _decoded(value, place)
    if isinstance(value, list) and place.takes("array"):
        return [_meant(item, place.item(index), depth - 1) for index, item in enumerate(value)]
    if isinstance(value, dict) and place.takes("object"):
        return {
            name: _meant(item, place.member(name), depth - 1)
            for name, item in value.items()
            if item is not None or place.member(name).takes("null") or not place.may_omit(name)
        }
    return value


def _decoded(text: str, place: Place) -> Json:
    """What the text is as JSON, if that is of a type that may stand here."""
    try:
        value = jsonvalue.loads(_SPELLINGS.get(text, text))
    except ValueError:
        return text
    kind = _KINDS.get(type(value))
    fits = place.takes(kind) if kind else place.is_numeric and digits.exact(value) is not None
    return value if fits else text
