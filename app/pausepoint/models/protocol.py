"""What the model loop asks of a model."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias, runtime_checkable

from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses.thread import Message


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """One request to a model.

    `messages` are AG-UI 1.0 messages with the roles user, assistant, tool, reasoning, system and developer.
    The last two are the client's, and must not get the authority of `system`. Every call is directly
    followed by one result, and its arguments are the text of a JSON object. A call may have a key
    `providerFields`, which holds what `CallFields` reported for it.
    """

    system: str = ""
    messages: Sequence[Message] = ()
    # Context that changes often. It goes after the conversation, so that a prompt cache stays warm.
    trailer: str = ""
    tools: Sequence[ToolSpec] = ()
    # The JSON Schema that the final answer must match; its `title` names it.
    output_schema: JsonObject | None = None


@dataclass(slots=True)
class Text:
    text: str


@dataclass(slots=True)
class Reasoning:
    text: str


@dataclass(slots=True)
class CallStart:
    """`index` counts this response's calls from 0, whatever numbers and ids the provider used."""

    index: int
    name: str


@dataclass(slots=True)
class CallArguments:
    index: int
    text: str


@dataclass(slots=True)
class CallFields:
    """Fields of the provider's own, which it wants back with the call."""

    index: int
    fields: JsonObject = field(default_factory=dict)


@dataclass(slots=True)
class Truncated:
    """The response hit a token limit or a filter, so a call with no arguments yet is not one without any."""


@dataclass(slots=True)
class Usage:
    """One response's tokens, as an AG-UI `TokenUsage` in wire form. Only what the provider reported."""

    tokens: JsonObject


@dataclass(slots=True)
class Notice:
    """Something was skipped; the client gets it as a warning."""

    message: str


Chunk: TypeAlias = Text | Reasoning | CallStart | CallArguments | CallFields | Truncated | Usage | Notice


@runtime_checkable
class Model(Protocol):
    def stream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        """Yield one response. Raise `ModelError` unless it arrived whole."""
        ...


@runtime_checkable
class Closeable(Protocol):
    """A model that holds connections. It must open them again if it is used after `aclose`."""

    async def aclose(self) -> None: ...
