"""Parameters that another framework would fill in itself. They are refused, or the model would choose them."""

import inspect
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pausepoint.errors import ConfigurationError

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
