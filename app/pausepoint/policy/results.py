"""What a tool's policy answers: allow, deny or ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import Json
from pausepoint.pauses.call import Rules, Stage


@dataclass(frozen=True, slots=True)
class Allow:
    """Run the call with nobody asked. The record has `reason`, as the server's decision."""

    reason: str = ""

    def __post_init__(self) -> None:
        _check_text("Allow's reason", self.reason)


@dataclass(frozen=True, slots=True)
class Deny:
    """Refuse the call with nobody asked. The model and the record get `reason`."""

    reason: str = ""

    def __post_init__(self) -> None:
        _check_text("Deny's reason", self.reason)


class Ask:
    """Pause the call until people have approved it. With no approvers, the thread's owner is asked.

    Args:
        approvers: The roles that may decide.
        quorum: How many different people must approve.
        stages: In place of `approvers` and `quorum`: groups that approve one after another.
        message: The prompt on the card. The owner, webhooks and announcements see it too.
        details: JSON facts that the server vouches for. Only those who may decide, and auditors, see them.
        basis: JSON that names the version of those facts. If it has changed when the last approval comes,
            nothing runs. The function gets it as `ctx.basis`.
        expires_in: Seconds until the pause expires.
        grantable: Whether an approver may allow such calls in advance.
    """

    __slots__ = ("basis", "details", "message", "rules")

    def __init__(
        self,
        approvers: Sequence[str] = (),
        quorum: int = 1,
        *,
        stages: Sequence[Stage] = (),
        message: str | None = None,
        details: Json = None,
        basis: Json = None,
        expires_in: float | None = None,
        grantable: bool = False,
    ) -> None:
        _check_text("message", message or "")
        self.rules = Rules.of(approvers, quorum, expires_in, stages, grantable)
        self.message = message
        self.details = _as_json("details", details)
        self.basis = _as_json("basis", basis)

    def __repr__(self) -> str:
        return f"Ask({self.rules}, message={self.message!r}, details={self.details!r}, basis={self.basis!r})"


Result: TypeAlias = Allow | Deny | Ask


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise ConfigurationError(f"{name} must be a string")


def _as_json(name: str, value: object) -> Json:
    """A copy, in which decimals, dates and models have the form that pydantic gives them."""
    try:
        return jsonvalue.copy(value)
    except ValueError as error:
        raise ConfigurationError(f"{name} must be JSON ({error})") from None
