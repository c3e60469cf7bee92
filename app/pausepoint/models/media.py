"""AG-UI content parts as Chat Completions takes them. Nothing here fetches anything."""

import base64
import ipaddress
import mimetypes
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from pausepoint.jsonvalue import JsonObject
from pausepoint.models.providers import Provider

_TEXT_TYPES = ("json", "xml", "yaml", "toml", "javascript", "csv", "sql")
_AUDIO_FORMATS = {"mpeg": "mp3", "mpeg3": "mp3", "wave": "wav", "vnd.wave": "wav"}


class Unusable(Exception):
    """The model cannot be given this part. The message says why."""


class _Inline(NamedTuple):
    mime_type: str
    charset: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


def text_part(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def chat_part(part: JsonObject, provider: Provider) -> JsonObject:
    """Raises `Unusable`."""
    kind, source = part.get("type"), part.get("source")
    if kind == "text" and isinstance(part.get("text"), str):
        return text_part(part["text"])
    if kind not in ("image", "audio", "video", "document"):
        raise Unusable("its type is unknown")
    if not (isinstance(source, dict) and isinstance(source.get("value"), str) and source["value"]):
        raise Unusable("it is empty")

    inline = _inline(source)
    if inline and kind == "document" and _is_text(inline.mime_type):
        return text_part(f'<document name="{_filename(part, inline)}">\n{_decode(inline)}\n</document>')
    if kind not in provider.media:
        raise Unusable(f"the model does not take {kind} input (see PAUSEPOINT_MODEL_MEDIA)")
    if inline:
        return _inline_part(kind, inline, _filename(part, inline), provider)
    if source.get("type") == "file":
        return _handle_part(kind, source, provider)
    return _link_part(kind, source["value"], provider)


def _inline(source: JsonObject) -> _Inline | None:
    value: str = source["value"]
    declared = str(source.get("mimeType") or "")
    if source.get("type") == "file":
        return None
    if value[:5].lower() == "data:":
        header, _, value = value[5:].partition(",")
        if not header.lower().endswith(";base64"):
            value = base64.b64encode(unquote_to_bytes(value)).decode()
        declared = header if "/" in header else declared or "text/plain"
    elif source.get("type") != "data":
        return None
    mime_type, *parameters = (piece.strip() for piece in declared.lower().split(";"))
    charsets = (p.removeprefix("charset=").strip('"') for p in parameters if p.startswith("charset="))
    return _Inline(mime_type, next(charsets, "utf-8-sig"), value)


def _inline_part(kind: str, inline: _Inline, filename: str, provider: Provider) -> JsonObject:
    if kind == "audio":
        subtype = inline.mime_type.partition("/")[2].removeprefix("x-")
        audio_format = _AUDIO_FORMATS.get(subtype, subtype)
        if provider.name in ("openai", "google") and audio_format not in ("wav", "mp3"):
            raise Unusable("the provider takes only WAV and MP3 audio")
        return {"type": "input_audio", "input_audio": {"data": inline.base64, "format": audio_format}}
    if kind == "document" and inline.mime_type != "application/pdf":
        raise Unusable("only PDF and text documents can be sent")
    # Gemini has no part for video or files, and reads the type of whatever is in `image_url`.
    if kind == "image" or provider.name == "google":
        return _url_part("image", inline.url)
    if kind == "video":
        return _url_part("video", inline.url)
    return {"type": "file", "file": {"filename": filename, "file_data": inline.url}}


def _handle_part(kind: str, source: JsonObject, provider: Provider) -> JsonObject:
    if kind != "document" or provider.name == "google":
        raise Unusable("the provider's chat API takes no file handle for it; send the bytes")
    if source.get("provider") not in (None, provider.name or "openai"):
        raise Unusable("its file handle is another provider's; send the bytes")
    return {"type": "file", "file": {"file_id": source["value"]}}


def _link_part(kind: str, url: str, provider: Provider) -> JsonObject:
    if "url" not in provider.media or kind == "document" or (kind == "audio" and provider.name):
        raise Unusable("the model does not take it as a link, and this server fetches none; send the bytes")
    if not _looks_public(url):
        raise Unusable("its link is not a public http or https address; send the bytes")
    return _url_part(kind, url)


def _url_part(kind: str, url: str) -> JsonObject:
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}


def _looks_public(url: str) -> bool:
    """A model server on the operator's own network would fetch the link from there."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    host = (parts.hostname or "").rstrip(".")
    if parts.scheme not in ("http", "https") or "\\" in parts.netloc:
        return False
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        name, _, top = host.rpartition(".")
        return bool(name) and top[:1].isalpha() and top not in ("localhost", "local", "internal")


def _is_text(mime_type: str) -> bool:
    suffix = mime_type.replace("+", "/").replace("-", "/").rpartition("/")[2]
    return mime_type.startswith("text/") or suffix in _TEXT_TYPES


def _decode(inline: _Inline) -> str:
    try:
        return base64.b64decode("".join(inline.base64.split()), validate=True).decode(
            inline.charset, "replace"
        )
    except (ValueError, LookupError):
        raise Unusable("it is not base64 of text in a known charset") from None


def _filename(part: JsonObject, inline: _Inline) -> str:
    metadata = part.get("metadata")
    name = metadata.get("filename") if isinstance(metadata, dict) else None
    if isinstance(name, str) and name:
        return name
    return "document" + (mimetypes.guess_extension(inline.mime_type) or "")
