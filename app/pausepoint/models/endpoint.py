"""A model server's address and credentials, and how to speak of it without giving them away."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import Json
from pausepoint.urls import is_web_url

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
# Providers quote a refused key in part, which no search for the whole key would find.
_KEY_LIKE = re.compile(r"\b(?:sk-|AIza)[\w*.-]{6,}")
# Placeholders such as "x" or "1" are no secret, and hiding them would garble every message.
_SHORTEST_SECRET = 4
_LONGEST_REASON = 300


class Endpoint:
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
        _check_headers(self.headers)

        secrets = {api_key, user, password, base.password or "", basic, base.query}
        secrets.update(value for _, value in parse_qsl(base.query))
        secrets.update(value.removeprefix("Bearer ") for value in headers.values())
        self._secrets = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def quote(self, text: str) -> str:
        """A server's words, made fit for a client or a log: one short line, with no secret."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        text = " ".join(_KEY_LIKE.sub("***", text).split())
        text = "".join(filter(str.isprintable, text[: _LONGEST_REASON + 1]))
        return text[:_LONGEST_REASON] + "…" if len(text) > _LONGEST_REASON else text.rstrip(".")


def reason_in_body(body: bytes) -> str:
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
        keys = ("message", "error", "detail", "msg")
        return next(filter(None, (reason_in(error.get(key)) for key in keys)), "")
    return error if isinstance(error, str) else ""


def _check_headers(headers: Mapping[str, object]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigurationError("One of the model's headers has a name that HTTP does not allow.")
        if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value)):
            source = "OPENAI_API_KEY (api_key)" if name == "authorization" else f"The header {name}"
            raise ConfigurationError(f"{source} must be one line of ASCII text.")
