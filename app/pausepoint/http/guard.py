"""Where a request may come from.

With no authentication the only defence is the machine's boundary, and a browser crosses that for any page:
directly, which the Origin header shows, or by pointing a name of the page's at 127.0.0.1, which Host shows.
A container's published port moves the boundary and does nothing about browsers. So `allow_unauthenticated`
lifts the check of the peer's address, and no other.
"""

import ipaddress
import re
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from pausepoint.errors import ConfigurationError, Forbidden
from pausepoint.http.errors import error_response
from pausepoint.settings import Settings

OPEN_UP = (
    "Set PAUSEPOINT_OIDC_ISSUER, PAUSEPOINT_JWKS_URL or PAUSEPOINT_JWT_SECRET, or "
    "PAUSEPOINT_ALLOW_UNAUTHENTICATED=true if something else decides who can connect."
)


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def allowed_origins(settings: Settings) -> frozenset[str]:
    origins = frozenset(origin.rstrip("/").lower() for origin in settings.cors_origins)
    for origin in origins - {"*"}:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*@\s]+", origin):
            raise ConfigurationError(
                f"PAUSEPOINT_CORS_ORIGINS: {origin!r} is not an origin like https://app.example.com"
            )
    # An `authenticate=` function may go by a cookie, which a browser sends on behalf of any page.
    if "*" in origins and not settings.checks_tokens:
        raise ConfigurationError(
            "PAUSEPOINT_CORS_ORIGINS=* would let any web page approve calls. List the origins, or require "
            "tokens with PAUSEPOINT_OIDC_ISSUER, PAUSEPOINT_JWKS_URL or PAUSEPOINT_JWT_SECRET."
        )
    return origins


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, origins: frozenset[str]) -> None:
        self._app = app
        self._origins = origins
        self._any_peer = settings.authenticates or settings.allow_unauthenticated
        self._any_host = settings.authenticates or "*" in settings.allowed_hosts
        self._hosts = {_hostname(host.rpartition("://")[2]) for host in settings.allowed_hosts} - {""}
        # Reached only by origins that have passed the check below.
        self._cors = CORSMiddleware(
            app,
            allow_origin_regex=".*",
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["retry-after", "www-authenticate", "mcp-session-id"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        origin = headers.get("origin")
        app = self._app if origin is None else self._cors
        if objection := self._objection(scope, headers.get("host", "").lower(), origin):
            app = error_response(Forbidden(objection))
        await app(scope, receive, send)

    def _objection(self, scope: Scope, host: str, origin: str | None) -> str | None:
        if not _called_in_process(scope, host):
            peer = scope.get("client")
            if not self._any_peer and peer and not is_loopback(peer[0]):
                return f"Without authentication only loopback is served. {OPEN_UP}"
            if not self._any_host and not (is_loopback(name := _hostname(host)) or name in self._hosts):
                return "Without authentication this Host is not served. Add it to PAUSEPOINT_ALLOWED_HOSTS."
        if origin is not None and not self._allows(origin.lower(), host):
            return "This Origin is not allowed. Add it to PAUSEPOINT_CORS_ORIGINS."
        return None

    def _allows(self, origin: str, host: str) -> bool:
        authority = origin.partition("://")[2]
        if authority and authority == host:
            return True
        if self._origins:
            return origin in self._origins or "*" in self._origins
        return is_loopback(_hostname(authority))


def _called_in_process(scope: Scope, host: str) -> bool:
    """Whether code in this process called the app, with no network and no browser in between.

    A server reports the address or the path of its socket. A direct caller has none, and repeats the name in its URL.
    So does an adapter for WSGI or a cloud function, whose requests do come from outside. The name must therefore be
    a bare word, which no web page can have as its domain, and the peer must not be another machine.
    """
    server, peer = scope.get("server"), scope.get("client")
    if not (server and peer and server[0].isalpha() and server[0] == _hostname(host)):
        return False
    try:
        ipaddress.ip_address(peer[0])
    except ValueError:
        return True
    return is_loopback(peer[0])


def _hostname(authority: str) -> str:
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""
