"""Checking values against a remote's `responseSchema`."""

from pausepoint.agents import json_schema
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject


def validate(schema: JsonObject | None, value: Json, *path: str) -> None:
    """Raises `InvalidValue`, which names the place below `path`."""
    if schema is None:
        return
    try:
        problems = json_schema.problems(json_schema.validator_of(schema), value, *path)
    except json_schema.UNREADABLE:
        problems = (
            "the remote agent's responseSchema has a reference or a pattern that cannot be followed, "
            "so this pause can only be cancelled"
        )
    except json_schema.TOO_COSTLY:
        problems = "this answer cannot be checked against the remote agent's responseSchema"
    if problems:
        raise InvalidValue(problems)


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
