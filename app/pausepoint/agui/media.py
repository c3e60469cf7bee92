"""Links that stand in for inline media, in an event that would otherwise be too large for a client.

The thread keeps the bytes. A link that a client sends back in its history is exchanged for them again.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence

from pausepoint.jsonvalue import JsonObject
from pausepoint.wire.history import Message

_LINK = re.compile(r"/media/([0-9a-f]{32})\?threadId=")


def with_links(messages: Sequence[Message], excess: int, url_of: Callable[[str], str]) -> list[Message]:
    """Replace media by links, oldest first, until `excess` bytes are saved. `url_of` takes a name."""

    def link(source: JsonObject) -> JsonObject:
        nonlocal excess
        if excess <= 0 or source["type"] != "data":
            return source
        url = url_of(_name(source["value"]))
        if len(url) >= len(source["value"]):
            return source
        excess -= len(source["value"]) - len(url)
        return source | {"type": "url", "value": url}

    return [_with_sources(message, link) for message in messages]


def without_links(messages: Sequence[Message], stored: Sequence[Message]) -> list[Message]:
    """Put back the stored media that a request's links stand for."""
    index: StoredMedia | None = None

    def inline(source: JsonObject) -> JsonObject:
        nonlocal index
        if source["type"] != "url" or not (link := _LINK.search(source["value"])):
            return source
        index = index or StoredMedia(stored)
        return index.take(link[1]) or source

    return [_with_sources(message, inline) for message in messages]


class StoredMedia:
    """A conversation's inline media, by name."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._sources: dict[str, list[JsonObject]] = {}
        for source in _inline_sources(messages):
            self._sources.setdefault(_name(source["value"]), []).append(source)

    def take(self, name: str) -> JsonObject | None:
        """Each stored copy is given once, so that a request cannot multiply a thread's size with links."""
        copies = self._sources.get(name)
        return copies.pop() if copies else None


def _name(data: str) -> str:
    return hashlib.sha256(data.encode()).hexdigest()[:32]


def _inline_sources(messages: Sequence[Message]) -> Iterator[JsonObject]:
    for message in messages:
        if isinstance(content := message.get("content"), list):
            yield from (part["source"] for part in content if part.get("source", {}).get("type") == "data")


def _with_sources(message: Message, change: Callable[[JsonObject], JsonObject]) -> Message:
    content = message.get("content")
    if type(content) is not list:
        return message
    parts = [part | {"source": change(part["source"])} if "source" in part else part for part in content]
    return message | {"content": parts}
