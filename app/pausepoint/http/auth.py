"""Who is asking: a JWT's subject, or `local` when authentication is off."""

import asyncio
import re
import time
from collections.abc import Iterable
from typing import Any

from pausepoint.errors import ConfigurationError, Unauthorized, Unavailable
from pausepoint.pauses.call import User
from pausepoint.settings import Settings

LOCAL = User("local")

_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,256}")
_PUBLIC_KEY_ALGORITHMS = [
    "RS256",
    "RS384",
    "RS512",
    "PS256",
    "PS384",
    "PS512",
    "ES256",
    "ES384",
    "ES512",
    "EdDSA",
]
_SHORTEST_SECRET = 32
_CLOCK_SKEW_SECONDS = 5


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._secret = _secret(settings)
        self._keys: Any = None
        if settings.jwks_url:
            import jwt

            self._keys = jwt.PyJWKClient(settings.jwks_url, timeout=5)

    async def user(self, authorization: str | None) -> User:
        if not self._settings.authenticates:
            return LOCAL
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthorized("Send a token in the header Authorization: Bearer <token>.")
        claims = await self._claims(token.strip())
        roles = claims.get("roles") or []
        roles = [roles] if isinstance(roles, str) else roles
        if not isinstance(roles, list) or not all(
            isinstance(n, str) and _NAME.fullmatch(n) for n in [claims["sub"], *roles]
        ):
            raise Unauthorized("The token's sub must be a name, and its roles a list of names.")
        return User(claims["sub"], frozenset(roles))

    async def _claims(self, token: str) -> dict[str, Any]:
        import jwt

        try:
            key = self._secret or await asyncio.to_thread(self._keys.get_signing_key_from_jwt, token)
            return jwt.decode(
                token,
                key,
                algorithms=["HS256"] if self._secret else _PUBLIC_KEY_ALGORITHMS,
                issuer=self._settings.jwt_issuer,
                audience=self._settings.jwt_audience,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except jwt.PyJWKClientConnectionError:
            raise Unavailable(
                "The keys at PAUSEPOINT_JWKS_URL cannot be fetched. Try again shortly."
            ) from None
        except jwt.PyJWTError as error:
            raise Unauthorized(f"The token is not valid: {error}.") from None


def mint(settings: Settings, name: str, roles: Iterable[str], seconds: float) -> str:
    import jwt

    secret = _secret(settings)
    if secret is None:
        raise ConfigurationError("Set PAUSEPOINT_JWT_SECRET, as the server has it, to mint a token.")
    claims = {"sub": name, "roles": list(roles), "exp": int(time.time() + seconds)}
    checked = {"iss": settings.jwt_issuer, "aud": settings.jwt_audience}
    return jwt.encode(claims | {claim: value for claim, value in checked.items() if value}, secret, "HS256")


def _secret(settings: Settings) -> str | None:
    secret = settings.jwt_secret.get_secret_value() if settings.jwt_secret else None
    if secret is not None and len(secret.encode()) < _SHORTEST_SECRET:
        raise ConfigurationError(
            f"PAUSEPOINT_JWT_SECRET must have {_SHORTEST_SECRET} bytes or more. Make one with: openssl rand -hex 32"
        )
    return secret
