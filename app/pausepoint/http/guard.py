"""Where a request may come from.

With no authentication the only defence is the machine's boundary, and a browser crosses that for any page:
directly, which the Origin header shows, or by pointing a name of the page's at 127.0.0.1, which Host shows.
"""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from pausepoint.errors import ConfigurationError, Forbidden
from pausepoint.http.errors import error_response
from pausepoint.settings import Settings

OPEN_UP = (
    "Set PAUSEPOINT_JWT_SECRET or PAUSEPOINT_JWKS_URL, or PAUSEPOINT_ALLOW_UNAUTHENTICATED=true if something "
    "else guards the server."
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
        if "://" not in origin or "/" in origin.partition("://")[2]:
            raise ConfigurationError(
                f"PAUSEPOINT_CORS_ORIGINS: {origin!r} is not an origin like https://app.example.com"
            )
    if "*" in origins and not (settings.authenticates or settings.allow_unauthenticated):
        raise ConfigurationError(f"PAUSEPOINT_CORS_ORIGINS=* would let any web page approve calls. {OPEN_UP}")
    return origins


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, origins: frozenset[str]) -> None:
        self._app = app
        self._origins = origins
        self._loopback_only = not (settings.authenticates or settings.allow_unauthenticated)
        # Reached only by origins that have passed the check below.
        self._cors = CORSMiddleware(app, allow_origin_regex=".*", allow_methods=["*"], allow_headers=["*"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        app = self._app if origin is None else self._cors
        if self._loopback_only and _on_a_socket(scope) and not _from_loopback(scope, host):
            app = error_response(Forbidden(f"Without authentication only loopback is served. {OPEN_UP}"))
        elif origin is not None and not self._allows(origin.lower(), host.lower()):
            app = error_response(Forbidden("This Origin is not allowed. Add it to PAUSEPOINT_CORS_ORIGINS."))
        await app(scope, receive, send)

    def _allows(self, origin: str, host: str) -> bool:
        authority = origin.partition("://")[2]
        if authority and authority == host:
            return True
        if self._origins:
            return origin in self._origins or "*" in self._origins
        return is_loopback(_hostname(authority))


def _on_a_socket(scope: Scope) -> bool:
    """Test clients call the app directly, and give a made-up name where a server gives its address."""
    server = scope.get("server")
    return not server or not (server[0].isalpha() and server[0].startswith("test"))


def _from_loopback(scope: Scope, host: str) -> bool:
    client = scope.get("client")
    return is_loopback(_hostname(host)) and (not client or is_loopback(client[0]))


def _hostname(authority: str) -> str:
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""
