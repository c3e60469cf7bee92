"""Where OpenAI-compatible servers differ in what they take."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import SplitResult

from pausepoint.errors import ConfigurationError

# "url" lets a link through to the provider, which fetches it.
MEDIA_KINDS = frozenset({"image", "audio", "video", "document", "url"})


@dataclass(frozen=True, slots=True)
class Provider:
    # AG-UI's lowercase vendor id. Absent when the address does not say who answers.
    name: str | None
    media: frozenset[str]


def provider_at(url: SplitResult, model: str) -> Provider:
    host = url.hostname or ""
    if host == "api.openai.com" or host.endswith(".openai.azure.com"):
        kinds = {"audio"} if "audio" in model else {"image", "document", "url"}
        return Provider("openai", frozenset(kinds))
    if host == "generativelanguage.googleapis.com":
        return Provider("google", MEDIA_KINDS - {"url"})
    if host == "ollama.com" or url.port == 11434:
        return Provider("ollama", frozenset({"image"}))
    return Provider(None, MEDIA_KINDS - {"video"})


def media_kinds(names: Iterable[str]) -> frozenset[str]:
    listed = names.split(",") if isinstance(names, str) else names
    kinds = frozenset(name.strip().lower() for name in listed) - {"none", ""}
    if unknown := kinds - MEDIA_KINDS:
        raise ConfigurationError(
            f"PAUSEPOINT_MODEL_MEDIA (media) has {', '.join(sorted(unknown))}. "
            f"List any of {', '.join(sorted(MEDIA_KINDS))}; or none."
        )
    return kinds
