"""JSON Schemas and validation errors, in the form that people and models read."""

from collections.abc import Collection
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import JsonObject

_PROBLEMS_NAMED = 5


class _Lean(GenerateJsonSchema):
    """Without the titles that repeat a field's name and the defaults that are null."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonObject:
        generated = super().default_schema(schema)
        if generated.get("default", ...) is None:
            del generated["default"]
        return generated


def schema_of(adapter: TypeAdapter[Any]) -> JsonObject:
    schema = adapter.json_schema(schema_generator=_Lean)
    schema.pop("title", None)
    return schema


def validated(adapter: TypeAdapter[Any], text: str | bytes, secret_fields: Collection[str] = ()) -> Any:
    """Raises `InvalidValue`, whatever a user's validator raises."""
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        raise InvalidValue(explain(error, secret_fields)) from None
    except Exception as error:
        raise InvalidValue(f"a validator raised {type(error).__name__}") from None


def explain(error: ValidationError, secret_fields: Collection[str] = ()) -> str:
    """Name each field and what it wants. Never the value, nor what a validator said about a secret."""
    problems = []
    for problem in error.errors(include_input=False)[:_PROBLEMS_NAMED]:
        location = problem["loc"]
        message = "not a field that was asked for" if problem["type"] == "extra_forbidden" else problem["msg"]
        if (
            location
            and location[0] in secret_fields
            and problem["type"] in ("value_error", "assertion_error")
        ):
            message = "this value is not accepted"
        path = ".".join(str(part)[:80] for part in location)
        problems.append(f"{path}: {message}" if path else message)
    return "; ".join(problems)
