"""What both clients know of HTTP: how to connect, write a request, read its response, and wait out a restart."""

import math
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from pausepoint import jsonvalue
from pausepoint.client.values import ClientError, Pause
from pausepoint.jsonvalue import Json
from pausepoint.urls import is_web_url, proxy_for

# The error codes of a server that is restarting or busy. The same request may succeed later.
TRANSIENT = frozenset({"unreachable", "disconnected", "overloaded", "shutting_down"})
# The inbox shows it as the program that called a toolbox.
_USER_AGENT = "pausepoint-python"
_LONGEST_SLEEP_SECONDS = 1
_LONGEST_POLL_SECONDS = 30


def transport_options(url: str) -> dict[str, Any]:
    """The arguments for httpx's transport. Its connections are not capped, or many waits would hold up a report."""
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
    # Loading the trusted certificates costs more than several requests, so a client without TLS trusts none.
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.startswith("http://") else True
    return {"proxy": proxy_for(url) if is_web_url(url) else None, "limits": limits, "verify": verify}


def http_options(url: str, token: str | None, timeout: float) -> dict[str, Any]:
    """The arguments for an httpx client of `url`."""
    if not url.startswith(("http://", "https://")):
        raise ClientError(
            "unreachable", f"The server's URL must begin with http:// or https://, unlike {url!r}."
        )
    return {
        "base_url": url,
        "timeout": timeout,
        "headers": {"user-agent": _USER_AGENT} | ({"authorization": f"Bearer {token}"} if token else {}),
    }


def split_url(url: str, agent: str | None) -> tuple[str, str | None]:
    """The server's root and the agent's name. People paste the run route as often as the root."""
    root = url.rstrip("/")
    if not root.endswith("/agui"):
        return root, agent
    root = root.removesuffix("/agui")
    if root.count("/") > 2 and agent is None:
        root, _, agent = root.rpartition("/")
    return root, agent


def thread_path(agent: str, thread_id: str) -> str:
    return f"{agent_path(agent)}/threads/{segment(thread_id)}"


def agent_path(agent: str) -> str:
    return f"/api/agents/{segment(agent)}"


def pause_path(pause: Pause | str) -> str:
    return f"/api/pauses/{segment(pause if isinstance(pause, str) else pause.id)}"


def segment(text: str) -> str:
    # Dots too, or an id such as ".." would be resolved as a path.
    return quote(text, safe="").replace(".", "%2E")


def content(body: Json) -> dict[str, Any]:
    """httpx's options for a JSON body. Its own encoder would round a long number, and refuse a `Decimal`."""
    if body is None:
        return {}
    return {"content": jsonvalue.encode(body), "headers": {"content-type": "application/json"}}


def json_of(response: httpx.Response) -> Json:
    """The body of a response that has been read. Raises `ClientError` for an error."""
    try:
        body = jsonvalue.loads(response.content or b"null")
    except ValueError:
        body = None
    if response.is_success and (body is not None or not response.content):
        return body
    if isinstance(body, dict) and {"code", "message"} <= body.keys():
        raise ClientError.from_json(body, response.status_code)
    message = f"{response.url} answered {response.status_code}, and not as Pausepoint does."
    raise ClientError("unreachable", message, status=response.status_code)


@contextmanager
def as_client_errors(url: str) -> Iterator[None]:
    """Raise httpx's failures as `ClientError`, with the code `unreachable` or `disconnected`."""
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise ClientError("unreachable", f"Cannot reach {url} ({error}). Is the server running?") from error
    except httpx.TransportError as error:
        raise ClientError(
            "disconnected", f"The connection broke ({error!r}). It is safe to send again."
        ) from error


def long_poll(seconds: float, read_timeout: float | None) -> float:
    """For how many of `seconds` the server may hold a request, well within the client's `read_timeout`."""
    return round(min(seconds, _LONGEST_POLL_SECONDS, (read_timeout or math.inf) / 2), 3)


class Waiting:
    """The deadline and the backoff of a long wait, which outlasts restarts of the server."""

    def __init__(self, timeout: float | None) -> None:
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._sleep = 0.02

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def next_sleep(self) -> float:
        self._sleep = min(self._sleep * 1.5, _LONGEST_SLEEP_SECONDS)
        return min(self._sleep, self.seconds_left)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Ignore a transient error, as long as there is time to try again."""
        try:
            yield
        except ClientError as error:
            if error.code not in TRANSIENT or not self.seconds_left:
                raise
