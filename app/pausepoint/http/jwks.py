"""An identity provider's public keys.

Anyone can send a token that names a key nobody has. So there is one fetch at a time and a rest after each,
and a token whose key is known never waits for the network.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress

import aiohttp
import jwt

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError, Unauthorized, Unavailable
from pausepoint.jsonvalue import Json
from pausepoint.urls import is_web_url

log = logging.getLogger(__name__)

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]

FETCH_SECONDS = 5.0
REST_SECONDS = 10.0
FRESH_SECONDS = 300.0
# While the provider is away nobody can tell whether it has withdrawn a key, so trust runs out.
TRUSTED_SECONDS = 3600.0
_MAX_BYTES = 1024 * 1024


class KeySet:
    def __init__(self, url: str) -> None:
        if not is_web_url(url):
            raise ConfigurationError("PAUSEPOINT_JWKS_URL must be an https:// or http:// URL.")
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetch: asyncio.Task[None] | None = None

    async def key(self, kid: str | None) -> jwt.PyJWK:
        key = self._find(kid)
        if key is None or time.monotonic() - self._fetched_at > FRESH_SECONDS:
            fetch = self._refresh()
            if key is None and fetch:
                await asyncio.shield(fetch)
                key = self._find(kid)
        if key is not None:
            return key
        if self._tried_at > self._fetched_at:
            raise Unavailable("The keys at PAUSEPOINT_JWKS_URL cannot be fetched. Try again shortly.")
        raise Unauthorized("The token is not valid: its kid names no key at PAUSEPOINT_JWKS_URL.")

    def _find(self, kid: str | None) -> jwt.PyJWK | None:
        if time.monotonic() - self._fetched_at > TRUSTED_SECONDS:
            return None
        if kid is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.key_id == kid), None)

    def _refresh(self) -> asyncio.Task[None] | None:
        """The fetch in progress, which is begun if the rest is over."""
        if self._fetch is None or self._fetch.done():
            rested = time.monotonic() - self._tried_at > REST_SECONDS
            self._fetch = asyncio.create_task(self._load()) if rested else None
        return self._fetch

    async def _load(self) -> None:
        try:
            self._keys = _signing_keys(jsonvalue.loads((await self._download()).decode()))
        except (aiohttp.ClientError, OSError, ValueError, RecursionError) as error:
            log.error("cannot fetch PAUSEPOINT_JWKS_URL: %s", str(error) or type(error).__name__)
            self._tried_at = time.monotonic()
        else:
            self._fetched_at = self._tried_at = time.monotonic()

    async def _download(self) -> bytearray:
        timeout = aiohttp.ClientTimeout(total=FETCH_SECONDS)
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
            # A redirect could lead from https to http, where anyone on the path supplies the keys.
            session.get(self._url, allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise ValueError(f"it answered with status {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise ValueError(f"it has over {_MAX_BYTES:,} bytes")
            return body


def _signing_keys(document: Json) -> list[jwt.PyJWK]:
    """Shared secrets and private keys are passed over: once published, they let anyone sign."""
    members = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(members, list):
        raise ValueError("it is not a JSON Web Key Set")
    keys = []
    for member in members:
        if isinstance(member, dict) and member.get("use", "sig") == "sig" and "d" not in member:
            with suppress(jwt.PyJWTError, ValueError, TypeError, KeyError, NotImplementedError):
                keys.append(jwt.PyJWK(member))
    return [key for key in keys if key.algorithm_name in ALGORITHMS]
