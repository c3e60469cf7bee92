"""An OpenID provider: its published configuration, and the endpoints that need the client's secret."""

import base64
import logging
from typing import Annotated
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, BaseModel, ValidationError

from pausepoint.errors import ConfigurationError, Unavailable
from pausepoint.http.identity import fetch
from pausepoint.http.identity.jwks import KeySet
from pausepoint.http.identity.tokens import DISCOVERY_PATH, configured_issuer
from pausepoint.jsonvalue import JsonObject
from pausepoint.settings import Settings
from pausepoint.urls import is_web_url, proxy_for

log = logging.getLogger(__name__)

# Anyone can ask to sign in, and each request to the provider holds a connection.
_MOST_REQUESTS = 64
_AWAY = "The identity provider cannot be reached; the server's log says why. Try again shortly."


def _web_url(text: str) -> str:
    if not is_web_url(text):
        raise ValueError("not an http or https URL")
    return text


_Url = Annotated[str, AfterValidator(_web_url)]


class Metadata(BaseModel):
    """What is used of the discovery document. An issuer of tokens for programs alone may have no sign-in."""

    issuer: str
    jwks_uri: _Url
    authorization_endpoint: _Url | None = None
    token_endpoint: _Url | None = None
    revocation_endpoint: _Url | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


class OpenIdProvider:
    """The provider at `PAUSEPOINT_OIDC_ISSUER`. Nothing is fetched until it is needed."""

    def __init__(self, settings: Settings) -> None:
        issuer = configured_issuer(settings)
        if not is_web_url(issuer):
            raise ConfigurationError("PAUSEPOINT_OIDC_ISSUER must be an https:// or http:// URL.")
        # A proxy setting that cannot work is reported at start.
        proxy_for(issuer)
        self.host = urlsplit(issuer).hostname
        # Discovery is part of fetching the keys, and so shares their cache and their limits.
        self.keys = KeySet("PAUSEPOINT_OIDC_ISSUER", self._discover)
        self._issuer = issuer.rstrip("/")
        self._settings = settings
        self._metadata: Metadata | None = None
        self._requests = 0

    async def metadata(self) -> Metadata:
        """Its discovery document. Raises `Unavailable` if that has never been read and cannot be now."""
        if self._metadata is None:
            await self.keys.load()
        if self._metadata is None:
            raise Unavailable(_AWAY)
        return self._metadata

    async def post(self, endpoint: str, form: dict[str, str]) -> JsonObject:
        """Send a form as this client. A refusal is returned, with the provider's `error`."""
        credentials, headers = self._credentials(await self.metadata())
        if self._requests >= _MOST_REQUESTS:
            raise Unavailable("Too many people are signing in at once. Try again shortly.")
        self._requests += 1
        try:
            status, answer = await fetch.send("POST", endpoint, form | credentials, headers)
            answer = answer if isinstance(answer, dict) else {}
            if status != 200 and not (status in (400, 401, 403) and "error" in answer):
                raise fetch.FetchError(f"it answered with status {status}")
        except fetch.FetchError as error:
            log.error("cannot use %s: %s", endpoint, error)
            raise Unavailable(_AWAY) from None
        finally:
            self._requests -= 1
        return answer

    def _credentials(self, metadata: Metadata) -> tuple[dict[str, str], dict[str, str]]:
        """What names this client, as form fields and as headers."""
        client, secret = self._settings.oidc_client_id or "", self._settings.oidc_client_secret
        if secret is None:
            return {"client_id": client}, {}
        if "client_secret_basic" not in metadata.token_endpoint_auth_methods_supported:
            return {"client_id": client, "client_secret": secret.get_secret_value()}, {}
        pair = f"{quote(client, safe='')}:{quote(secret.get_secret_value(), safe='')}"
        return {}, {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}

    async def _discover(self) -> str:
        """Read the discovery document, and give the address of the keys."""
        try:
            found = Metadata.model_validate(await fetch.fetch_document(self._issuer + DISCOVERY_PATH))
        except ValidationError as error:
            places = ", ".join(str(name) for problem in error.errors() for name in problem["loc"][:1])
            raise fetch.FetchError(f"its discovery document has no usable {places or 'JSON'}") from None
        if found.issuer.rstrip("/") != self._issuer:
            raise fetch.FetchError(f"its discovery document is for another issuer, {found.issuer[:200]!r}")
        urls = (found.jwks_uri, found.authorization_endpoint, found.token_endpoint, found.revocation_endpoint)
        if urlsplit(self._issuer).scheme == "https" and any(
            urlsplit(url).scheme != "https" for url in urls if url
        ):
            raise fetch.FetchError("its discovery document names an endpoint without TLS")
        self._metadata = found
        return found.jwks_uri
