"""Requests to the identity provider."""

from collections.abc import Mapping

import aiohttp

from pausepoint import jsonvalue
from pausepoint.jsonvalue import Json
from pausepoint.urls import proxy_for

FETCH_SECONDS = 5.0
_MAX_BYTES = 1024 * 1024


class FetchError(Exception):
    """The provider gave no usable answer. The message is for the server's log."""


async def fetch_document(url: str) -> Json:
    """The JSON at `url`. Raises `FetchError`."""
    status, document = await send("GET", url)
    if status != 200:
        raise FetchError(f"it answered with status {status}")
    return document


async def send(
    method: str, url: str, form: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, Json]:
    """Make one request, and give the answer's status and its JSON, or None if it has none. Raises `FetchError`."""
    body = bytearray()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=FETCH_SECONDS)) as session,
            # A redirect could lead from https to http, where anyone on the path supplies the answer.
            session.request(
                method, url, data=form, headers=headers, proxy=proxy_for(url), allow_redirects=False
            ) as response,
        ):
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise FetchError(f"its answer has over {_MAX_BYTES:,} bytes")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise FetchError(str(error) or type(error).__name__) from None
    try:
        return response.status, jsonvalue.loads(bytes(body))
    except ValueError:
        return response.status, None
