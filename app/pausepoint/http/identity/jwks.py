"""An identity provider's public keys.

Anyone can send a token that names a key nobody has. So there is one fetch at a time and a delay between
fetches, and a token whose key is known never waits for the network.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import jwt

from pausepoint.errors import ConfigurationError, Unauthorized, Unavailable
from pausepoint.http.identity.fetch import FetchError, fetch_document
from pausepoint.jsonvalue import Json
from pausepoint.urls import is_web_url, proxy_for

log = logging.getLogger(__name__)

REST_SECONDS = 10.0
FRESH_SECONDS = 300.0
# While the provider cannot be reached, it may have withdrawn a key. So keys older than this are not used.
TRUSTED_SECONDS = 3600.0


class KeySet:
    """A cache of signing keys. It fetches them again when they are old, or when a token names a new one."""

    ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")

    def __init__(self, setting: str, locate: Callable[[], Awaitable[str]]) -> None:
        """`locate` gives the keys' address before each fetch. Errors name `setting`."""
        self._setting = setting
        self._locate = locate
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetch: asyncio.Task[None] | None = None

    async def key(self, kid: str | None) -> jwt.PyJWK:
        """The key with this id. Raises `Unauthorized` if there is none, or `Unavailable` if that is not known."""
        key = self._find(kid)
        if key is None:
            await self.load()
            key = self._find(kid)
        elif time.monotonic() - self._fetched_at > FRESH_SECONDS:
            self._refresh()
        if key is not None:
            return key
        if self._tried_at > self._fetched_at:
            raise Unavailable(f"The keys at {self._setting} cannot be fetched. Try again shortly.")
        raise Unauthorized(f"The token is not valid: its kid names no key at {self._setting}.")

    async def load(self) -> None:
        """Wait for a fetch, unless the last one has only just ended."""
        if fetch := self._refresh():
            await asyncio.shield(fetch)

    def _find(self, kid: str | None) -> jwt.PyJWK | None:
        if time.monotonic() - self._fetched_at > TRUSTED_SECONDS:
            return None
        if kid is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.key_id == kid), None)

    def _refresh(self) -> asyncio.Task[None] | None:
        """Start a fetch, unless one is in progress or has only just ended. Gives the one in progress, if any."""
        if self._fetch is None or self._fetch.done():
            rested = time.monotonic() - self._tried_at > REST_SECONDS
            self._fetch = asyncio.create_task(self._download()) if rested else None
        return self._fetch

    async def _download(self) -> None:
        try:
            self._keys = _signing_keys(await fetch_document(await self._locate()))
        except FetchError as error:
            log.error("cannot fetch the keys at %s: %s", self._setting, error)
            self._tried_at = time.monotonic()
        else:
            self._fetched_at = self._tried_at = time.monotonic()


def at_url(url: str) -> KeySet:
    """The keys at the address that `PAUSEPOINT_JWKS_URL` gives."""
    if not is_web_url(url):
        raise ConfigurationError("PAUSEPOINT_JWKS_URL must be an https:// or http:// URL.")
    # A proxy setting that cannot work is reported at start.
    proxy_for(url)

    async def locate() -> str:
        return url

    return KeySet("PAUSEPOINT_JWKS_URL", locate)


def _signing_keys(document: Json) -> list[jwt.PyJWK]:
    """The public signing keys in a key set. A published secret or private key would let anyone sign."""
    members = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(members, list):
        raise FetchError("it is not a JSON Web Key Set")
    keys = []
    for member in members:
        if isinstance(member, dict) and member.get("use", "sig") == "sig" and "d" not in member:
            with suppress(jwt.PyJWTError, ValueError, TypeError, KeyError, NotImplementedError):
                keys.append(jwt.PyJWK(member))
    return [key for key in keys if key.algorithm_name in KeySet.ALGORITHMS]
