"""What people do that belongs to no call, and is on record all the same."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True, kw_only=True)
class GrantEnded:
    """Someone ended a grant before its time."""

    grant_id: str
    tool: str
    by: str
    name: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class HaltPlaced:
    """An admin halted an agent or a tool."""

    # None for the whole agent.
    tool: str | None
    reason: str
    by: str
    name: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class HaltLifted:
    """An admin lifted that halt."""

    tool: str | None
    by: str
    name: str | None = None


Action: TypeAlias = GrantEnded | HaltPlaced | HaltLifted
