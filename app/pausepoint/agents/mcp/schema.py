"""An MCP tool's input schema. The server wrote it, so it may be anything."""

from referencing.exceptions import Unresolvable

from pausepoint.agents import json_schema
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject

_DEFINITIONS = ("#/$defs/", "#/definitions/")
# With any of these, `properties` is not the whole list of what a tool takes.
_OPEN_ENDED = frozenset(
    {"additionalProperties", "patternProperties", "unevaluatedProperties", "$ref", "$dynamicRef"}
    | {"allOf", "anyOf", "oneOf", "if", "dependencies", "dependentSchemas"}
)


class Schema:
    """Checks arguments. It fetches nothing, and refuses what it cannot check."""

    def __init__(self, given: JsonObject) -> None:
        """Raises `ValueError` if `given` is not a JSON Schema."""
        if not json_schema.is_schema(given):
            raise ValueError("its input schema is not valid JSON Schema")
        self.json: JsonObject = {"properties": {}} | _closed(given)
        self._validator = json_schema.validator_of(self.json)

    def check(self, arguments: JsonObject) -> None:
        """Raises `InvalidValue`."""
        try:
            problems = json_schema.problems(self._validator, arguments)
        except Unresolvable:
            problems = (
                "The arguments cannot be checked: the tool's schema refers to one that it does not contain"
            )
        except (*json_schema.UNREADABLE, *json_schema.TOO_COSTLY):
            problems = "The arguments cannot be checked against the tool's schema"
        if problems:
            raise InvalidValue(problems)

    def embedded(self, pointer: str) -> JsonObject:
        """A copy to put at `pointer` in another schema, which must move its definitions to its own root."""
        body = {key: value for key, value in self.json.items() if key not in ("$schema", "$id")}
        rebased: JsonObject = _rebase(body, pointer)
        return rebased


def _closed(schema: JsonObject) -> JsonObject:
    """Refuse arguments that are not listed. A server would drop a misspelt edit, or read `Amount` as `amount`."""
    properties = schema.get("properties")
    if properties and _OPEN_ENDED.isdisjoint(schema) and set(schema.get("required", ())) <= properties.keys():
        return schema | {"additionalProperties": False}
    return schema


def _rebase(schema: Json, pointer: str) -> Json:
    if isinstance(schema, list):
        return [_rebase(item, pointer) for item in schema]
    if not isinstance(schema, dict):
        return schema
    rebased = {key: _rebase(value, pointer) for key, value in schema.items()}
    target = schema.get("$ref")
    if isinstance(target, str) and f"{target}/".startswith("#/") and not target.startswith(_DEFINITIONS):
        rebased["$ref"] = pointer + target[1:]
    return rebased
