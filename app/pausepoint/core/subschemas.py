"""What a JSON Schema says of one place in a value. Where the schema cannot be read, that place takes anything."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Self

from pausepoint.jsonvalue import Json, JsonObject

_KINDS = {str: "string", bool: "boolean", int: "integer", list: "array", dict: "object", type(None): "null"}


class Place:
    """A place at which a value may be meant for any of `schemas`. By default it is the whole value."""

    def __init__(self, root: JsonObject, schemas: list[Json] | None = None) -> None:
        self._root = root
        self._schemas = [root] if schemas is None else schemas

    @cached_property
    def options(self) -> list[JsonObject]:
        """The schemas, with references followed and unions spread out."""
        found: list[JsonObject] = []
        waiting, seen = list(self._schemas), set()
        while waiting:
            schema = waiting.pop()
            if schema is False or id(schema) in seen:
                continue
            seen.add(id(schema))
            if not isinstance(schema, dict):
                found.append({})
                continue
            if schema.get("nullable") is True:
                found.append({"type": "null"})
            if "type" in schema:
                found.append(schema)
            elif "$ref" in schema:
                waiting.append(self._follow(schema["$ref"]))
            elif branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
                waiting += branches if isinstance(branches, list) else [None]
            else:
                found.append(schema)
        return found

    def takes(self, kind: str) -> bool:
        """Whether a value of this JSON type could be valid here."""
        return any(takes(option, kind) for option in self.options)

    @property
    def is_numeric(self) -> bool:
        """Whether the schema says, in so many words, that a number may stand here."""
        return any(not {"number", "integer"}.isdisjoint(_kinds(option) or ()) for option in self.options)

    def may_omit(self, name: str) -> bool:
        """Whether an object here lists this member, and can do without it."""
        listing = [option for option in self._as("object") if name in option.get("properties", ())]
        return any(name not in option.get("required", ()) for option in listing)

    def item(self, index: int) -> Self:
        return type(self)(self._root, [_item(option, index) for option in self._as("array")])

    def member(self, name: str) -> Self:
        objects = self._as("object")
        named = [each["properties"][name] for each in objects if name in each.get("properties", ())]
        return type(self)(self._root, named or [rest for each in objects for rest in _unnamed(each)])

    def at(self, path: Iterable[str]) -> Self:
        place = self
        for name in path:
            place = place.member(name)
        return place

    def map(self, value: Json, change: "Callable[[Json, Place], Json]") -> Json:
        """A copy of `value` with each text, number, boolean and null replaced by what `change` makes of it."""
        if isinstance(value, dict):
            return {name: self.member(name).map(item, change) for name, item in value.items()}
        if isinstance(value, list):
            return [self.item(index).map(item, change) for index, item in enumerate(value)]
        return change(value, self)

    def _as(self, kind: str) -> list[JsonObject]:
        return [option for option in self.options if takes(option, kind)]

    def _follow(self, reference: Json) -> Json:
        document, *path = str(reference).split("/")
        target: Json = self._root if document == "#" else None
        for name in path:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            target = target.get(name) if isinstance(target, dict) else None
        return target


def _kinds(schema: JsonObject) -> list[str] | None:
    """The JSON types that the schema names, or that its listed values have. None if it names none."""
    if "type" in schema:
        return schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    listed = [schema["const"]] if "const" in schema else schema.get("enum")
    return [_KINDS.get(type(value), "number") for value in listed] if isinstance(listed, list) else None


def takes(schema: JsonObject, kind: str) -> bool:
    kinds = _kinds(schema)
    return kinds is None or kind in kinds


def _item(schema: JsonObject, index: int) -> Json:
    leading = schema.get("prefixItems", schema.get("items"))
    return leading[index] if isinstance(leading, list) and index < len(leading) else schema.get("items")


def _unnamed(schema: JsonObject) -> list[Json]:
    """What may apply to a member that the schema does not list. No pattern is matched, so any of them may."""
    return [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]
