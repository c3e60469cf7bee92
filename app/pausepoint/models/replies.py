"""Scripted responses, for the offline model and for tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from pausepoint import jsonvalue
from pausepoint.jsonvalue import JsonObject
from pausepoint.models.protocol import CallArguments, CallStart, Chunk, Text


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call in a scripted reply. Text as `arguments` is sent as it is, even if it is not JSON."""

    name: str
    arguments: JsonObject | str = field(default_factory=dict)


Part: TypeAlias = str | ToolCall | Chunk
Reply: TypeAlias = Part | Sequence[Part]


def call(name: str, /, **arguments: object) -> ToolCall:
    """A scripted call of the tool `name`, with these arguments."""
    return ToolCall(name, arguments)


def chunks_of(reply: Reply) -> Iterator[Chunk]:
    calls = 0
    for part in reply if isinstance(reply, Sequence) and not isinstance(reply, str) else [reply]:
        if isinstance(part, ToolCall):
            yield CallStart(calls, part.name)
            yield CallArguments(
                calls, part.arguments if isinstance(part.arguments, str) else jsonvalue.dumps(part.arguments)
            )
            calls += 1
        else:
            yield Text(part) if isinstance(part, str) else part
