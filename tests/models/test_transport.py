"""Retries, time-outs, connections and pacing."""

import asyncio
import email.utils
import socket
import ssl
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from itertools import chain
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
import uvloop

from pausepoint.errors import ModelError
from pausepoint.models import body
from pausepoint.models.chat import transport
from pausepoint.models.connections import Connections
from pausepoint.models.openai import OpenAIModel
from pausepoint.models.protocol import Prompt, Text
from tests.models.prompts import ask, user
from tests.support import tls
from tests.support.openai_server import OpenAIServer, Reply, delta, ending, failure, hang_up, raw, text

PROMPT = Prompt(messages=[user("Hi")])
NEVER = threading.Event()
PACED = [step for number in range(60) for step in (f"{number} ", 0.002)]
PACED_TEXT = Text("".join(PACED[::2]))


@pytest.mark.parametrize("fault", [failure(429), failure(500), failure(503), hang_up()])
async def test_a_passing_fault_is_retried(provider, connect, fault):
    provider.queue(fault, fault, fault, "Hello")
    assert (await ask(connect()))[0] == Text("Hello")


async def test_retries_run_out(provider, connect):
    provider.respond = lambda _: failure(503, "Loading model")
    with pytest.raises(ModelError, match="503: Loading model"):
        await ask(connect(retries=2))
    assert len(provider.requests) == 3


async def test_a_stale_connection_costs_no_retry(provider, connect):
    provider.queue("One", hang_up(), "Two")
    model = connect(retries=0)
    assert [(await ask(model))[0].text for _ in range(2)] == ["One", "Two"]


async def test_retry_after_is_honoured(provider, connect):
    provider.queue(failure(429, headers={"Retry-After": "0.3"}), "Hello")
    started = time.monotonic()
    await ask(connect())
    assert time.monotonic() - started > 0.29


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "60"}, 60),
        ({"Retry-After": "120"}, 120),
        ({"retry-after-ms": "1500", "Retry-After": "2"}, 1.5),
    ],
)
async def test_waits_are_as_long_as_the_providers_own_clients_make_them(
    provider, connect, monkeypatch, headers, seconds
):
    # Only the transport's clock is replaced, since other threads of this process sleep too.
    sleep = AsyncMock()
    monkeypatch.setattr(transport, "asyncio", SimpleNamespace(sleep=sleep, timeout=asyncio.timeout))
    provider.queue(failure(429, headers=headers), "Hello")
    assert (await ask(connect()))[0] == Text("Hello")
    sleep.assert_awaited_once_with(seconds)


@pytest.mark.parametrize(
    "wait",
    ["3600", "inf", email.utils.formatdate(time.time() + 86400, usegmt=True)],
    ids=["seconds", "infinite", "date"],
)
async def test_a_long_retry_after_fails_at_once(provider, connect, wait):
    provider.queue(failure(429, headers={"Retry-After": wait}), "Too early")
    with pytest.raises(ModelError, match="429"):
        await ask(connect())


@pytest.mark.parametrize("wait", ["soon", "-5", "nan"])
async def test_a_senseless_retry_after_is_no_obstacle(provider, connect, wait):
    provider.queue(failure(429, headers={"Retry-After": wait}), "Hello")
    assert (await ask(connect()))[0] == Text("Hello")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (failure(401), "401. Check OPENAI_API_KEY"),
        (failure(404, "No such model."), "404: No such model. Check PAUSEPOINT_MODEL"),
        (Reply([b'[{"error": {"message": "Bad\\n\\u001bfield"}}]'], 400), "400: Bad field. Check"),
        (failure(400, "request exceeds the available context size"), "Start a new thread"),
        (Reply([b"<html>Nope</html>"], 405), "405. Check OPENAI_BASE_URL"),
        (Reply([b"x" * 10**6], 400), "400: x{300}…"),
        (failure(307, headers={"Location": "/elsewhere"}), "Redirects are not followed"),
    ],
)
async def test_a_lasting_fault_says_what_to_check(provider, connect, reply, message):
    provider.queue(reply)
    with pytest.raises(ModelError, match=message):
        await ask(connect())
    assert len(provider.requests) == 1


@pytest.mark.parametrize("where", ["status", "stream", "connection"])
async def test_errors_hold_no_secret(provider, connect, where):
    secrets = ["key-1234", "pass-1234", "query-1234", "header-1234", "sk-abcd****wxyz"]
    echo = " ".join(secrets)
    replies = {"status": failure(400, echo), "stream": raw(b'data: {"error": "%s"}\n\n' % echo.encode())}
    provider.respond = lambda _: replies.get(where, hang_up())
    url = provider.url.replace("//", f"//name:{secrets[1]}@") + f"?token={secrets[2]}"
    model = connect(base_url=url, api_key=secrets[0], headers={"X-Key": secrets[3]})
    with pytest.raises(ModelError) as caught:
        await ask(model)
    shown = "".join(traceback.format_exception(caught.value)) + repr(model)
    assert [secret for secret in secrets if secret in shown] == []


async def test_a_server_that_is_not_there(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match=r"connection refused\. Check OPENAI_BASE_URL"):
            await ask(connect(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}"))


async def test_a_server_that_never_answers(connect):
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(ModelError, match="MODEL_TIMEOUT"):
        await ask(connect(base_url=f"http://127.0.0.1:{mute.getsockname()[1]}", timeout=0.1))


async def test_silence_in_mid_stream(provider, connect):
    provider.queue(text("Hel", NEVER))
    with pytest.raises(ModelError, match="silent for 1 seconds"):
        await ask(connect(timeout=1))
    assert await asyncio.to_thread(provider.requests[0].aborted.wait, 30)


async def test_the_timeout_is_on_silence_and_not_on_length(provider, connect):
    provider.queue(text(*["a", 0.05] * 30))
    assert (await ask(connect(timeout=1)))[0] == Text("a" * 30)


@pytest.mark.parametrize("how", ["close", "cancel"])
async def test_leaving_aborts_the_request(provider, connect, how):
    provider.queue(text(*PACED, NEVER))
    stream, seen = connect().stream(PROMPT), ""
    while seen != PACED_TEXT.text:
        seen += (await anext(stream)).text
    if how == "close":
        await stream.aclose()
    else:
        reading = asyncio.ensure_future(anext(stream))
        await asyncio.sleep(0)
        reading.cancel()
    assert await asyncio.to_thread(provider.requests[0].aborted.wait, 30)


async def test_the_first_token_and_a_finished_response_wait_for_no_window(provider, connect, monkeypatch):
    monkeypatch.setattr(body, "GATHER_SECONDS", 3600)
    gates = [threading.Event() for _ in range(3)]
    last = delta("stop", content="c")
    provider.queue(raw(delta(content="a"), gates[0], delta(content="b"), gates[1], last, gates[2], ending()))
    stream = connect().stream(PROMPT)
    async with asyncio.timeout(30):
        for token, gate in zip("abc", gates, strict=True):
            assert await anext(stream) == Text(token)
            gate.set()
        assert len([chunk async for chunk in stream]) == 1


async def test_tokens_behind_a_backlog_wait_for_no_window(provider, connect, monkeypatch):
    monkeypatch.setattr(body, "GATHER_SECONDS", 3600)
    writes = ["a", "b", "0123456789", "c"]
    gates = [threading.Event() for _ in writes]
    bursts = [b"".join(delta(content=token) for token in tokens) for tokens in writes]
    provider.queue(raw(*chain.from_iterable(zip(bursts, gates, strict=True)), NEVER))
    async with asyncio.timeout(30), aclosing(connect().stream(PROMPT)) as stream:
        for tokens, gate in zip(writes, gates, strict=True):
            assert await anext(stream) == Text(tokens)
            gate.set()


async def test_quick_tokens_are_gathered(provider, connect, monkeypatch):
    monkeypatch.setattr(body, "GATHER_SECONDS", 0.5)
    provider.queue(text(*PACED, usage=None))
    tokens = [chunk.text async for chunk in connect().stream(PROMPT)]
    assert "".join(tokens) == PACED_TEXT.text
    assert len(tokens) < 15


async def test_the_end_of_the_body_is_not_waited_for(provider, connect):
    provider.queue(raw(delta(content="Hi"), ending(), NEVER))
    assert (await ask(connect()))[0] == Text("Hi")
    assert await asyncio.to_thread(provider.requests[0].aborted.wait, 30)


async def test_connections_are_reused_and_cookies_are_not(provider, connect):
    first = text(*PACED)
    first.headers["Set-Cookie"] = "user=ada"
    provider.queue(first, failure(503), "Two")
    model = connect(base_url=provider.url.replace("127.0.0.1", "localhost"))
    await ask(model)
    await ask(model)
    assert len({request.peer for request in provider.requests}) == 1
    assert "cookie" not in provider.requests[-1].headers


async def test_streams_do_not_queue(provider, connect):
    everyone_is_in = threading.Event()
    provider.respond = lambda _: text("a", everyone_is_in)
    model = connect()
    streams = [model.stream(PROMPT) for _ in range(150)]
    async with asyncio.timeout(60):
        assert await asyncio.gather(*map(anext, streams)) == [Text("a")] * 150
    everyone_is_in.set()
    await asyncio.gather(*(stream.aclose() for stream in streams))


async def test_a_closed_model_opens_again(provider, connect):
    provider.queue("One", "Two")
    model = connect()
    await ask(model)
    await model.aclose()
    assert (await ask(model))[0] == Text("Two")
    assert provider.requests[0].peer != provider.requests[1].peer


def test_one_model_serves_many_loops(provider):
    provider.respond = lambda _: text(*PACED)
    model = OpenAIModel("test", base_url=provider.url)
    with ThreadPoolExecutor(3) as threads:
        answers = threads.map(lambda run: run(ask(model))[0], [asyncio.run, uvloop.run] * 3)
        assert list(answers) == [PACED_TEXT] * 6


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_tls_is_verified_and_loses_nothing_when_the_server_closes(tmp_path, monkeypatch, run):
    certificate = tls.self_signed(tmp_path)
    reply = text(*PACED)
    reply.headers["Connection"] = "close"
    with OpenAIServer(lambda _: reply, tls=tls.serving(certificate)) as server:
        model = OpenAIModel("test", base_url=server.url)
        with pytest.raises(ModelError, match="TLS"):
            run(ask(model))
        trusting = ssl.create_default_context(cafile=certificate)
        monkeypatch.setattr(transport, "Connections", partial(Connections, tls=trusting))
        model = OpenAIModel("test", base_url=server.url)
        assert run(ask(model))[0] == PACED_TEXT


async def test_the_environment_s_proxy_is_used(provider, connect, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    provider.queue("Hello")
    # Loopback is never proxied, and this is another name for the same socket.
    url = provider.url.replace("127.0.0.1", "0.0.0.0")
    await ask(connect(base_url=url))
    assert provider.requests[0].path == f"{url}/chat/completions"
