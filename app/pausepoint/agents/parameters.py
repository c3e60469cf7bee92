"""Some of a function's parameters, as a schema and a validator."""

import inspect
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Annotated, Any

import typing_extensions
from pydantic import ConfigDict, Field, TypeAdapter, with_config
from pydantic.fields import FieldInfo

from pausepoint import jsonvalue
from pausepoint.agents.restore import alike, dump, restore
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.schemas import schema_of, validated


class Parameters:
    def __init__(self, parameters: Sequence[inspect.Parameter], secret_fields: Collection[str] = ()) -> None:
        self._parameters = {parameter.name: parameter for parameter in parameters}
        self._secret_fields = secret_fields
        self._whole = _adapter(parameters, total=True)
        self.schema = schema_of(self._whole)

    def validate(self, values: Json) -> dict[str, Any]:
        return self._validate(self._whole, values)

    def to_json(self, values: dict[str, Any]) -> JsonObject:
        """The form that is shown and stored. Refused unless the function can be given exactly that."""
        try:
            shown: JsonObject = jsonvalue.plain(dump(self._some, values))
        except (ValueError, TypeError):
            raise InvalidValue("the validated values cannot be written as JSON") from None
        self.from_json(shown)
        return shown

    def from_json(self, shown: JsonObject) -> dict[str, Any]:
        restored = {}
        for name, value in jsonvalue.copy(shown).items():
            try:
                restored[name] = item = restore(self._parameters[name].annotation, value)
                exact = alike(dump(self._some, {name: item})[name], value)
            except Exception:
                exact = False
            if not exact:
                raise InvalidValue(f"{name}: the function could not be given exactly this value")
        return restored

    def edit(self, shown: JsonObject, edited: JsonObject) -> JsonObject:
        """Validate what a person changed. What they left alone has been validated already."""
        for name in self.schema.get("required", ()):
            if name not in edited:
                raise InvalidValue(
                    f"editedArgs.{name}: Field required, since an edit replaces the arguments whole"
                )
        defaults = {name: _default(self._parameters[name]) for name in self._parameters if name not in edited}
        changed = {
            name: value
            for name, value in edited.items()
            if name not in shown or not jsonvalue.same(value, shown[name])
        }
        once = self.to_json(self._validate(self._some, changed))
        # Tidying (trimming, "10" to 10) settles at once. A conversion does not, and would run a value that
        # the person never saw.
        for name, value in once.items():
            if not self._is_settled(name, value):
                raise InvalidValue(f"editedArgs.{name}: the tool converts this value, so it cannot be edited")
        merged = edited | once | self.to_json(defaults)
        return {name: merged[name] for name in self._parameters}

    def _is_settled(self, name: str, value: Json) -> bool:
        try:
            return alike(dump(self._some, self._validate(self._some, {name: value}))[name], value)
        except InvalidValue:
            return False

    @cached_property
    def _some(self) -> TypeAdapter[Any]:
        return _adapter(list(self._parameters.values()), total=False)

    def _validate(self, adapter: TypeAdapter[Any], values: Json) -> dict[str, Any]:
        result: dict[str, Any] = validated(adapter, jsonvalue.encode(values), self._secret_fields)
        return result if adapter is self._whole else {name: result[name] for name in values}


def _field(parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if default is parameter.empty:
        return parameter.annotation
    return Annotated[
        parameter.annotation, default if isinstance(default, FieldInfo) else Field(default=default)
    ]


def _default(parameter: inspect.Parameter) -> Any:
    return FieldInfo.from_annotation(_field(parameter)).get_default(call_default_factory=True)


def _adapter(parameters: Sequence[inspect.Parameter], *, total: bool) -> TypeAdapter[Any]:
    # A TypedDict, since a model would reserve names such as `json` and `_id`.
    make_typed_dict: Any = typing_extensions.TypedDict
    shape = make_typed_dict(
        "Arguments", {parameter.name: _field(parameter) for parameter in parameters}, total=total
    )
    return TypeAdapter(with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(shape))
