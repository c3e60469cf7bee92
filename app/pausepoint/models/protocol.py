"""What the model loop asks of a model."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from pausepoint.errors import ModelError
from pausepoint.jsonvalue import JsonObject
from pausepoint.wire.history import Message


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """One request to a model.

    `messages` are AG-UI 1.0 messages with the roles user, assistant, tool, reasoning, system and developer.
    The last two are the client's, and must not get the authority of `system`. Every call is directly
    followed by one result, and its arguments are the text of a JSON object. A call may have a key
    `providerFields`, which holds what `CallFields` reported for it, and an assistant message a key
    `providerData`, which holds what `MessageFields` reported.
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
    """A piece of the answer's text."""

    text: str


@dataclass(slots=True)
class Reasoning:
    """A piece of the model's reasoning."""

    text: str


@dataclass(slots=True)
class CallStart:
    """`index` counts this response's calls from 0, whatever numbers and ids the provider used."""

    index: int
    name: str


@dataclass(slots=True)
class CallArguments:
    """A piece of the JSON text of the call at `index`."""

    index: int
    text: str


@dataclass(slots=True)
class CallFields:
    """Fields of the provider's own, which it wants back with the call."""

    index: int
    fields: JsonObject = field(default_factory=dict)


@dataclass(slots=True)
class MessageFields:
    """Data of the provider's own, which it wants back with this response's message."""

    fields: JsonObject


@dataclass(slots=True)
class Truncated:
    """The response was cut short, so a call with no arguments yet is not one without any."""

    # Left out of comparisons, so that `chunk == Truncated()` matches any cut.
    reason: Literal["length", "content_filter", "error"] = field(default="length", compare=False)


@dataclass(slots=True)
class Usage:
    """One response's tokens, as an AG-UI `TokenUsage` in wire form. Only what the provider reported."""

    tokens: JsonObject


@dataclass(slots=True)
class Notice:
    """Something was skipped; the client gets it as a warning."""

    message: str


Chunk: TypeAlias = (
    Text | Reasoning | CallStart | CallArguments | CallFields | MessageFields | Truncated | Usage | Notice
)


class PromptTooLong(ModelError):
    """The provider refused the prompt for its length. The model loop shortens it and asks again."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The prompt is too long for the model: {reason}. "
            "Start a new thread, or use a model with a longer context."
        )
        self.reason = reason


class MalformedCall(ModelError):
    """The provider checked a call itself and threw it away. The model loop lets the model try again."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The model made a call that its provider could not read: {reason}.")
        self.reason = reason


@runtime_checkable
class Model(Protocol):
    """What an agent needs of a language model. Give your own to `Agent(model=…)`."""

    def stream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        """Yield one response. Raise `ModelError` unless it arrived whole."""
        ...


@runtime_checkable
class Closeable(Protocol):
    """A model that holds connections. It must open them again if it is used after `aclose`."""

    async def aclose(self) -> None: ...


class PydanticAIModel(Protocol):
    """Any `pydantic_ai.models.Model`. It is known by its shape, since Pydantic AI may not be installed."""

    @property
    def model_name(self) -> str: ...

    @property
    def request_stream(self) -> object: ...


def is_model(candidate: object) -> bool:
    """Whether an agent can use this object as its model."""
    return isinstance(candidate, Model) or hasattr(candidate, "request_stream")
