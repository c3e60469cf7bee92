"""A model server's address and credentials, and how to speak of it without giving them away."""

import base64
import math
import re
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import Json
from pausepoint.urls import is_web_url

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]*")
# Providers quote a refused key in part, which no search for the whole key would find.
_KEY_LIKE = re.compile(r"\b(?:sk-|AIza)[\w*.-]{6,}")
# Placeholders such as "x" or "1" are no secret, and hiding them would garble every message.
_SHORTEST_SECRET = 4
_LONGEST_REASON = 300


class Endpoint:
    """A server's URL and request headers, checked. Its `quote` hides the secrets in them."""

    def __init__(self, base_url: str, api_key: str | None, headers: Mapping[str, str]) -> None:
        if not is_web_url(base_url):
            raise ConfigurationError(
                "OPENAI_BASE_URL (base_url) must be an http or https URL, such as http://127.0.0.1:11434/v1."
            )
        self.base = base = urlsplit(base_url.strip())
        self.host = base.netloc.rpartition("@")[2]
        path = base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self.url = base._replace(netloc=self.host, path=path, fragment="").geturl()

        api_key = (api_key or "").strip()
        user, password = unquote(base.username or ""), unquote(base.password or "")
        basic = base64.b64encode(f"{user}:{password}".encode()).decode() if user or password else ""
        self.has_credentials = bool(api_key or basic or headers)
        self.headers = {"content-type": "application/json", "accept": "text/event-stream"}
        # A compressing proxy would hold tokens back.
        self.headers["accept-encoding"] = "identity"
        if basic or api_key:
            self.headers["authorization"] = f"Basic {basic}" if basic else f"Bearer {api_key}"
        self.headers.update((name.lower(), value) for name, value in headers.items())
        check_headers(self.headers)
        self._secrets = {basic, *secrets_of(base_url, api_key, headers)}

    def quote(self, text: str) -> str:
        return quote(text, self._secrets)


def check_options(model: object, timeout: float, retries: object, context_tokens: object) -> None:
    """The options that every provider shares. Raises `ConfigurationError`."""
    if not (isinstance(model, str) and model.strip()):
        raise ConfigurationError("Name a model: set PAUSEPOINT_MODEL, or pass its name.")
    if not (0 < timeout < math.inf and isinstance(retries, int) and retries >= 0):
        raise ConfigurationError("A model's timeout must be above 0, and its retries 0 or more.")
    if not (context_tokens is None or (isinstance(context_tokens, int) and context_tokens > 0)):
        raise ConfigurationError("A model's context_tokens must be a whole number above 0.")


def secrets_of(base_url: str, api_key: str, headers: Mapping[str, str]) -> set[str]:
    """What a server might repeat in an error, and nobody else may read."""
    base = urlsplit(base_url.strip())
    password = base.password or ""
    secrets = {api_key, unquote(base.username or ""), unquote(password), password, base.query}
    secrets.update(value for _, value in parse_qsl(base.query))
    secrets.update(value.removeprefix("Bearer ") for value in headers.values())
    return secrets


def quote(text: str, secrets: Iterable[str] = ()) -> str:
    """A server's words, made fit for a client or a log: one short line, with no secret."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    text = " ".join(_KEY_LIKE.sub("***", text).split())
    text = "".join(filter(str.isprintable, text[: _LONGEST_REASON + 1]))
    return text[:_LONGEST_REASON] + "…" if len(text) > _LONGEST_REASON else text.rstrip(".")


def reason_in_body(body: bytes) -> str:
    """The message in an error's body. A page of HTML has none."""
    try:
        return reason_in(jsonvalue.loads(body))
    except ValueError:
        text = body.decode(errors="replace").strip()
        return "" if text.startswith("<") else text


def reason_in(error: Json) -> str:
    """The message in any of the shapes that servers give an error."""
    if isinstance(error, list) and error:
        return reason_in(error[0])
    if isinstance(error, dict):
        keys = ("message", "Message", "error", "Error", "detail", "msg")
        reason = next(filter(None, (reason_in(error.get(key)) for key in keys)), "")
        # OpenRouter says only "Provider returned error", and gives that provider's answer beside it.
        metadata = error.get("metadata")
        raw = metadata.get("raw") if isinstance(metadata, dict) else None
        cause = reason_in_body(raw.encode()) if isinstance(raw, str) else reason_in(raw)
        return ": ".join(filter(None, (reason, cause)))
    return error if isinstance(error, str) else ""


def check_headers(headers: Mapping[str, object], key: str = "OPENAI_API_KEY") -> None:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            raise ConfigurationError("One of the model's headers has a name that HTTP does not allow.")
        if not (isinstance(value, str) and HEADER_VALUE.fullmatch(value)):
            source = f"{key} (api_key)" if name == "authorization" else f"The header {name}"
            raise ConfigurationError(f"{source} must be one line of ASCII text.")
