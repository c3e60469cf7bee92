"""Arguments in which a model wrote a list or an object as JSON text: `{"lines": "[{\\"sku\\": \\"A\\"}]"}`."""

from collections.abc import Callable
from typing import TypeVar

from pausepoint import jsonvalue
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.recordable import MAX_DEPTH

T = TypeVar("T")

_KINDS: dict[type, str] = {list: "array", dict: "object"}
_OPENED_BY = {"[": "array", "{": "object"}


def leniently(
    validate: Callable[[JsonObject], T], arguments: JsonObject, schema: JsonObject
) -> tuple[JsonObject, T]:
    """The arguments as `schema` means them, and what `validate` made of those. Raises `InvalidValue`.

    Arguments that are valid as they were sent are never changed.
    """
    try:
        return arguments, validate(arguments)
    except InvalidValue:
        decoded = _decoded(arguments, [schema], schema, MAX_DEPTH)
        if decoded == arguments or jsonvalue.deeper_than(decoded, MAX_DEPTH):
            raise
    return decoded, validate(decoded)


def _decoded(value: Json, schemas: list[Json], root: JsonObject, depth: int) -> Json:
    """`value` may be meant for any of `schemas`. Text is decoded only if none of them could take text."""
    is_text = isinstance(value, str)
    kind = _OPENED_BY.get(value.lstrip()[:1]) if is_text else _KINDS.get(type(value))
    if kind is None or depth == 0:
        return value
    options = _alternatives(schemas, root)
    fitting = [option for option in options if _takes(option, kind)]
    if not fitting or (is_text and any(_takes(option, "string") for option in options)):
        return value
    if is_text:
        try:
            value = jsonvalue.loads(value)
        except ValueError:
            return value
    if isinstance(value, list):
        return [
            _decoded(item, [_item(option, index) for option in fitting], root, depth - 1)
            for index, item in enumerate(value)
        ]
    return {name: _decoded(item, _members(fitting, name), root, depth - 1) for name, item in value.items()}


def _alternatives(schemas: list[Json], root: JsonObject) -> list[JsonObject]:
    """With references followed and unions spread out. A schema that cannot be read takes anything."""
    found: list[JsonObject] = []
    waiting, seen = list(schemas), set()
    while waiting:
        schema = waiting.pop()
        if schema is False or id(schema) in seen:
            continue
        seen.add(id(schema))
        if not isinstance(schema, dict):
            found.append({})
        elif "type" in schema:
            found.append(schema)
        elif "$ref" in schema:
            waiting.append(_follow(schema["$ref"], root))
        elif branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            waiting += branches
        else:
            found.append(schema)
    return found


def _follow(reference: str, root: JsonObject) -> Json:
    document, *path = reference.split("/")
    target: Json = root if document == "#" else None
    for name in path:
        target = target.get(name) if isinstance(target, dict) else None
    return target


def _takes(schema: JsonObject, kind: str) -> bool:
    wanted = schema.get("type", kind)
    return kind in wanted if isinstance(wanted, list) else bool(kind == wanted)


def _item(schema: JsonObject, index: int) -> Json:
    leading = schema.get("prefixItems", schema.get("items"))
    return leading[index] if isinstance(leading, list) and index < len(leading) else schema.get("items")


def _members(schemas: list[JsonObject], name: str) -> list[Json]:
    named = [schema["properties"][name] for schema in schemas if name in schema.get("properties", ())]
    return named or [
        None if "patternProperties" in schema else schema.get("additionalProperties") for schema in schemas
    ]
