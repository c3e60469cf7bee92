"""What people do that belongs to no call, and is on record all the same."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True, kw_only=True)
class GrantEnded:
    grant_id: str
    tool: str
    by: str
    name: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class HaltPlaced:
    # None for the whole agent.
    tool: str | None
    reason: str
    by: str
    name: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class HaltLifted:
    tool: str | None
    by: str
    name: str | None = None


Action: TypeAlias = GrantEnded | HaltPlaced | HaltLifted
