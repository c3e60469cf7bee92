"""Which of a client's attachments go upstream. A remote, or its model, may fetch a link from inside the network."""

from collections.abc import Iterable

from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.media import MEDIA_KINDS, Unusable

_LINKS = "url"


def read_media(names: Iterable[str]) -> frozenset[str]:
    """What a remote's `media` lets through. A list that names no type of part is about links alone."""
    kinds = frozenset(names)
    if not kinds <= MEDIA_KINDS:
        raise ConfigurationError(f"media may list only {', '.join(sorted(MEDIA_KINDS))}")
    return kinds if kinds - {_LINKS} else kinds | (MEDIA_KINDS - {_LINKS})


def screened(content: Json, media: frozenset[str]) -> tuple[Json, list[str]]:
    """A client's content with a note in place of each part that may not go, and what to tell the client."""
    if not isinstance(content, list):
        return content, []
    parts, notices = [], []
    for part in content:
        refusal = _refusal(part, media)
        parts.append({"type": "text", "text": refusal.stand_in(part)} if refusal else part)
        if refusal:
            notices.append(refusal.notice(part))
    return parts, notices


def _refusal(part: JsonObject, media: frozenset[str]) -> Unusable | None:
    if part["type"] == "text":
        return None
    if part["type"] not in media:
        return Unusable("the remote agent is not sent this type (see its media)")
    if _LINKS not in media and _is_link(part["source"]):
        return Unusable("the remote agent is sent no links (see url in its media); send the bytes")
    return None


def _is_link(source: JsonObject) -> bool:
    """Whatever its type says, since a server may go by the value. Base64 has no colon."""
    value: str = source["value"]
    return value[:5].lower() != "data:" and (source["type"] == "url" or ":" in value)
