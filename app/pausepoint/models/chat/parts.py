"""AG-UI content parts as Chat Completions takes them."""

from pausepoint.jsonvalue import JsonObject
from pausepoint.models.chat.providers import Provider
from pausepoint.models.media import Handle, Inline, Link, Unusable, read_part

_AUDIO_FORMATS = {"mpeg": "mp3", "mpeg3": "mp3", "wave": "wav", "vnd.wave": "wav"}


def text_part(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def chat_part(part: JsonObject, provider: Provider) -> JsonObject:
    """Raises `Unusable`."""
    match read_part(part, provider.media):
        case Inline() as inline:
            return _inline_part(inline, provider)
        case Handle() as handle:
            return _handle_part(handle, provider)
        case Link(kind="audio") if provider.name:
            raise Unusable(Link.REFUSAL)
        case Link() as link:
            return _url_part(link.kind, link.url)
        case text:
            return text_part(text)


def _inline_part(inline: Inline, provider: Provider) -> JsonObject:
    if inline.kind == "audio":
        subtype = inline.mime_type.partition("/")[2].removeprefix("x-")
        audio_format = _AUDIO_FORMATS.get(subtype, subtype)
        if provider.name in ("openai", "google") and audio_format not in ("wav", "mp3"):
            raise Unusable("the provider takes only WAV and MP3 audio")
        # This field has no `data:` before it, so a server could take a link in it for one to fetch.
        if ":" in inline.base64:
            raise Unusable("it is not base64")
        return {"type": "input_audio", "input_audio": {"data": inline.base64, "format": audio_format}}
    if inline.kind == "document" and inline.mime_type != "application/pdf":
        raise Unusable("only PDF and text documents can be sent")
    url = f"data:{inline.mime_type};base64,{inline.base64}"
    # Gemini has no part for video or files, and reads the type of whatever is in `image_url`.
    if inline.kind == "image" or provider.name == "google":
        return _url_part("image", url)
    if inline.kind == "video":
        return _url_part("video", url)
    return {"type": "file", "file": {"filename": inline.filename, "file_data": url}}


def _handle_part(handle: Handle, provider: Provider) -> JsonObject:
    if handle.kind != "document" or provider.name == "google":
        raise Unusable("the provider's chat API takes no file handle for it; send the bytes")
    handle.require_provider(provider.name or "openai")
    return {"type": "file", "file": {"file_id": handle.file_id}}


def _url_part(kind: str, url: str) -> JsonObject:
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
