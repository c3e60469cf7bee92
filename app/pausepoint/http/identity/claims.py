"""Turning a verified token's claims into a user."""

import re
from collections.abc import Iterable

from pausepoint import jsonvalue
from pausepoint.errors import Unauthorized
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.rules import User
from pausepoint.settings import Settings

# Ids and roles go into database keys, records and logs.
_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,256}")


def user_from(claims: JsonObject, settings: Settings) -> User:
    """The user that the claims describe. Raises `Unauthorized` if one is malformed, or a required one differs."""
    if not are_names([claims["sub"]]):
        raise Unauthorized("The token's sub must have 1 to 256 characters, and no control character.")
    for name, wanted in split_pairs(settings.jwt_require):
        if wanted not in map(_as_typed, _listed(find_claim(claims, name))):
            raise Unauthorized(f"The token's {name} is not what PAUSEPOINT_JWT_REQUIRE asks for.")
    roles: set[str] = set()
    for name in settings.jwt_roles_claim:
        found = _listed(find_claim(claims, name) or None)
        if not are_names(found):
            raise Unauthorized(f"The token's {name} must be a role's name, or a list of them.")
        roles.update(found)
    shown = (find_claim(claims, name) for name in settings.jwt_name_claim)
    return User(
        claims["sub"],
        frozenset(roles),
        name=next((name.strip() for name in shown if are_names([name]) and name.strip()), None),
        claims=claims,
    )


def find_claim(claims: Json, name: str) -> Json:
    """The claim of exactly this name, or else at this dotted path, whose parts may have dots of their own."""
    if not isinstance(claims, dict):
        return None
    if name in claims:
        return claims[name]
    for key, inner in claims.items():
        if name.startswith(f"{key}.") and (found := find_claim(inner, name[len(key) + 1 :])) is not None:
            return found
    return None


def are_names(values: Iterable[object]) -> bool:
    """Whether each is a string that is fit to be an id, a role or a display name."""
    return all(isinstance(value, str) and _NAME.fullmatch(value) for value in values)


def split_pairs(setting: Iterable[str]) -> list[tuple[str, str]]:
    """The names and values of a setting that is a list of `name=value`."""
    return [(name.strip(), value.strip()) for name, _, value in (pair.partition("=") for pair in setting)]


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _as_typed(value: Json) -> str:
    """A claim as it is written in a setting, such as the `true` of `email_verified=true`."""
    return value if isinstance(value, str) else jsonvalue.dumps(value)
