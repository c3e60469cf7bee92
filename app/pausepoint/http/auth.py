"""Who is asking: a JWT's subject, or `local` when authentication is off."""

import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError, Unauthorized
from pausepoint.pauses.call import User
from pausepoint.settings import Settings

if TYPE_CHECKING:
    from pausepoint.http.jwks import KeySet

LOCAL = User("local")

_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,256}")
_SHORTEST_SECRET = 32
_CLOCK_SKEW_SECONDS = 5


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        if (settings.jwt_issuer or settings.jwt_audience) and not settings.authenticates:
            raise ConfigurationError(
                "PAUSEPOINT_JWT_ISSUER and PAUSEPOINT_JWT_AUDIENCE check nothing without "
                "PAUSEPOINT_JWT_SECRET or PAUSEPOINT_JWKS_URL."
            )
        self._settings = settings
        self._secret = _secret(settings)
        self._keys: KeySet | None = None
        # The settings choose the algorithms. A token's own header never does.
        self._algorithms = ["HS256"]
        if settings.jwks_url is not None:
            from pausepoint.http import jwks

            self._keys, self._algorithms = jwks.KeySet(settings.jwks_url), jwks.ALGORITHMS

    async def user(self, authorization: str | None) -> User:
        if not self._settings.authenticates:
            return LOCAL
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthorized("Send a token in the header Authorization: Bearer <token>.")
        claims = await self._claims(token.strip())
        roles = claims.get("roles") or []
        roles = [roles] if isinstance(roles, str) else roles
        if not isinstance(roles, list) or not _are_names([claims["sub"], *roles]):
            raise Unauthorized("The token's sub must be a name, and its roles a list of names.")
        return User(claims["sub"], frozenset(roles))

    async def _claims(self, token: str) -> dict[str, Any]:
        import jwt

        try:
            key = await self._keys.key(jwt.get_unverified_header(token).get("kid")) if self._keys else None
            return jwt.decode(
                token,
                key or self._secret or "",
                algorithms=self._algorithms,
                issuer=self._settings.jwt_issuer,
                audience=self._settings.jwt_audience,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except jwt.InvalidAudienceError:
            raise Unauthorized("The token is not valid: its aud is not PAUSEPOINT_JWT_AUDIENCE.") from None
        except jwt.PyJWTError as error:
            # The reason may quote the token's header.
            reason = jsonvalue.well_formed(str(error)[:200]).rstrip(".")
            raise Unauthorized(f"The token is not valid: {reason}.") from None
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise Unauthorized("The token is not valid: it is malformed.") from None


def mint(settings: Settings, name: str, roles: Sequence[str], seconds: float) -> str:
    import jwt

    secret = _secret(settings)
    if secret is None:
        raise ConfigurationError("Set PAUSEPOINT_JWT_SECRET, as the server has it, to mint a token.")
    if not _are_names([name, *roles]):
        raise ConfigurationError("A name or a role must have 1 to 256 characters, and no control character.")
    claims = {"sub": name, "roles": list(roles), "exp": int(time.time() + seconds)}
    checked = {"iss": settings.jwt_issuer, "aud": settings.jwt_audience}
    return jwt.encode(claims | {claim: value for claim, value in checked.items() if value}, secret, "HS256")


def _are_names(values: Sequence[object]) -> bool:
    return all(isinstance(value, str) and _NAME.fullmatch(value) for value in values)


def _secret(settings: Settings) -> str | None:
    if settings.jwt_secret is None:
        return None
    import jwt

    secret = settings.jwt_secret.get_secret_value()
    advice = "Make one with: openssl rand -hex 32"
    try:
        key = jwt.get_algorithm_by_name("HS256").prepare_key(secret) if secret else b""
    except (jwt.InvalidKeyError, UnicodeError):
        raise ConfigurationError(
            f"PAUSEPOINT_JWT_SECRET must be random text, not a key file. {advice}"
        ) from None
    if len(key) < _SHORTEST_SECRET:
        raise ConfigurationError(
            f"PAUSEPOINT_JWT_SECRET must have {_SHORTEST_SECRET} bytes or more. {advice}"
        )
    return secret
