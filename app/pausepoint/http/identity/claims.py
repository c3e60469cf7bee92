"""Turning a verified token's claims into a user."""

import re
from collections.abc import Iterable, Iterator

from pausepoint import jsonvalue
from pausepoint.core.rules import User
from pausepoint.errors import Unauthorized
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.settings import Settings

# Ids and roles go into database keys, records and logs.
_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,256}")
# OAuth writes scopes as one string with spaces. In any other claim, a role's name may have spaces of its own.
_SCOPES = ("scope", "scp")
# Where an object in a list of roles has its name: as in SCIM and RFC 9068, as Kinde has it, and as others do.
_ROLE_KEYS = ("value", "key", "name")


def user_from(claims: JsonObject, settings: Settings) -> User:
    """The user that claims describe. Raises `Unauthorized` for a bad `sub`, or a required one that differs."""
    if not are_names([claims["sub"]]):
        raise Unauthorized("The token's sub must have 1 to 256 characters, and no control character.")
    for name, wanted in split_pairs(settings.jwt_require):
        if wanted not in map(_as_typed, _listed(find_claim(claims, name))):
            raise Unauthorized(f"The token's {name} is not what PAUSEPOINT_JWT_REQUIRE asks for.")
    roles = [role for name in settings.jwt_roles_claim for role in roles_in(name, find_claim(claims, name))]
    shown = (find_claim(claims, name) for name in settings.jwt_name_claim)
    return User(
        claims["sub"],
        frozenset(roles),
        name=next((name.strip() for name in shown if are_names([name]) and name.strip()), None),
        claims=claims,
    )


def roles_in(name: str, claim: Json) -> list[str]:
    """The roles that can be read from the claim called `name`. Whatever else it holds gives no role."""
    items = claim.split() if name in _SCOPES and isinstance(claim, str) else _listed(claim)
    found = (str(role) if type(role) is int else role for item in items for role in _named_by(item))
    return [role for role in found if are_names([role])]


def _named_by(item: Json) -> Iterator[Json]:
    if not isinstance(item, dict):
        yield item
    elif named := [item[key] for key in _ROLE_KEYS if isinstance(item.get(key), str | int)]:
        yield named[0]
    else:
        # Zitadel's keys are the roles, each with the ids and domains of the organisations that gave it.
        yield from (
            role
            for role, givers in item.items()
            if isinstance(givers, dict) and givers and are_names(givers.values())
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
