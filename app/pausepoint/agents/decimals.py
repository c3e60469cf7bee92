"""A function's `Decimal` parameters: giving them a JSON number's own digits, and giving them to rules."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from pausepoint import digits, jsonvalue
from pausepoint.core.subschemas import Place, takes
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.policy import values


class _Marking(GenerateJsonSchema):
    """In JSON Schema, `Decimal` looks like `float | str`. This gives it a type of its own."""

    def generate_inner(self, schema: Any) -> JsonObject:
        # A `Decimal` may have been given a schema of the user's own, such as that of a plain number.
        inner = schema
        while inner["type"] in ("function-before", "function-after", "function-wrap"):
            inner = inner["schema"]
        is_decimal = inner["type"] == "decimal" and "ref" not in schema
        return self.decimal_schema(inner) if is_decimal else super().generate_inner(schema)

    def decimal_schema(self, schema: Any) -> JsonObject:
        return {"type": "decimal"}


class Decimals:
    """Where the values that `adapter` validates have a `Decimal`."""

    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        schema = adapter.json_schema(schema_generator=_Marking)
        self._place = Place(schema) if b'"type":"decimal"' in jsonvalue.encode(schema) else None

    def as_text(self, given: Json) -> Json:
        """With each number that is meant for a `Decimal` as text, since pydantic reads numbers as floats."""
        if self._place is None or not jsonvalue.has_float(given):
            return given
        return self._place.map(given, lambda v, place: _as_text(v, place) if isinstance(v, float) else v)

    def all_as_text(self, given: Json) -> Json:
        """Like `as_text`, for integers too, such as the default in `tip: Decimal = 0`."""
        return self._place.map(given, _as_text) if self._place else given


def _as_text(value: Json, place: Place) -> Json:
    if (number := digits.exact(value)) is None or not place.takes("decimal"):
        return value
    # In a union, another kind of number takes it first, and a string would take the text.
    rivals = ("string", "number", "integer") if isinstance(value, int) else ("string", "number")
    # A `Literal` or an enum of texts, such as "all", could take neither.
    open_ended = [
        each for each in place.options if each.get("type") != "string" or not {"const", "enum"} & each.keys()
    ]
    return value if any(takes(each, rival) for each in open_ended for rival in rivals) else f"{number:f}"


def for_rules(shown: Json, value: Any) -> Any:
    """A copy of `shown`, which is the JSON of `value`, as `policy/values.py` describes it."""
    if isinstance(value, RootModel):
        return for_rules(shown, value.root)
    if isinstance(shown, list):
        items = _items(shown, value)
        return [for_rules(*pair) for pair in zip(shown, items, strict=True)]
    if not isinstance(shown, dict):
        return values.standing_for(shown, value)
    if isinstance(value, Mapping) and len(value) == len(shown) and value.keys() != shown.keys():
        # Its keys are not texts.
        pairs = zip(shown.items(), value.items(), strict=True)
        return {_key(name, key): for_rules(item, member) for (name, item), (key, member) in pairs}
    members = _members(value)
    return {name: for_rules(item, members.get(name)) for name, item in shown.items()}


def _key(shown: str, key: Any) -> Any:
    return key if isinstance(key, Decimal) else for_rules(shown, key)


def _items(shown: list[Json], value: Any) -> list[Any]:
    """The value of each item that is shown, or None where that is not known."""
    if isinstance(value, set | frozenset):
        # A set is written in any order.
        by_json = {jsonvalue.canonical(jsonvalue.copy(item)): item for item in value}
        return [by_json.get(jsonvalue.canonical(item)) for item in shown]
    aligned = isinstance(value, list | tuple | deque) and len(value) == len(shown)
    return list(value) if aligned else [None] * len(shown)


def _members(value: Any) -> Mapping[str, Any]:
    """By the names that they have in JSON."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        named = {
            field.serialization_alias or field.alias or name: vars(value).get(name)
            for name, field in fields.items()
        }
        return (value.model_extra or {}) | named
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else {}
