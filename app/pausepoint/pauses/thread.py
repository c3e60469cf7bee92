"""A thread as a value: loaded whole, changed in memory, and committed only if nobody else has changed it."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

from pausepoint import jsonvalue
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses import lifecycle
from pausepoint.pauses.call import Call, Kind, Style, User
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


class Transition(NamedTuple):
    """One step in a call's lifecycle, with the call as that step left it. Records are made from these."""

    event: Event
    call: Call
    # The person who caused it, if one did.
    by: str | None = None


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
        self.calls[call.id] = replace(call, created_at=self.now)
        if call.status is Status.OPEN:
            self.apply(call.id, Event.OPEN)

    def apply(self, call_id: str, event: Event, *, by: str | None = None, **changes: Any) -> Call:
        """The only way in which a call's status changes, so no change can go unrecorded."""
        call = self.calls[call_id]
        if event in CLOSING:
            changes["closed_at"] = self.now
        call = self.calls[call_id] = replace(call, status=lifecycle.after(call.status, event), **changes)
        self.transitions.append(Transition(event, call, by))
        return call
