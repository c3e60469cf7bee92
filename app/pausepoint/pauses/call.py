"""A tool call as the server has it on record. A pause is a call that waits for someone.

These classes are the stored format: a new field needs a default, and a renamed one a migration.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, Self, TypeAlias

from pausepoint.errors import ConfigurationError
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.lifecycle import UNFINISHED, Status

# Text, or AG-UI content parts.
Content: TypeAlias = str | list[JsonObject]


class Kind(StrEnum):
    CONFIRMATION = "confirmation"
    USER_INPUT = "user_input"
    USER_FEEDBACK = "user_feedback"
    TURN = "turn"
    EXTERNAL = "external"


class Style(StrEnum):
    INTERRUPT = "interrupt"
    MESSAGE = "message"


class Executor(StrEnum):
    SERVER = "server"
    CLIENT = "client"
    ENGINE = "engine"


class Verdict(StrEnum):
    APPROVE = "approve"
    OVERRIDE = "override"
    REJECT = "reject"
    # A form, a choice or an external call's result.
    ANSWER = "answer"
    # A reply to a turn that decides nothing.
    DIALOGUE = "dialogue"
    CANCEL = "cancel"


class CancelReason(StrEnum):
    CANCELLED = "cancelled"
    SUPERSEDED = "superseded"
    TOOL_CHANGED = "tool_changed"
    THREAD_DELETED = "thread_deleted"


class Gate(StrEnum):
    """What stands between a proposed call and its function."""

    NONE = "none"
    PREDICATE = "predicate"
    POLICY = "policy"
    ALWAYS = "always"


@dataclass(frozen=True, slots=True)
class User:
    """Someone who is signed in. Records name them by `id`; `name` is only for people to read."""

    id: str
    roles: frozenset[str] = frozenset()
    name: str | None = None
    # The claims of their token. The token itself is never kept.
    claims: JsonObject = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.roles, frozenset):
            object.__setattr__(self, "roles", frozenset(role_names("roles", self.roles)))


@dataclass(frozen=True, slots=True)
class Stage:
    """One group of approvers among several that decide in turn.

    Args:
        approvers: The roles that may decide this stage.
        quorum: How many different people must approve it.
        remind_after: Seconds into the stage at which its approvers are reminded.
        escalate_after: Seconds into the stage from which the roles in `escalate_to` may decide it too.
    """

    approvers: Sequence[str]
    quorum: int = 1
    remind_after: float | None = None
    escalate_after: float | None = None
    escalate_to: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("approvers", "escalate_to"):
            object.__setattr__(self, name, role_names(name, getattr(self, name)))
        if not self.approvers:
            raise ConfigurationError("a stage needs approvers: one role or more")
        _check_quorum(self.quorum)
        _check_seconds(remind_after=self.remind_after, escalate_after=self.escalate_after)
        if (self.escalate_after is None) == bool(self.escalate_to):
            raise ConfigurationError("a stage needs both escalate_after and escalate_to, or neither")


@dataclass(frozen=True, slots=True)
class Rules:
    """Who decides, and for how long: `approvers` and `quorum`, or `stages`, or else the thread's owner."""

    approvers: tuple[str, ...] = ()
    quorum: int = 1
    expires_in: float | None = None
    stages: tuple[Stage, ...] = ()
    grantable: bool = False

    def __post_init__(self) -> None:
        _check_quorum(self.quorum)
        _check_seconds(expires_in=self.expires_in)
        if self.stages and (self.approvers or self.quorum > 1):
            raise ConfigurationError("give either stages, or approvers and quorum")
        if self.quorum > 1 and not self.approvers:
            raise ConfigurationError("a quorum above 1 needs approvers: the thread's owner is one person")
        if not isinstance(self.grantable, bool):
            raise ConfigurationError("grantable must be true or false")

    @classmethod
    def of(
        cls,
        approvers: Iterable[str] = (),
        quorum: int = 1,
        expires_in: float | None = None,
        stages: Sequence[Stage] = (),
        grantable: bool = False,
    ) -> Self:
        """Rules from options as users write them. Raises `ConfigurationError`."""
        if callable(approvers) or callable(stages):
            raise ConfigurationError(
                "approvers must be a list of role names; for ones that depend on the call, use policy= and "
                "return Ask(approvers=…)"
            )
        if not isinstance(stages, list | tuple) or not all(isinstance(stage, Stage) for stage in stages):
            raise ConfigurationError('stages must be a list such as [Stage(["lead"]), Stage(["finance"])]')
        return cls(role_names("approvers", approvers), quorum, expires_in, tuple(stages), grantable)

    @property
    def sequence(self) -> tuple[Stage, ...]:
        """The stages, however they were written. There are none when the owner decides."""
        return self.stages or ((Stage(self.approvers, self.quorum),) if self.approvers else ())

    @property
    def single_approval(self) -> bool:
        return sum(stage.quorum for stage in self.sequence) <= 1

    @property
    def first_approvers(self) -> tuple[str, ...]:
        return tuple(self.stages[0].approvers) if self.stages else self.approvers


def role_names(option: str, given: Iterable[str]) -> tuple[str, ...]:
    """One role, or several. Raises `ConfigurationError`."""
    if isinstance(given, str):
        given = [given]
    listed = isinstance(given, Iterable) and not isinstance(given, Mapping)
    names = tuple(given) if listed else ()
    if not listed or not all(isinstance(name, str) and name for name in names):
        raise ConfigurationError(f"{option} must be a list of role names")
    return tuple(sorted(names)) if isinstance(given, set | frozenset) else names


def is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e10


def _check_seconds(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not is_seconds(value):
            raise ConfigurationError(f"{name} must be a positive number of seconds")


def _check_quorum(quorum: int) -> None:
    if type(quorum) is not int or quorum < 1:
        raise ConfigurationError("quorum must be a whole number, 1 or more")


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """One person's validated answer. It holds no secret."""

    by: str
    verdict: Verdict
    # Of the answer as it was sent, to recognise a repeat.
    fingerprint: str
    at: float
    note: str | None = None
    tags: tuple[str, ...] = ()
    intent_preserved: bool = True
    # The whole arguments after an edit.
    edited: JsonObject | None = None
    # A form's fields, a choice's selections, or a turn's reply.
    values: Json = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """What was learnt about an unknown call: from its function, or from the person `by`."""

    outcome: Literal["succeeded", "failed"]
    at: float
    by: str | None = None
    detail: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    id: str
    # The assistant message that holds the call.
    message_id: str
    name: str
    # Validated once. The card, the predicate, the record and the function all get this value.
    arguments: JsonObject
    status: Status
    # False for a tool that cannot pause: its arguments have passed validation, but are kept as they were written.
    validated: bool = True
    executor: Executor = Executor.SERVER
    # Names from the leader's member down to the agent that made the call.
    member_path: tuple[str, ...] = ()
    # The ids of the `delegate` calls that led there, one for each name.
    delegations: tuple[str, ...] = ()
    # Such calls share the state, so they run one after another.
    takes_context: bool = False
    # The arguments' text, if it was streamed as the model wrote it.
    streamed: str | None = None
    # Whether clients have been told of the call.
    shown: bool = False
    # Fields of the provider's that must go back with the call.
    provider_fields: JsonObject = field(default_factory=dict)
    # Private to the engine that made the call.
    engine_data: JsonObject = field(default_factory=dict)
    # Of the tool's parameters when the call was made.
    tool_fingerprint: str | None = None
    created_at: float = 0

    kind: Kind | None = None
    # Also given to a call that needed nobody, once its outcome is unknown: the inbox lists those.
    pause_id: str | None = None
    style: Style = Style.INTERRUPT
    message: str | None = None
    response_schema: JsonObject | None = None
    secret_fields: tuple[str, ...] = ()
    rules: Rules = Rules()
    decisions: tuple[Decision, ...] = ()
    cancel_reason: CancelReason | None = None
    closed_at: float | None = None

    attempts: int = 0
    result: Content | None = None
    # The `error` of an external call's ToolMessage.
    error: str | None = None
    result_id: str = field(default_factory=lambda: new_id("msg"))
    findings: tuple[Finding, ...] = ()

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def visible(self) -> bool:
        """A call that was held back appears once it is finished, unless it was never fit to show."""
        return self.shown or (self.finished and self.status is not Status.INVALID)

    @property
    def decision(self) -> Decision | None:
        return self.decisions[-1] if self.decisions else None

    @property
    def edited(self) -> JsonObject | None:
        return self.decision.edited if self.decision else None

    @property
    def final_arguments(self) -> JsonObject:
        """The arguments after any edit, without a form's values."""
        return self.arguments if self.edited is None else self.edited

    @property
    def expires_at(self) -> float | None:
        return None if self.rules.expires_in is None else self.created_at + self.rules.expires_in

    def may_decide(self, user: User, owner: str) -> bool:
        if self.rules.approvers:
            return user.id != owner and not user.roles.isdisjoint(self.rules.approvers)
        return user.id == owner
