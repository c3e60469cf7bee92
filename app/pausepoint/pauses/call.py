"""A tool call as the server has it on record. A pause is a call that waits for someone.

These classes are the stored format: a new field needs a default, and a renamed one a migration.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, TypeAlias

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


@dataclass(frozen=True, slots=True)
class User:
    id: str
    roles: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Rules:
    """Who decides, and for how long. A pause keeps the rules that it opened with."""

    approvers: tuple[str, ...] = ()
    quorum: int = 1
    expires_in: float | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(role, str) and role for role in self.approvers):
            raise ConfigurationError("approvers must be a list of role names")
        if type(self.quorum) is not int or self.quorum < 1:
            raise ConfigurationError("quorum must be a whole number, 1 or more")
        if self.quorum > 1 and not self.approvers:
            raise ConfigurationError("a quorum above 1 needs approvers: the thread's owner is one person")
        if self.expires_in is not None and not 0 < self.expires_in < 1e10:
            raise ConfigurationError("expires_in must be a positive number of seconds")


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
