"""What both clients know of HTTP: how to connect, and how to read a response or a failure."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from pausepoint import jsonvalue
from pausepoint.client.values import ClientError
from pausepoint.jsonvalue import Json
from pausepoint.urls import is_web_url, proxy_for

# The codes of a server that is restarting or busy, which the same request may get past later.
PASSING = frozenset({"unreachable", "disconnected", "overloaded", "shutting_down"})
# The inbox shows it as the program that called a toolbox.
_USER_AGENT = "pausepoint-python"


def http_options(
    url: str, token: str | None, timeout: float, transport: Callable[..., object]
) -> dict[str, Any]:
    if not url.startswith(("http://", "https://")):
        raise ClientError(
            "unreachable", f"The server's URL must begin with http:// or https://, unlike {url!r}."
        )
    return {
        "base_url": url,
        "transport": transport(proxy=proxy_for(url) if is_web_url(url) else None),
        "timeout": timeout,
        "headers": {"user-agent": _USER_AGENT} | ({"authorization": f"Bearer {token}"} if token else {}),
    }


def split_url(url: str, agent: str | None) -> tuple[str, str | None]:
    """People paste the run route as often as the server's root."""
    root = url.rstrip("/")
    if not root.endswith("/agui"):
        return root, agent
    root = root.removesuffix("/agui")
    if root.count("/") > 2 and agent is None:
        root, _, agent = root.rpartition("/")
    return root, agent


def json_of(response: httpx.Response) -> Json:
    """The body of a response that has been read. Raises `ClientError` for an error."""
    try:
        body = jsonvalue.loads(response.content or b"null")
    except ValueError:
        body = None
    if response.is_success and (body is not None or not response.content):
        return body
    if isinstance(body, dict) and {"code", "message"} <= body.keys():
        raise ClientError(body["code"], body["message"], status=response.status_code)
    message = f"{response.url} answered {response.status_code}, and not as Pausepoint does."
    raise ClientError("unreachable", message, status=response.status_code)


@contextmanager
def translated(url: str) -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise ClientError("unreachable", f"Cannot reach {url} ({error}). Is the server running?") from error
    except httpx.TransportError as error:
        raise ClientError(
            "disconnected", f"The connection broke ({error!r}). It is safe to send again."
        ) from error
