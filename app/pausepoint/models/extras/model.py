"""A Pydantic AI model, behind our model protocol.

Whatever Pydantic AI or an SDK raises becomes a `ModelError` that says what to check and holds no secret.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast
from urllib.parse import urlsplit

import anyio.to_thread
import httpx2
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from pausepoint.errors import ConfigurationError, ModelError
from pausepoint.models import replay, tools
from pausepoint.models.endpoint import quote, reason_in
from pausepoint.models.extras.client import closed_by
from pausepoint.models.extras.events import EventReader
from pausepoint.models.extras.history import MessageBuilder
from pausepoint.models.media import is_hosted
from pausepoint.models.protocol import Chunk, Notice, Prompt, PromptTooLong
from pausepoint.models.refusals import (
    BROKEN,
    UNFINISHED,
    Attempt,
    Refused,
    RefusedSchemas,
    refusal,
    stream_failure,
)

_PROFILE_FLAGS = {
    "image": "supports_image_input",
    "audio": "supports_audio_file_input",
    "video": "supports_video_input",
    "document": "supports_document_input",
}
_BEDROCK_THREADS = 4096


@dataclass(frozen=True, slots=True, kw_only=True)
class Failures:
    """Explains one model's errors."""

    # What a person should check, in the words that they configured it with.
    key: str = "the model's key"
    address: str = "the model's address"
    secrets: frozenset[str] = frozenset()

    def explain(self, error: BaseException, *, started: bool) -> ModelError:
        """`started`: the provider had begun to answer."""
        if isinstance(error, BaseExceptionGroup):
            # A FallbackModel raises the errors of all its models. The last one's is the final word.
            return self.explain(error.exceptions[-1], started=started)
        if ours := _our_cause(error):
            return ours
        said = reason_in(getattr(error, "body", None)) or getattr(error, "message", None) or str(error)
        reason = quote(str(said), self.secrets)
        match error:
            case exceptions.ModelContextWindowExceededError():
                return PromptTooLong(reason)
            case exceptions.ModelHTTPError(in_stream=False):
                return refusal(error.status_code, reason, key=self.key, address=self.address)
            case exceptions.ModelTimeoutError():
                return ModelError("The model was silent for too long (PAUSEPOINT_MODEL_TIMEOUT).")
            case exceptions.ModelConnectionError() if started:
                return ModelError(BROKEN)
            case exceptions.ModelConnectionError():
                return ModelError(f"Could not reach the model server. Check {self.address}.")
            case exceptions.ModelEmptyResponseError():
                return ModelError(f"{UNFINISHED} Check {self.address}.")
            case exceptions.UserError() if not started:
                return _Unsupported(reason)
            case exceptions.ModelAPIError(in_stream=True):
                return stream_failure(reason)
        return (
            stream_failure(reason) if started else ModelError(f"The request to the model failed: {reason}.")
        )


class _Unsupported(Refused):
    """Pydantic AI knew that the provider would refuse this, so it is handled as that refusal would be."""

    def __init__(self, reason: str) -> None:
        super().__init__(400, reason, "")
        self.args = (f"The model cannot take this request: {reason}.",)


def _our_cause(error: BaseException | None) -> ModelError | None:
    """An SDK wraps what our HTTP client raises."""
    while error is not None and not isinstance(error, ModelError):
        error = error.__cause__
    return error


class ConnectedModel(NamedTuple):
    model: Model
    # Only a client that we made, and so must close.
    client: httpx2.AsyncClient | None = None


class ExtraModel:
    """Streams from a Pydantic AI model, and asks again without the media, schema or reasoning that is refused."""

    def __init__(
        self,
        connection: ConnectedModel,
        *,
        settings: Mapping[str, Any],
        failures: Failures,
        reconnect: Callable[[], ConnectedModel] | None = None,
        media: frozenset[str] | None = None,
        context_tokens: int | None = None,
    ) -> None:
        self.model = connection.model.model_name
        self.context_tokens = context_tokens
        self._connection = connection
        self._reconnect = reconnect
        self._loop: asyncio.AbstractEventLoop | None = None
        self._failures = failures
        self._refused_schemas = RefusedSchemas()
        self._leaves = leaves = list(_leaves(connection.model))
        self._settings = _default_settings(leaves) | dict(settings)
        self._media = _media_of(leaves) if media is None else media
        # Pydantic AI downloads a link itself for any other provider, and this server fetches none.
        if not all(leaf.system in ("openai", "anthropic") for leaf in leaves):
            self._media -= {"url"}

    @classmethod
    def around(cls, model: object) -> Self:
        """The user's own object, with its own settings, key, time-outs and retries."""
        if not isinstance(model, Model):
            raise ConfigurationError(f"{type(model).__name__} is not a Pydantic AI model.")
        keys = (getattr(getattr(leaf, "client", None), "api_key", None) for leaf in _leaves(model))
        secrets = frozenset(key for key in keys if isinstance(key, str))
        return cls(ConnectedModel(model), settings={}, failures=Failures(secrets=secrets))

    def __repr__(self) -> str:
        return f"<{self._connection.model.system} model {self.model}>"

    async def stream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        attempt = Attempt(self._media, self._can_enforce(prompt), replay.has_kept(prompt))
        while True:
            started = False
            try:
                async with aclosing(self._request(prompt, attempt)) as chunks:
                    async for chunk in chunks:
                        started = True
                        yield chunk
                return
            except Refused as refused:
                if started or not attempt.concede(refused):
                    raise

    async def aclose(self) -> None:
        if self._connection.client and self._loop in (None, asyncio.get_running_loop()):
            await self._connection.client.aclose()

    async def _request(self, prompt: Prompt, attempt: Attempt) -> AsyncGenerator[Chunk, None]:
        model, started = self._connected(), False
        history = MessageBuilder(
            self.model, self._leaves, attempt.media, caches=bool(self._settings.get("cache"))
        )
        messages = history.render(replay.usable(prompt, self.model, afresh=attempt.afresh))
        attempt.built(history.media, list(dict.fromkeys(history.notices)))
        parameters = _parameters(prompt, enforce_schema=attempt.enforces_schema)
        reader = EventReader(self.model, prompt.tools, states_arguments=all(map(_is_responses, self._leaves)))
        try:
            async with AsyncExitStack() as stack:
                request = model_request_stream(
                    model,
                    model.prepare_messages(messages, parameters),
                    model_settings=cast(ModelSettings, self._settings),
                    model_request_parameters=parameters,
                )
                with closed_by(stack):
                    stream = await stack.enter_async_context(request)
                started = True
                self._refused_schemas.note_accepted(prompt, attempt)
                for notice in attempt.notices:
                    yield Notice(notice)
                async for event in stream:
                    for chunk in reader.read(event):
                        yield chunk
                last = reader.finish(stream.get())
        except Exception as error:
            # The SDKs' errors carry the request and its headers, so none is kept as a cause.
            raise self._failures.explain(error, started=started) from None
        for chunk in last:
            yield chunk
        if attempt.afresh:
            yield replay.began_afresh(self.model)

    def _connected(self) -> Model:
        """An HTTP client belongs to the event loop that first used it."""
        loop, client = asyncio.get_running_loop(), self._connection.client
        if client and self._reconnect and (client.is_closed or self._loop not in (None, loop)):
            self._connection = self._reconnect()
        self._loop = loop
        if any(leaf.system == "bedrock" for leaf in self._leaves):
            # boto3 holds one of AnyIO's 40 threads for each waiting stream, and Starlette needs them too.
            limiter = anyio.to_thread.current_default_thread_limiter()
            limiter.total_tokens = max(limiter.total_tokens, _BEDROCK_THREADS)
        return self._connection.model

    def _can_enforce(self, prompt: Prompt) -> bool:
        is_object = (prompt.output_schema or {}).get("type") == "object"
        supported = is_object and all(
            leaf.profile.get("supports_json_schema_output") for leaf in self._leaves
        )
        return supported and self._refused_schemas.worth_asking(prompt)


def _leaves(model: Model) -> Iterator[Model]:
    """The models that may really answer."""
    if isinstance(model, FallbackModel):
        for each in model.models:
            yield from _leaves(each)
    elif isinstance(model, WrapperModel):
        yield from _leaves(model.wrapped)
    else:
        yield model


def _is_responses(model: Model) -> bool:
    # By name, since importing the class would need OpenAI's SDK.
    return any(base.__name__ == "OpenAIResponsesModel" for base in type(model).__mro__)


def _default_settings(leaves: list[Model]) -> dict[str, Any]:
    """Prompt caching is on, and OpenAI is asked to keep nothing, unless the model's own settings say."""
    defaults: dict[str, Any] = {"cache": True}
    if any(map(_is_responses, leaves)):
        defaults["openai_store"] = False
    own = {name for leaf in leaves for name in leaf.settings or ()}
    return {name: value for name, value in defaults.items() if name not in own}


def _media_of(leaves: list[Model]) -> frozenset[str]:
    taken = (k for k, flag in _PROFILE_FLAGS.items() if all(leaf.profile.get(flag, True) for leaf in leaves))
    hosted = all(is_hosted(urlsplit(leaf.base_url or "").hostname or "") for leaf in leaves)
    return frozenset({*taken, "url"} if hosted else taken)


def _parameters(prompt: Prompt, *, enforce_schema: bool) -> ModelRequestParameters:
    # Not `strict`: a provider's strict mode limits how many tools there may be, and we validate every call.
    declared = [
        ToolDefinition(
            name=tools.legal_name(spec.name),
            description=spec.description or None,
            parameters_json_schema=tools.legal_parameters(spec.parameters or {}),
            strict=False,
        )
        for spec in prompt.tools
    ]
    if not (enforce_schema and prompt.output_schema):
        return ModelRequestParameters(function_tools=declared)
    output = OutputObjectDefinition(prompt.output_schema, name=tools.schema_name(prompt.output_schema))
    return ModelRequestParameters(
        function_tools=declared, output_mode="native", output_object=output, prompted_output_template=False
    )
