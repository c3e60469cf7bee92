"""Reading the remote's JSON, which may have any shape."""

from typing import TypeVar

from pausepoint import jsonvalue
from pausepoint.engines.remote.connection import Malformed
from pausepoint.errors import InvalidRequest
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.wire.history import Message
from pausepoint.wire.messages import read_messages

T = TypeVar("T")

# Below the limit on requests: clients send a relayed value back, and it is stored, inside other objects.
_MAX_DEPTH = 48
_COUNTS = (
    "inputTokens",
    "outputTokens",
    "totalTokens",
    "reasoningTokens",
    "cachedInputTokens",
    "cacheWriteInputTokens",
)


def field(parent: Json, key: str, kind: type[T]) -> T:
    """A required field. Raises `Malformed`, as all the readers here do."""
    if (value := maybe(parent, key, kind)) is None:
        raise Malformed(f"{key} is missing")
    return value


def maybe(parent: Json, key: str, kind: type[T]) -> T | None:
    """An optional field."""
    if not isinstance(parent, dict):
        raise Malformed(f"an object with {key} was expected")
    value = parent.get(key)
    if value is None or isinstance(value, kind):
        return value
    raise Malformed(f"{key} has the wrong type")


def shallow(value: T, what: str) -> T:
    """`value`, unless it is nested too deeply."""
    if jsonvalue.deeper_than(value, _MAX_DEPTH):
        raise Malformed(f"{what} is more than {_MAX_DEPTH} levels deep")
    return value


def messages(raw: list[Json]) -> list[Message]:
    try:
        return read_messages(shallow(raw, "a message"), [])
    except InvalidRequest as error:
        raise Malformed(str(error).rstrip(".")) from None


def usage(event: JsonObject) -> list[JsonObject]:
    """Counts that make no sense are left out: they are no reason to fail a run."""
    reported = event.get("usage")
    entries = [entry for entry in reported if isinstance(entry, dict)] if isinstance(reported, list) else []
    return [
        {key: entry[key] for key in ("provider", "model") if isinstance(entry.get(key), str)} | counts
        for entry in entries
        if (counts := {k: entry[k] for k in _COUNTS if type(entry.get(k)) is int and 0 <= entry[k] < 2**40})
    ]
