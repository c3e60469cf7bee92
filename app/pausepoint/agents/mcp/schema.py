"""A tool's input schema, which is the server's word and may be anything."""

import re

import regex
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from pausepoint.agents.mcp.keywords import first_errors, with_our_keywords
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject

_PROBLEMS_NAMED = 5
_LONGEST_PROBLEM = 200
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
        try:
            dialect = validator_for(given, default=Draft202012Validator)
            # Not `check_schema`, which refuses a whole schema for a pattern that only JavaScript can read.
            dialect(dialect.META_SCHEMA, registry=Registry()).validate(given)
        except (ValidationError, TypeError, AttributeError, RecursionError):
            raise ValueError("its input schema is not valid JSON Schema") from None
        self.json: JsonObject = {"properties": {}} | _closed(given)
        # Where jsonschema meets `$schema`, as through a reference to the root, it returns to its own keywords.
        body = {key: value for key, value in self.json.items() if key != "$schema"}
        # The default registry would fetch a remote $ref.
        self._validator = with_our_keywords(dialect)(body, registry=Registry())

    def check(self, arguments: JsonObject) -> None:
        try:
            errors = first_errors(self._validator, arguments, _PROBLEMS_NAMED)
        except Unresolvable:
            raise InvalidValue(
                "The arguments cannot be checked: the tool's schema refers to one that it does not contain"
            ) from None
        except (re.error, regex.error, TimeoutError, RecursionError, OverflowError):
            raise InvalidValue("The arguments cannot be checked against the tool's schema") from None
        if errors:
            raise InvalidValue("; ".join(_explain(best_match([error])) for error in errors))

    def embedded(self, pointer: str) -> JsonObject:
        """As it must read at `pointer` in another schema, which takes over its definitions."""
        body = {key: value for key, value in self.json.items() if key not in ("$schema", "$id")}
        rebased: JsonObject = _rebase(body, pointer)
        return rebased


def _closed(schema: JsonObject) -> JsonObject:
    """Refuse arguments that are not listed. A server would drop a misspelt edit, or read `Amount` as `amount`."""
    properties = schema.get("properties")
    if properties and _OPEN_ENDED.isdisjoint(schema) and set(schema.get("required", ())) <= properties.keys():
        return schema | {"additionalProperties": False}
    return schema


def _explain(error: ValidationError) -> str:
    path = ".".join(str(part)[:80] for part in error.absolute_path)
    message = error.message
    if len(message) > _LONGEST_PROBLEM:
        # It begins with the value, and ends with what is wanted.
        message = f"{message[: _LONGEST_PROBLEM // 4]}…{message[-_LONGEST_PROBLEM * 3 // 4 :]}"
    return f"{path}: {message}" if path else message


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
