"""Where a model's options come from, and which are refused."""

from pathlib import Path

import pytest

from pausepoint.errors import ConfigurationError, ModelError
from pausepoint.models.chat.transport import Transport
from pausepoint.models.openai import OpenAIModel
from pausepoint.models.protocol import Closeable, Model
from pausepoint.settings import Settings
from tests.models.prompts import ask
from tests.support.openai_server import failure


async def test_the_environment_s_key_goes_only_to_the_environment_s_server(provider, connect):
    Path(".env").write_text(f"OPENAI_BASE_URL={provider.url}\nOPENAI_API_KEY=from-env\n")
    provider.respond = lambda _: "Hello"
    for options in ({"base_url": None}, {"base_url": None, "api_key": "own"}, {}, {"api_key": "own\n"}):
        await ask(connect(**options))
    sent = [request.headers.get("authorization") for request in provider.requests]
    assert sent == ["Bearer from-env", "Bearer own", None, "Bearer own"]


async def test_from_settings(provider):
    settings = Settings(
        model="default",
        openai_base_url=provider.url,
        openai_api_key="key",
        model_settings='{"seed": 7}',
        model_retries=0,
    )
    model = OpenAIModel.from_settings(settings, "chosen")
    provider.queue(failure(503), "Unused")
    with pytest.raises(ModelError):
        await ask(model)
    await model.aclose()
    (request,) = provider.requests
    assert (request.body["model"], request.body["seed"]) == ("chosen", 7)
    assert request.headers["authorization"] == "Bearer key"
    assert OpenAIModel.from_settings(settings).model == "default"
    assert isinstance(model, Model) and isinstance(model, Closeable)


async def test_nothing_goes_to_the_default_address_without_a_key(monkeypatch):
    monkeypatch.delattr(Transport, "post")
    with pytest.raises(ConfigurationError, match="OPENAI_API_KEY"):
        OpenAIModel.from_settings(Settings(model="test"))
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        await ask(OpenAIModel("test"))


@pytest.mark.parametrize(
    ("suffix", "query"), [("/", ""), ("/chat/completions", ""), (" ", ""), ("/?version=1", "?version=1")]
)
async def test_ways_to_write_the_address(provider, connect, suffix, query):
    provider.queue("Hello")
    await ask(connect(base_url=provider.url + suffix))
    assert provider.requests[0].path == f"/v1/chat/completions{query}"


async def test_headers_and_credentials_in_the_address(provider, connect):
    provider.queue("Hello")
    await ask(connect(base_url=provider.url.replace("//", "//ada:p%40ss@"), headers={"X-Team": "blue"}))
    headers = provider.requests[0].headers
    assert (headers["authorization"], headers["x-team"]) == ("Basic YWRhOnBAc3M=", "blue")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"model": " "}, "PAUSEPOINT_MODEL"),
        ({"base_url": "localhost:11434"}, "OPENAI_BASE_URL"),
        ({"base_url": "http://ada:secret@localhost:port"}, "OPENAI_BASE_URL"),
        ({"api_key": "secret\nkey"}, "OPENAI_API_KEY"),
        ({"headers": {"X-Count": 1}}, "x-count"),
        ({"headers": {"Bearer secret": ""}}, "headers"),
        ({"settings": {"stream": False}}, "cannot set stream"),
        ({"settings": {"stop": {"a"}}}, "must be JSON"),
        ({"media": ["images"]}, "images"),
        ({"timeout": 0}, "timeout"),
        ({"retries": -1}, "retries"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(ConfigurationError, match=named) as caught:
        OpenAIModel(**{"model": "test", "base_url": "http://localhost", **options})
    assert "secret" not in str(caught.value)
