"""Where OpenAI-compatible servers differ in what they take."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult

from pausepoint.models.media import MEDIA_KINDS, is_hosted

_MISTRAL = re.compile(r"(mis|mix|pix|magis|minis|codes|devs|vox)tral", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Provider:
    # AG-UI's lowercase vendor id. Absent when the address does not say who answers.
    name: str | None
    media: frozenset[str]


def provider_at(url: SplitResult, model: str) -> Provider:
    host = url.hostname or ""
    usual = MEDIA_KINDS - ({"video"} if is_hosted(host) else {"video", "url"})
    if host == "api.openai.com" or host.endswith(".openai.azure.com"):
        kinds = {"audio"} if "audio" in model else {"image", "document", "url"}
        return Provider("openai", frozenset(kinds))
    if host == "generativelanguage.googleapis.com":
        return Provider("google", MEDIA_KINDS - {"url"})
    if host == "ollama.com" or url.port == 11434:
        return Provider("ollama", frozenset({"image"}))
    if host == "api.deepseek.com":
        return Provider("deepseek", usual)
    return Provider(None, usual)


def is_mistral(model: str) -> bool:
    """Mistral's rules are in its models' tokenizers, so they hold on any server."""
    return bool(_MISTRAL.search(model))


def is_kimi(model: str) -> bool:
    return "kimi" in model.lower()
