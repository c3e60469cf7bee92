"""One request to the remote server, and its events. Nothing here is ever sent twice.

Clients see each `RemoteError` as `model_error`.
"""

import asyncio
import io
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress

import aiohttp
from aiohttp.http import HttpProcessingError

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError, ModelError
from pausepoint.jsonvalue import JsonObject
from pausepoint.models.endpoint import Endpoint, reason_in_body
from pausepoint.models.sse import FrameTooLarge, SseDecoder
from pausepoint.urls import is_web_url, proxy_for

TERMINAL = ("RUN_FINISHED", "RUN_ERROR")
_CONNECT_SECONDS = 10
# A server may still be storing its run when it reports the end, and hanging up would cancel that.
_LINGER_SECONDS = 2
# Below what clients take, so that an event which fits here still fits when it is relayed.
MAX_EVENT_BYTES = 9_000_000
_MAX_STREAM_BYTES = 256 * 1024 * 1024
_ERROR_BODY_BYTES = 64 * 1024
# With these the agent itself refused the request. Any other may come from a proxy or a wrong url.
_REFUSALS = (400, 409, 410, 422, 500)
_NOT_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.InvalidURL,
)
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


class RemoteError(ModelError):
    """The remote agent failed, or asked for something that cannot be served."""


class NotSent(RemoteError):
    """No connection was made, so no byte of the request has left."""


class RemoteRefusal(RemoteError):
    """The remote itself said no: an HTTP error, or a `RUN_ERROR` with this code."""

    def __init__(self, message: str, remote_code: str | None = None) -> None:
        super().__init__(message)
        self.remote_code = remote_code


class Malformed(RemoteError):
    """The remote agent sent something that is not AG-UI."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"The remote agent's stream is not valid AG-UI: {problem}.")


class RemoteServer:
    """Posts a run to the remote, and reads its events."""

    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        self._endpoint = _endpoint(url, headers)
        base = self._endpoint.base._replace(netloc=self._endpoint.host, fragment="")
        self._url = base.geturl()
        # Without the parts that can hold a secret.
        self.address = base._replace(query="").geturl()
        self._timeout = timeout
        self._proxy = proxy_for(self._url)

    def quote(self, text: str) -> str:
        """The remote's words as one short line, without the secrets in its url and headers."""
        return self._endpoint.quote(text)

    async def exchange(self, request: JsonObject) -> AsyncGenerator[JsonObject, None]:
        """The run's events, the last of which is terminal. Raises `RemoteError`."""
        # A connection of its own: one from a pool may be closed as it is reused, and nobody could then tell
        # whether the decision had arrived.
        limits = aiohttp.ClientTimeout(connect=min(_CONNECT_SECONDS, self._timeout), sock_read=self._timeout)
        # aiohttp's errors carry the URL and the headers, so none is kept as a cause.
        try:
            async with aiohttp.ClientSession(timeout=limits) as session:
                response = await self._post(session, request)
                decoder = SseDecoder(MAX_EVENT_BYTES)
                while data := await response.content.readany():
                    if response.content.total_bytes > _MAX_STREAM_BYTES:
                        raise Malformed("it does not end")
                    for event in map(_event, decoder.feed(data)):
                        if event["type"] in TERMINAL:
                            await _linger(response)
                            yield event
                            return
                        yield event
        except _NOT_CONNECTED as error:
            cause = "TLS failed" if isinstance(error, aiohttp.ClientSSLError) else "no connection was made"
            raise NotSent(
                f"Could not reach the remote agent at {self._endpoint.host}: {cause}. Check its url."
            ) from None
        except TimeoutError:
            raise RemoteError(
                f"The remote agent was silent for {self._timeout:g} seconds (timeout)."
            ) from None
        except FrameTooLarge as error:
            raise Malformed(str(error)) from None
        except _BROKEN:
            raise RemoteError("The connection to the remote agent broke before its run had ended.") from None
        raise RemoteError("The remote agent's stream stopped before its run had ended.")

    async def _post(self, session: aiohttp.ClientSession, request: JsonObject) -> aiohttp.ClientResponse:
        body = io.BytesIO(jsonvalue.encode(request))
        # The read limit starts only once the body is written, which a stalled server can put off for ever.
        async with asyncio.timeout(self._timeout + 1):
            response = await session.post(
                self._url, data=body, headers=self._endpoint.headers, proxy=self._proxy, allow_redirects=False
            )
        if response.status != 200:
            failure = RemoteRefusal if response.status in _REFUSALS else RemoteError
            raise failure(f"The remote agent answered {response.status}{await self._reason(response)}.")
        if response.content_type != "text/event-stream":
            raise RemoteError("The remote agent did not answer with an event stream. Check its url.")
        return response

    async def _reason(self, response: aiohttp.ClientResponse) -> str:
        # A 401 tends to quote some of the key.
        if response.status in (401, 403):
            return ". Check its headers"
        if response.status in (404, 405) or 300 <= response.status < 400:
            return ". Check its url; redirects are not followed"
        reason = self.quote(reason_in_body(await response.content.read(_ERROR_BODY_BYTES)))
        return f": {reason}" if reason else ""


def _endpoint(url: str, headers: Mapping[str, str]) -> Endpoint:
    if not is_web_url(url):
        raise ConfigurationError("url must be an http or https URL, such as http://127.0.0.1:8000/agui")
    if not all(isinstance(text, str) for header in headers.items() for text in header):
        raise ConfigurationError("each header must be a string")
    try:
        return Endpoint(url, None, headers)
    except ConfigurationError:
        raise ConfigurationError(
            "each header needs a name that HTTP allows, and one line of ASCII text"
        ) from None


def _event(data: bytes) -> JsonObject:
    try:
        event = jsonvalue.loads(data)
    except ValueError:
        raise Malformed("an event is not JSON") from None
    if not isinstance(event, dict) or not isinstance(event.get("type"), str):
        raise Malformed("an event has no type")
    return event


async def _linger(response: aiohttp.ClientResponse) -> None:
    with suppress(*_BROKEN):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await response.content.readany():
                pass
