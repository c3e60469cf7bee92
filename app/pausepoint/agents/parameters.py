"""Some of a function's parameters, as a schema and a validator.

A parameter that another framework would fill in itself is refused, because here the model would choose it.
"""

import inspect
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typing_extensions
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, with_config
from pydantic.fields import FieldInfo

from pausepoint import jsonvalue
from pausepoint.agents import decimals
from pausepoint.agents.json_text import leniently
from pausepoint.agents.restore import alike, dump, restore
from pausepoint.core.schemas import schema_of, validated
from pausepoint.errors import ConfigurationError, InvalidValue
from pausepoint.jsonvalue import Json, JsonObject

ADVICE = (
    "Take ctx: pausepoint.RunContext and read ctx.user or ctx.deps, or bind the value with functools.partial"
)

# The markers of FastAPI, AG2, FastMCP, LangChain and dependency-injector. Pydantic would take one for a default
# or a note.
_MARKERS = frozenset(
    {"Depends", "_Depends", "Dependant", "Dependency", "Header", "Cookie", "InjectedToolArg", "Provide"}
)
# Frameworks' own types, by package. Some are dataclasses or models, which pydantic would let the model fill in.
_CONTEXTS = {
    "ag2": ("Context", "ConversationContext"),
    "agent_framework": ("FunctionInvocationContext", "AgentContext"),
    "agents": ("RunContextWrapper",),
    "agno": ("RunContext", "Agent", "Team"),
    "autogen": ("ContextVariables", "BaseContext"),
    "autogen_core": ("CancellationToken",),
    "fastmcp": ("Context",),
    "google.adk": ("ReadonlyContext", "InvocationContext"),
    "langchain_core": ("RunnableConfig", "BaseRunManager"),
    "langgraph": ("ToolRuntime", "Runtime"),
    "mcp": ("Context", "ServerRequestContext"),
    "pydantic_ai": ("RunContext",),
    "starlette": ("HTTPConnection",),
    "strands": ("ToolContext",),
    "workflows": ("Context",),
}


class Parameters:
    """Validates values for these parameters, and turns them into the JSON that is shown, and back."""

    def __init__(self, parameters: Sequence[inspect.Parameter], secret_fields: Collection[str] = ()) -> None:
        for parameter in parameters:
            refuse_injected(parameter)
        self._parameters = {parameter.name: parameter for parameter in parameters}
        self._secret_fields = secret_fields
        try:
            self._whole = _adapter(parameters, total=True)
            self.schema = schema_of(self._whole)
        except (PydanticUserError, NameError):
            for parameter in parameters:
                _refuse_unreadable(parameter)
            raise
        self._decimals = decimals.Decimals(self._whole)

    def validate(self, values: Json) -> dict[str, Any]:
        return self._validate(self._whole, values)

    def read(self, arguments: JsonObject) -> tuple[JsonObject, dict[str, Any]]:
        """A model's arguments as it meant them, and their validated values."""
        return leniently(self.validate, arguments, self.schema)

    def to_json(self, values: dict[str, Any]) -> JsonObject:
        """The form that is shown and stored. Refused unless the function can be given exactly that."""
        try:
            shown: JsonObject = jsonvalue.plain(dump(self._some, values))
        except InvalidValue:
            raise
        except (ValueError, TypeError):
            raise InvalidValue("the validated values cannot be written as JSON") from None
        self.from_json(shown)
        return shown

    def from_json(self, shown: JsonObject) -> dict[str, Any]:
        """The values for the function, with no validator run again. Refused unless they are exactly `shown`."""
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

    def for_rules(self, shown: JsonObject) -> dict[str, Any]:
        """The arguments as a predicate or a policy gets them."""
        return {
            name: decimals.for_rules(value, restore(self._parameters[name].annotation, value))
            for name, value in self._decimals.all_as_text(shown).items()
        }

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
        # A validator that tidies ("10" to 10) changes nothing the second time. One that converts (euros to
        # cents) does, and would run a value that the person never saw.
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
        """Like `_whole`, with every parameter optional."""
        return _adapter(list(self._parameters.values()), total=False)

    def _validate(self, adapter: TypeAdapter[Any], values: Json) -> dict[str, Any]:
        result: dict[str, Any]
        exact = self._decimals.as_text(values)
        try:
            result = validated(adapter, jsonvalue.encode(exact), self._secret_fields)
        except InvalidValue:
            # A validator of the user's may want the number as a number. That will do if a float holds it.
            if exact is values or not jsonvalue.same(
                values, jsonvalue.loads(jsonvalue.encode(values), exact=False)
            ):
                raise
            result = validated(adapter, jsonvalue.encode(values), self._secret_fields)
        return result if adapter is self._whole else {name: result[name] for name in values}


def _refuse_unreadable(parameter: inspect.Parameter) -> None:
    """Pydantic's own error names neither the parameter nor a way out."""
    try:
        schema_of(_adapter([parameter], total=True))
    except (PydanticUserError, NameError):
        kind = inspect.formatannotation(parameter.annotation)
        raise ConfigurationError(
            f"the model cannot give {parameter.name}, since pydantic cannot read {kind} from JSON. {ADVICE}"
        ) from None


def _field(parameter: inspect.Parameter) -> Any:
    field, default = parameter.annotation, parameter.default
    if default is not parameter.empty:
        field = Annotated[field, default if isinstance(default, FieldInfo) else Field(default=default)]
    # A note is a plain string, or typing_extensions.Doc.
    notes = [getattr(item, "documentation", item) for item in metadata(parameter.annotation)]
    description = " ".join(note for note in notes if isinstance(note, str))
    if description and not FieldInfo.from_annotation(field).description:
        return Annotated[field, Field(description=description)]
    return field


def _default(parameter: inspect.Parameter) -> Any:
    return FieldInfo.from_annotation(_field(parameter)).get_default(call_default_factory=True)


def _adapter(parameters: Sequence[inspect.Parameter], *, total: bool) -> TypeAdapter[Any]:
    # A TypedDict, since a model would reserve names such as `json` and `_id`.
    make_typed_dict: Any = typing_extensions.TypedDict
    shape = make_typed_dict(
        "Arguments", {parameter.name: _field(parameter) for parameter in parameters}, total=total
    )
    return TypeAdapter(with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(shape))


def refuse_injected(parameter: inspect.Parameter) -> None:
    """Raises `ConfigurationError` for a parameter with another framework's marker or context type."""
    for marker in (parameter.default, *metadata(parameter.annotation)):
        kind = marker if isinstance(marker, type) else type(marker)
        if any(base.__name__ in _MARKERS for base in kind.__mro__):
            raise _refusal(kind.__name__, parameter)
    for member in _members(parameter.annotation):
        kind = get_origin(member) or member
        for base in kind.__mro__ if isinstance(kind, type) else ():
            for package, names in _CONTEXTS.items():
                if base.__name__ in names and f"{base.__module__}.".startswith(f"{package}."):
                    raise _refusal(f"{package}'s {kind.__name__}", parameter)


def metadata(annotation: Any) -> list[Any]:
    """What `Annotated` adds to a type, also to a member of a union."""
    return [
        item for each in _members(annotation) if get_origin(each) is Annotated for item in get_args(each)[1:]
    ]


def _members(annotation: Any) -> Iterator[Any]:
    """Whatever the annotation wraps or joins, and then the annotation itself."""
    origin, args = get_origin(annotation), get_args(annotation)
    if type(annotation).__name__ == "TypeAliasType":
        yield from _members(annotation.__value__)
    for inner in args[:1] if origin is Annotated else args if origin in (Union, UnionType) else ():
        yield from _members(inner)
    yield annotation


def _refusal(what: str, parameter: inspect.Parameter) -> ConfigurationError:
    return ConfigurationError(
        f"nothing fills in {what} here, so the model would choose {parameter.name}. {ADVICE}"
    )
