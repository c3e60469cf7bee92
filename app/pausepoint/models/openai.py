"""Any model behind an OpenAI-compatible Chat Completions API."""

import math
import re
from collections.abc import AsyncGenerator, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError, ModelError
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.endpoint import Endpoint
from pausepoint.models.protocol import Chunk, Notice, Prompt
from pausepoint.models.providers import media_kinds, provider_at
from pausepoint.models.request import build_request
from pausepoint.models.response import ResponseParser
from pausepoint.settings import Settings, load_settings

if TYPE_CHECKING:
    from pausepoint.models.body import Body
    from pausepoint.models.transport import Refused

_RESERVED = frozenset({"model", "messages", "tools", "stream", "n"})
_NO_KEY = "Set OPENAI_API_KEY to use OpenAI, or OPENAI_BASE_URL to use another server."
_WORDS_FOR = {
    "image": re.compile(r"image|vision", re.IGNORECASE),
    "audio": re.compile(r"audio", re.IGNORECASE),
    "video": re.compile(r"video", re.IGNORECASE),
    "document": re.compile(r"\bfile|\bpdf|\bdocument\b", re.IGNORECASE),
}
_WORDS_FOR_ANY = re.compile(r"multi-?modal|media|mime|base64|content\b|message format", re.IGNORECASE)


class OpenAIModel:
    """A streaming model. docs/models.md describes the options.

    Without `base_url`, the address and the key come from the environment. With it, the environment's key is
    never used: it was meant for another server.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        settings: Mapping[str, Json] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 120,
        retries: int = 3,
        media: Iterable[str] | None = None,
    ) -> None:
        # aiohttp is slow to import, and only a server with a real model needs it.
        from pausepoint.models.transport import Transport

        if not (isinstance(model, str) and model.strip()):
            raise ConfigurationError("Name a model: set PAUSEPOINT_MODEL, or pass one to OpenAIModel.")
        if not (0 < timeout < math.inf and isinstance(retries, int) and retries >= 0):
            raise ConfigurationError("A model's timeout must be above 0, and its retries 0 or more.")
        if base_url is None:
            environment = load_settings()
            base_url = environment.openai_base_url
            api_key = _key_in(environment) if api_key is None else api_key
        self.model = model
        self._settings = _request_settings(settings or {})
        self._endpoint = Endpoint(base_url, api_key, headers or {})
        self._provider = provider_at(self._endpoint.base, model)
        if media is not None:
            self._provider = replace(self._provider, media=media_kinds(media))
        self._transport = Transport(self._endpoint, timeout, retries)

    @classmethod
    def from_settings(cls, settings: Settings, model: str | None = None) -> Self:
        made = cls(
            model or settings.model or "",
            base_url=settings.openai_base_url,
            api_key=_key_in(settings),
            settings=settings.model_settings,
            timeout=settings.model_timeout,
            retries=settings.model_retries,
            media=settings.model_media,
        )
        if made._lacks_key:
            raise ConfigurationError(_NO_KEY)
        return made

    def __repr__(self) -> str:
        return f"<OpenAIModel {self.model} at {self._endpoint.host}>"

    async def stream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        parser = ResponseParser(self.model, self._provider.name, self._endpoint.quote)
        body, notices = await self._open(prompt)
        complete = False
        try:
            for notice in notices:
                yield Notice(notice)
            while not parser.ended and (data := await body.read()):
                chunks = parser.feed(data)
                if chunks and not (parser.ended or parser.finish_reason):
                    body.gather()
                for chunk in chunks:
                    yield chunk
            chunks = parser.finish()
            complete = True
        finally:
            body.close(complete=complete)
        for chunk in chunks:
            yield chunk

    async def aclose(self) -> None:
        """Close the running loop's connections. Those of another loop close when that loop does."""
        await self._transport.aclose()

    @property
    def _lacks_key(self) -> bool:
        """OpenAI is the default address, and a forgotten setting must not send a conversation there."""
        return self._endpoint.base.hostname == "api.openai.com" and not self._endpoint.has_credentials

    async def _open(self, prompt: Prompt) -> tuple["Body", list[str]]:
        """Media that the server refuses is left out: it stays in the history, and would fail every turn."""
        from pausepoint.models.transport import Refused

        if self._lacks_key:
            raise ModelError(_NO_KEY)
        provider = self._provider
        notices: list[str] = []
        while True:
            request = build_request(prompt, self.model, self._settings, provider)
            blamed = partial(_blamed_media, request.media)
            try:
                return await self._transport.post(request.body, blamed), notices or request.notices
            except Refused as refusal:
                if not (kinds := blamed(refusal)):
                    raise
                provider = replace(provider, media=provider.media - kinds)
                notices = [
                    *(notices or request.notices),
                    f"Skipped all {' and '.join(sorted(kinds))} parts. The model said: {refusal.reason}.",
                ]


def _blamed_media(sent: set[str], refusal: "Refused") -> set[str]:
    # llama.cpp answers 500 when its model has no projector for the media.
    if refusal.provider_status not in (400, 404, 415, 422, 500):
        return set()
    named = {kind for kind in sent if _WORDS_FOR[kind].search(refusal.reason)}
    return named or (sent if _WORDS_FOR_ANY.search(refusal.reason) else set())


def _key_in(settings: Settings) -> str | None:
    return settings.openai_api_key.get_secret_value() if settings.openai_api_key else None


def _request_settings(settings: Mapping[str, Json]) -> JsonObject:
    source = "PAUSEPOINT_MODEL_SETTINGS (settings)"
    if reserved := _RESERVED.intersection(settings):
        raise ConfigurationError(f"{source} cannot set {', '.join(sorted(reserved))}.")
    try:
        return dict(jsonvalue.plain(dict(settings)))
    except ValueError as error:
        raise ConfigurationError(f"{source} must be JSON: {error}.") from None
