"""The web console: static files, public since they hold no data. The page is a client of the other routes."""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, Request
from starlette.responses import Response

from pausepoint.errors import NotFound
from pausepoint.http.routes import markdown

router = APIRouter(include_in_schema=False)
router.include_router(markdown.router)

_FOLDER = Path(__file__).parents[2] / "console"
# Not `mimetypes`: on Windows it reads the registry, which may call a script text/plain.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    # A frame could lay Approve under some other page's button.
    "frame-ancestors 'none'",
    # With no policy allowed, no string can become markup, even by a fault in the page.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


class _File(NamedTuple):
    content: bytes
    media_type: str
    etag: str


@router.api_route("/", methods=["GET", "HEAD"])
async def page(request: Request) -> Response:
    """The console's page, with this version in the addresses of its files."""
    return _respond(request, _page())


# No agent's name begins with an underscore, so this shadows no agent's routes.
@router.api_route("/_console/{name:path}", methods=["GET", "HEAD"])
async def asset(name: str, request: Request) -> Response:
    """One file. The page asks for `@version/name`, whose content never changes, so a browser fetches it once."""
    version, _, rest = name.partition("/")
    # During an upgrade the page may come from a replica of another version. Its files must not be cached.
    immutable = version == _version()
    name = rest if version.startswith("@") else name
    if name == "index.html" or name not in _files():
        raise NotFound("The console has no such file.")
    return _respond(request, _files()[name], immutable=immutable)


def _respond(request: Request, file: _File, *, immutable: bool = False) -> Response:
    caching = "public, max-age=31536000, immutable" if immutable else "no-cache"
    headers = _HEADERS | {"etag": file.etag, "cache-control": caching}
    if file.etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(file.content, headers=headers, media_type=file.media_type)


@cache
def _files() -> Mapping[str, _File]:
    """A request only ever picks from this table, and never names a path on the disk."""
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_FOLDER).as_posix(): _file(path.read_bytes(), path.suffix) for path in paths}


@cache
def _version() -> str:
    tags = sorted((name, file.etag) for name, file in _files().items())
    return "@" + hashlib.sha256(repr(tags).encode()).hexdigest()[:12]


@cache
def _page() -> _File:
    source = _files()["index.html"].content
    return _file(source.replace(b'"_console/', f'"_console/{_version()}/'.encode()), ".html")


def _file(content: bytes, suffix: str) -> _File:
    return _File(content, _MEDIA_TYPES[suffix], f'"{hashlib.sha256(content).hexdigest()[:32]}"')
