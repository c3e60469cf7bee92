"""A thread as a value: loaded whole, changed in memory, and committed only if nobody else has changed it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, Self, TypeAlias, TypedDict, Unpack

from pausepoint import jsonvalue
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses import lifecycle, outcomes
from pausepoint.pauses.answers import Secrets
from pausepoint.pauses.call import (
    Call,
    CancelReason,
    Content,
    Finding,
    Kind,
    Pause,
    PolicyResult,
    Style,
    ToolTraits,
    User,
)
from pausepoint.pauses.lifecycle import CLOSING, Event, Status

# An AG-UI message in its wire form. Messages are replaced, never changed in place.
Message: TypeAlias = JsonObject
# The one key of a stored message that is not for clients: what the model's provider wants back with it.
PROVIDER_DATA = "providerData"


class ThreadKey(NamedTuple):
    agent: str
    owner: str
    thread_id: str

    @property
    def id(self) -> str:
        return _key_id(self)


@lru_cache(maxsize=1024)
def _key_id(key: ThreadKey) -> str:
    return jsonvalue.fingerprint(key)


@dataclass(frozen=True, slots=True)
class Transition:
    """One step in a call's lifecycle, with the call as that step left it. Records are made from these."""

    event: Event
    call: Call
    # The person who caused it, if one did.
    by: str | None = None
    by_name: str | None = None
    # The status that the call had before.
    source: Status = Status.OPEN

    def __iter__(self):  # type: ignore[no-untyped-def]
        return iter((self.event, self.call, self.by))

    @property
    def closes(self) -> bool:
        """Whether this step closed a pause."""
        return self.event in CLOSING and self.source is Status.OPEN


class CallChanges(TypedDict, total=False):
    """The fields of a call that may change together with its status."""

    pause: Pause
    pause_id: str
    policy: PolicyResult
    tool: ToolTraits
    shown: bool
    attempts: int
    cancel_reason: CancelReason
    cancelled_by: str | None
    result: Content | None
    structured: Json
    error: str | None
    findings: tuple[Finding, ...]


@dataclass(frozen=True, slots=True)
class Ruling:
    """A step that a call is to take, worked out but not yet applied."""

    call_id: str
    event: Event
    by: str | None = None
    changes: CallChanges = field(default_factory=lambda: CallChanges())
    secrets: Secrets = field(default_factory=dict, repr=False)
    by_name: str | None = None


def cancellation(call: Call, reason: CancelReason, by: User | None = None) -> Ruling:
    changes = CallChanges(cancel_reason=reason, result=outcomes.cancelled(reason))
    if by is None:
        return Ruling(call.id, Event.CANCEL, changes=changes)
    return Ruling(call.id, Event.CANCEL, by.id, changes | {"cancelled_by": by.id}, by_name=by.name)


@dataclass(frozen=True, slots=True)
class Inputs:
    """What a request brought besides its messages, kept for runs that have no request."""

    tools: list[JsonObject] = field(default_factory=list)
    context: list[JsonObject] = field(default_factory=list)
    forwarded_props: Json = None

    def prop(self, name: str) -> Json:
        return self.forwarded_props.get(name) if isinstance(self.forwarded_props, dict) else None

    def style_for(self, tool: str, kind: Kind) -> Style:
        """A client that declares a tool has a handler waiting for the call, and none for an interrupt."""
        declared = any(candidate["name"] == tool for candidate in self.tools)
        if declared or kind is Kind.EXTERNAL or self.prop("pauseStyle") == "message":
            return Style.MESSAGE
        return Style.INTERRUPT


@dataclass(slots=True, kw_only=True)
class Progress:
    """The part of a thread that is stored as one JSON document."""

    owner_roles: frozenset[str] = frozenset()
    state: Json = None
    inputs: Inputs = field(default_factory=Inputs)
    checkpoint: Json = None
    # The calls of the engine's last step, until the engine has been given their outcomes.
    pending: tuple[str, ...] = ()
    # The engine owes a step, as soon as no call is unfinished.
    due: bool = False
    # The person has spoken, or asked to regenerate, since the engine's last step.
    fresh: bool = False
    # And the work before that had ended or been stopped, so none of it is to be picked up.
    halted: bool = False
    result: Json = None
    # The code and message with which the last run's step failed, for a client that was not there.
    error: JsonObject | None = None
    # Messages that were made with no client attached.
    unseen: tuple[str, ...] = ()
    # The fingerprint of the state as clients last had it, once a tool has changed it with none attached.
    outdated_state: str | None = None
    context_report: JsonObject | None = None


@dataclass(slots=True, kw_only=True)
class Thread:
    key: ThreadKey
    # The database's clock.
    now: float
    # Random, and new with every commit. None until the first.
    revision: str | None = None
    lease: str | None = None
    lease_expired: bool = False
    stop_lease: str | None = None
    progress: Progress = field(default_factory=Progress)
    messages: list[Message] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    # Since the last commit.
    transitions: list[Transition] = field(default_factory=list)

    @property
    def owner(self) -> User:
        return User(self.key.owner, self.progress.owner_roles)

    @property
    def stop_requested(self) -> bool:
        return self.lease is not None and self.stop_lease == self.lease

    @property
    def pending_calls(self) -> list[Call]:
        return [self.calls[call_id] for call_id in self.progress.pending]

    def draft(self, now: float) -> Self:
        return replace(
            self,
            now=max(now, self.now),
            progress=replace(self.progress),
            messages=list(self.messages),
            calls=dict(self.calls),
            transitions=[],
        )

    def having(self, *statuses: Status) -> list[Call]:
        return [call for call in self.calls.values() if call.status in statuses]

    def add(self, call: Call) -> None:
        """Put a call on the thread as it came through the gate."""
        self.calls[call.id] = replace(call, created_at=self.now)
        if call.status is Status.OPEN:
            self.apply(call.id, Event.OPEN)
        elif call.policy:
            self.apply(call.id, _ARRIVALS[call.policy.outcome])

    def apply(
        self,
        call_id: str,
        event: Event,
        *,
        by: str | None = None,
        by_name: str | None = None,
        **changes: Unpack[CallChanges],
    ) -> Call:
        """The only way in which a call's status changes, so no change can go unrecorded."""
        before = self.calls[call_id]
        closes = event in CLOSING and before.closed_at is None
        call = self.calls[call_id] = replace(
            before,
            status=lifecycle.after(before.status, event),
            closed_at=self.now if closes else before.closed_at,
            **changes,
        )
        self.transitions.append(Transition(event, call, by, by_name, before.status))
        return call

    def decide(self, rulings: Iterable[Ruling]) -> None:
        """Every route closes a pause here. The commit that follows writes the records and the claim together."""
        for ruling in rulings:
            self.apply(ruling.call_id, ruling.event, by=ruling.by, by_name=ruling.by_name, **ruling.changes)


_ARRIVALS = {"allowed": Event.ALLOW, "granted": Event.GRANT, "denied": Event.DENY}
