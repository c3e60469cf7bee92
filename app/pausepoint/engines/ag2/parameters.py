"""The parameters of a function that an AG2 agent executes."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)

from pausepoint import jsonvalue
from pausepoint.agents import decimals
from pausepoint.core.schemas import explain
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject


def check(function: Callable[..., Any], arguments: JsonObject, where: str = "reply") -> None:
    """Raises `InvalidValue`. It is strict: AG2 would convert "5" to 5, and so run what the record does not have."""
    _validated(function, arguments, where)


def exactly(function: Callable[..., Any] | None, arguments: JsonObject) -> JsonObject:
    """The arguments as they will run. AG2 reads numbers as floats, so one for a `Decimal` becomes text."""
    if function and jsonvalue.has_float(arguments):
        # A parameter that has no JSON Schema leaves the types unknown.
        with suppress(PydanticUserError):
            arguments = decimals.Decimals(TypeAdapter(_model(function))).as_text(arguments)
    rounded: JsonObject = jsonvalue.loads(jsonvalue.encode(arguments), exact=False)
    return rounded


def for_rules(function: Callable[..., Any], arguments: JsonObject) -> dict[str, Any]:
    """Arguments that have passed `check`, with the defaults, as a policy gets them."""
    listed = inspect.signature(function).parameters.values()
    left_out = {each.name: each.default for each in listed if each.default is not each.empty}
    given = decimals.for_rules(arguments, _validated(function, arguments, "arguments"))
    return {name: decimals.for_rules(_default(value), value) for name, value in left_out.items()} | dict(
        given
    )


def _model(function: Callable[..., Any]) -> type[BaseModel]:
    hints = _hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    takes_any = False
    for number, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            takes_any = True
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            default = ... if parameter.default is parameter.empty else None
            fields[f"field_{number}"] = (hints.get(parameter.name, Any), Field(default, alias=parameter.name))
    config = ConfigDict(strict=True, extra="allow" if takes_any else "forbid", arbitrary_types_allowed=True)
    return create_model("Arguments", __config__=config, **fields)


def _validated(function: Callable[..., Any], arguments: JsonObject, where: str) -> BaseModel:
    model = _model(function)
    takes_any = model.model_config.get("extra") == "allow"
    # Pydantic passes over a key that is a field's own name, where it would refuse any other.
    if not takes_any and (stray := arguments.keys() - inspect.signature(function).parameters.keys()):
        raise InvalidValue(f"{where}: {min(stray)[:80]}: not a parameter of this tool")
    try:
        return model.model_validate_json(jsonvalue.encode(arguments))
    except ValidationError as error:
        raise InvalidValue(f"{where}: {explain(error)}") from None


def outline(function: Callable[..., Any]) -> Json:
    """The parameters' names, types and defaults, as JSON that is the same in every process."""
    hints = _hints(function, include_extras=False)
    return [
        [name, repr(hints.get(name)), _default(parameter.default)]
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def _hints(function: Callable[..., Any], *, include_extras: bool) -> dict[str, Any]:
    try:
        return get_type_hints(inspect.unwrap(function), include_extras=include_extras)
    except (NameError, TypeError):
        return {}


def _default(value: object) -> Json:
    try:
        return jsonvalue.plain(value)
    except ValueError:
        return type(value).__name__
