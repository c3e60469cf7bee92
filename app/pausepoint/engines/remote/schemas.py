"""Checking values against a remote's `responseSchema`. No reference is ever fetched."""

import re

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from pausepoint.engines.remote.errors import Malformed
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject

_LONGEST_PROBLEM = 300


def check(schema: JsonObject) -> None:
    try:
        _validator_class(schema).check_schema(schema)
    except SchemaError:
        raise Malformed("an interrupt's responseSchema is not a JSON Schema") from None


def validate(schema: JsonObject | None, value: Json, *path: str) -> None:
    """Raises `InvalidValue`, which names the place below `path`."""
    if schema is None:
        return
    try:
        error = best_match(_validator_class(schema)(schema, registry=Registry()).iter_errors(value))
    except (Unresolvable, RecursionError, re.error):
        raise InvalidValue(
            "the remote agent's responseSchema has a reference or a pattern that cannot be followed, "
            "so this pause can only be cancelled"
        ) from None
    if error is not None:
        place = ".".join(map(str, [*path, *error.absolute_path]))
        raise InvalidValue(f"{place}: {error.message}".removeprefix(": ")[:_LONGEST_PROBLEM])


def accepts(schema: JsonObject | None, value: Json) -> bool:
    try:
        validate(schema, value)
    except InvalidValue:
        return False
    return True


def fields(schema: JsonObject | None) -> JsonObject:
    properties: JsonObject = (schema or {}).get("properties", {})
    return properties


def definitions(schema: JsonObject | None) -> JsonObject:
    """What must stay at the root when a part of `schema` is put inside another."""
    return {key: schema[key] for key in ("$defs", "definitions") if schema and key in schema}


def _validator_class(schema: JsonObject) -> type[Validator]:
    if not isinstance(schema.get("$schema"), str):
        return Draft202012Validator
    try:
        return validator_for(schema, default=Draft202012Validator)
    except ValueError:
        return Draft202012Validator
