"""Turning validated JSON back into the Python values that a function expects, without validating it again.

A validator need not be idempotent: one that turns euros into cents would multiply twice. So this walks the
annotation itself, builds models without their validators, and leaves only bare leaf types to pydantic.
"""

import dataclasses
import types
import typing
from collections import abc, deque
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, RootModel, TypeAdapter
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from pausepoint import jsonvalue
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject

_COLLECTIONS: dict[Any, type] = {
    list: list,
    set: set,
    frozenset: frozenset,
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Set: frozenset,
}


def restore(annotation: Any, value: Json) -> Any:
    """May raise anything when `value` does not fit; the caller checks the result by dumping it."""
    annotation = _bare(annotation)
    origin, args = get_origin(annotation), get_args(annotation)
    if value is None or type(value) is annotation or annotation is Any:
        return value
    # Only a default, as in `tip: Decimal = 0`, is a number here: a validated Decimal is written as text.
    if annotation is Decimal and type(value) is int:
        return value
    if origin in (typing.Union, types.UnionType):
        return _restore_union(annotation, value)
    if origin in _COLLECTIONS and args:
        return _COLLECTIONS[origin](restore(args[0], item) for item in value)
    if origin is tuple and args:
        kinds = [args[0]] * len(value) if args[-1] is ... else args
        return tuple(restore(kind, item) for kind, item in zip(kinds, value, strict=True))
    if origin in (dict, abc.Mapping, abc.MutableMapping) and args:
        return {restore(args[0], key): restore(args[1], item) for key, item in value.items()}
    if isinstance(annotation, type) and origin is None:
        if issubclass(annotation, BaseModel):
            return _restore_model(annotation, value)
        if dataclasses.is_dataclass(annotation):
            return _restore_dataclass(annotation, value)
        if is_typeddict(annotation):
            hints = get_type_hints(annotation)
            return {name: restore(hints.get(name, Any), item) for name, item in value.items()}
    return _adapter(annotation).validate_json(jsonvalue.encode(value))


def dump(adapter: TypeAdapter[Any], value: Any) -> Json:
    """A model's unset fields are left out, so that they are still unset when it is restored."""
    _pin_defaults(value)
    return adapter.dump_python(
        value, mode="json", by_alias=True, round_trip=True, exclude_unset=True, warnings=False
    )


def _pin_defaults(value: Any) -> None:
    """Count a field as set if `restore` would not give it the same value again, as with a new id or the time."""
    if isinstance(value, BaseModel):
        _pin_defaults(vars(value))
        for name, field in type(value).model_fields.items():
            if field.exclude:
                if name in value.model_fields_set and not _is_fixed_default(field, value, name):
                    raise InvalidValue(f"{name}: this field is excluded, so it could not be shown")
            elif name not in value.model_fields_set and not _is_fixed_default(field, value, name):
                value.model_fields_set.add(name)
    elif dataclasses.is_dataclass(value):
        _pin_defaults([getattr(value, field.name, None) for field in dataclasses.fields(value)])
    elif isinstance(value, dict | list | tuple | set | frozenset | deque):
        for item in value.values() if isinstance(value, dict) else value:
            _pin_defaults(item)


def _is_fixed_default(field: FieldInfo, model: BaseModel, name: str) -> bool:
    value = vars(model).get(name)
    is_empty = not value.model_fields_set if isinstance(value, BaseModel) else value in ([], {}, set(), ())
    if field.default_factory is not None and not is_empty:
        return False
    return bool(value == field.get_default(call_default_factory=True, validated_data=vars(model)))


def alike(dumped: Json, shown: Json) -> bool:
    """Equal apart from the order of arrays, since a set is dumped in any order. `restore` keeps a list's order."""
    return jsonvalue.same(dumped, shown) or jsonvalue.same(_ordered(dumped), _ordered(shown))


def _ordered(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _ordered(item) for key, item in value.items()}
    return sorted(map(_ordered, value), key=jsonvalue.dumps) if isinstance(value, list) else value


def _bare(annotation: Any) -> Any:
    while True:
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
        elif isinstance(annotation, typing.NewType):
            annotation = annotation.__supertype__
        elif type(annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        else:
            return annotation


def _restore_union(union: Any, value: Json) -> Any:
    options = [option for option in get_args(union) if option is not types.NoneType]
    if len(options) == 1:
        return restore(options[0], value)
    fits = []
    for option in sorted(options, key=lambda option: _bare(option) is not type(value)):
        with suppress(Exception):
            candidate = restore(option, value)
            if alike(dump(TypeAdapter(option), candidate), value):
                fits.append(candidate)
    if len(fits) > 1:
        # Members of one shape differ only in what they accept. Validation picks the type, never the value.
        with suppress(Exception):
            chosen = type(TypeAdapter(union).validate_json(jsonvalue.encode(value)))
            fits.sort(key=lambda candidate: type(candidate) is not chosen)
    if not fits:
        raise ValueError("no member of the union fits")
    return fits[0]


def _restore_model(model: type[BaseModel], value: Json) -> BaseModel:
    if issubclass(model, RootModel):
        return model.model_construct(restore(model.model_fields["root"].annotation, value))
    rest = dict(value)
    fields = {}
    for name, field in model.model_fields.items():
        key = field.serialization_alias or field.alias or name
        if not field.exclude and (key in rest or field.is_required()):
            fields[name] = restore(field.annotation, rest.pop(key))
    if model.model_config.get("use_enum_values"):
        fields = {name: item.value if isinstance(item, Enum) else item for name, item in fields.items()}
    return model.model_construct({*rest, *fields}, **rest, **fields)


def _restore_dataclass(kind: Any, value: JsonObject) -> Any:
    instance = object.__new__(kind)
    hints = get_type_hints(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(instance, field.name, restore(hints[field.name], value[field.name]))
    return instance


@cache
def _adapter(leaf: Any) -> TypeAdapter[Any]:
    return TypeAdapter(leaf)
