"""A thread as a value: loaded whole, changed in memory, and committed only if nobody else has changed it."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self, TypedDict, Unpack

from pausepoint import jsonvalue
from pausepoint.core import lifecycle, outcomes
from pausepoint.core.answers import Secrets
from pausepoint.core.call import (
    Call,
    CancelReason,
    Content,
    Finding,
    Hold,
    Kind,
    Pause,
    PolicyResult,
    Style,
    ToolTraits,
)
from pausepoint.core.copying import replace
from pausepoint.core.halts import Halt
from pausepoint.core.lifecycle import (
    CLAIMING,
    CLOSING,
    OWES_STEP,
    PHASES,
    SPOKEN,
    Event,
    Move,
    Phase,
    Status,
)
from pausepoint.core.rules import User
from pausepoint.errors import PausepointError, RunLost
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.wire import history
from pausepoint.wire.history import Message


class ThreadKey(NamedTuple):
    """Another user who sends the same `thread_id` has a thread of their own."""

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

    @property
    def closes(self) -> bool:
        """Whether this step closed a pause."""
        return self.source is Status.OPEN and self.call.status is not Status.OPEN


class CallChanges(TypedDict, total=False):
    """The fields of a call that may change together with its status."""

    pause: Pause
    pause_id: str
    policy: PolicyResult
    tool: ToolTraits
    shown: bool
    hold: Hold | None
    started_at: float
    blocked_by: str
    attempts: int
    raised: str | None
    cancel_reason: CancelReason
    cancelled_by: str | None
    restored_at: float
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
    changes: CallChanges = field(default_factory=CallChanges)
    secrets: Secrets = field(default_factory=dict, repr=False)
    by_name: str | None = None


def cancellation(call: Call, reason: CancelReason, by: User | None = None, *, cause: str = "") -> Ruling:
    changes = CallChanges(cancel_reason=reason, result=outcomes.cancelled(reason, cause))
    if by is None:
        return Ruling(call.id, Event.CANCEL, changes=changes)
    return Ruling(call.id, Event.CANCEL, by.id, changes | {"cancelled_by": by.id}, by_name=by.name)


def obstruction(call: Call, other: str, why: str) -> Ruling:
    """Cancel a claimed call, since its facts cannot be checked until the call `other` is known to have ended."""
    result = outcomes.obstructed(other, why)
    changes = CallChanges(cancel_reason=CancelReason.UNCHECKED, blocked_by=other, result=result)
    return Ruling(call.id, Event.CANCEL, changes=changes)


def _may_have_run(call: Call) -> bool:
    """Whether it was open in a backup that has been restored, and may have been approved after that backup."""
    return call.restored_at is not None and call.kind not in (Kind.USER_FEEDBACK, Kind.EXTERNAL)


def _lapses(ruling: Ruling) -> bool:
    """Whether the ruling ends a call as not run, though no person has looked at its card and said no."""
    if ruling.event is Event.CANCEL:
        reason = ruling.changes.get("cancel_reason")
        return reason is not CancelReason.RESTORED and not (reason is CancelReason.CANCELLED and ruling.by)
    return ruling.event is Event.EXPIRE


class NewState(NamedTuple):
    """A wrapper, since null is a state too."""

    value: Json


@dataclass(frozen=True, slots=True)
class CallEnd:
    """How a running call ended: SUCCEED, FAIL, RETURN or LOSE; or CANCEL, if it is certain that it never began."""

    event: Event
    result: Content
    state: NewState | None = None
    structured: Json = None
    # The type of the exception that left its outcome unknown.
    raised: str | None = None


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


@dataclass(kw_only=True)
class Progress:
    """The part of a thread that is stored as one JSON document."""

    owner_roles: frozenset[str] = frozenset()
    owner_name: str | None = None
    owner_claims: JsonObject = field(default_factory=dict)
    state: Json = None
    inputs: Inputs = field(default_factory=Inputs)
    checkpoint: Json = None
    # The calls of the engine's last step, until the engine has been given their outcomes.
    pending: tuple[str, ...] = ()
    phase: Phase = Phase.IDLE
    result: Json = None
    # The code and message with which the last run's step failed, for a client that was not there.
    error: JsonObject | None = None
    # What that step had said. It is kept, unless the step is tried again with nothing said since.
    provisional: tuple[str, ...] = ()
    # Messages that were made with no client attached.
    unseen: tuple[str, ...] = ()
    # The fingerprint of the state as clients last had it, once a tool has changed it with none attached.
    outdated_state: str | None = None
    context_report: JsonObject | None = None
    # Takeovers since the thread last got any further.
    recoveries: int = 0
    commits: int = 0
    # Its owner has deleted it. It is kept, with no conversation, while a call's outcome is unknown.
    deleted: bool = False

    @property
    def failure(self) -> PausepointError | None:
        """The stored error, as it would be raised."""
        if self.error is None:
            return None
        error = PausepointError(self.error["message"])
        error.code = self.error["code"]
        return error


@dataclass(kw_only=True)
class Thread:
    """One user's conversation with one agent. The methods below are the only writers of its phase and lease."""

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
    # An erasure removed a thread with this key, so a client that still holds it may not store it again.
    erased: bool = False
    # Every agent's, as they were at the load. A commit that lets work go on checks that they still are.
    halts: tuple[Halt, ...] = ()
    # Since the last commit: what happened to calls, and whether a client's messages took the stored ones' place.
    transitions: list[Transition] = field(default_factory=list)
    replaced_messages: bool = False

    @property
    def owner(self) -> User:
        progress = self.progress
        return User(
            self.key.owner, progress.owner_roles, progress.owner_name, jsonvalue.copy(progress.owner_claims)
        )

    @property
    def owes_step(self) -> bool:
        return self.progress.phase in OWES_STEP

    @property
    def fresh(self) -> bool:
        """Whether the person has spoken, or asked to regenerate, since the engine's last step."""
        return self.progress.phase in SPOKEN

    @property
    def interrupts(self) -> list[Call]:
        """The open pauses that have been presented as interrupts."""
        return [call for call in self.having(Status.OPEN) if call.shown and call.style is Style.INTERRUPT]

    @property
    def holds_unknown(self) -> bool:
        return bool(self.having(Status.UNKNOWN))

    @property
    def stop_requested(self) -> bool:
        return self.lease is not None and self.stop_lease == self.lease

    @property
    def moved_calls(self) -> Iterable[Call]:
        """Each call that has had a transition since the last commit, as the last one left it."""
        return {transition.call.id: transition.call for transition in self.transitions}.values()

    @property
    def pending_calls(self) -> list[Call]:
        return [self.calls[call_id] for call_id in self.progress.pending]

    def draft(self, now: float) -> Self:
        return replace(
            self,
            now=max(now, self.now),
            progress=replace(self.progress, commits=self.progress.commits + 1),
            messages=list(self.messages),
            calls=dict(self.calls),
            transitions=[],
            replaced_messages=False,
        )

    def having(self, *statuses: Status) -> list[Call]:
        return [call for call in self.calls.values() if call.status in statuses]

    # Changes to calls.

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
        status = lifecycle.after(before.status, event)
        leaves_open = before.status is Status.OPEN and status is not Status.OPEN
        closes = before.closed_at is None and (event in CLOSING or leaves_open)
        call = self.calls[call_id] = replace(
            before,
            status=status,
            closed_at=self.now if closes else before.closed_at,
            **changes,
        )
        self.transitions.append(Transition(event, call, by, by_name, before.status))
        return call

    def decide(self, rulings: Iterable[Ruling]) -> None:
        """Every route closes a pause here. The commit that follows writes the records and the claim together."""
        for ruling in rulings:
            call, changes = self.calls[ruling.call_id], ruling.changes
            # A call that waits for a retry has had an attempt that was lost, which may have taken effect.
            retrying = ruling.event is Event.CANCEL and call.attempts > 0
            if retrying or (_may_have_run(call) and _lapses(ruling)):
                self.lose(call)
                continue
            said_no = ruling.event is Event.DECLINE or changes.get("cancel_reason") is CancelReason.CANCELLED
            if said_no and _may_have_run(call):
                changes = changes | {"result": f"{changes.get('result')} {outcomes.BEFORE_RESTORE}"}
            self.apply(call.id, ruling.event, by=ruling.by, by_name=ruling.by_name, **changes)

    def show(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if not call.shown:
                self.calls[call.id] = replace(call, shown=True)

    def cancel_pauses(self, reason: CancelReason, by: User | None = None) -> None:
        self.decide(cancellation(call, reason, by) for call in self.having(Status.OPEN))

    def cancel_unasked(self, by: User | None = None) -> None:
        """Cancel the calls that wait their turn, except those that a person has approved."""
        unasked = [call for call in self.having(Status.CLAIMED) if call.pause is None]
        self.decide(cancellation(call, CancelReason.CANCELLED, by) for call in unasked)

    def end_call(self, call_id: str, end: CallEnd, *, attended: bool) -> None:
        call, progress = self.calls[call_id], self.progress
        # A commit whose acknowledgement was lost may have stored it already.
        if call.status is not Status.RUNNING:
            return
        if end.event is Event.LOSE:
            self.lose(call, end.raised)
        elif end.event is Event.CANCEL and call.attempts > 1:
            # This retry never began, but the attempt before it may have taken effect.
            self.lose(call)
        elif end.event is Event.CANCEL:
            self.apply(
                call_id, end.event, result=end.result, attempts=0, cancel_reason=CancelReason.NOT_STARTED
            )
        else:
            self.apply(call_id, end.event, result=end.result, structured=end.structured)
        progress.recoveries = 0
        if end.state:
            if not attended and not jsonvalue.same(progress.state, end.state.value):
                progress.outdated_state = progress.outdated_state or jsonvalue.fingerprint(progress.state)
            progress.state = end.state.value

    def lose(self, call: Call, raised: str | None = None) -> None:
        """Give the call up as unknown, and list it in the inbox for a person to settle."""
        self.apply(
            call.id,
            Event.LOSE,
            result=outcomes.unknown(raised),
            raised=raised,
            pause_id=call.pause_id or new_id("pause"),
            # A restore may have lost the record of its only attempt.
            attempts=max(call.attempts, 1),
        )

    def add_finding(self, call_id: str, finding: Finding) -> Call:
        """A person's finding settles an unknown call. The function's own late result is only noted."""
        findings = (*self.calls[call_id].findings, finding)
        if finding.by is None:
            return self.apply(call_id, Event.REPORT_LATE, findings=findings)
        event = Event.SETTLE_SUCCEEDED if finding.outcome == "succeeded" else Event.SETTLE_FAILED
        changes = CallChanges(findings=findings, result=outcomes.settled(finding))
        if self.calls[call_id].status is Status.OPEN:
            # It ran in the time that a restore lost, so no engine may be handed a decision on it now.
            changes["attempts"] = 1
        return self.apply(call_id, event, by=finding.by, by_name=finding.name, **changes)

    # What people do.

    def note_owner(self, user: User) -> None:
        """Tools and policies see the owner as their last request showed them."""
        progress = self.progress
        progress.owner_roles, progress.owner_name, progress.owner_claims = user.roles, user.name, user.claims

    def take_request(self, messages: list[Message], inputs: Inputs, state: Json, *, spoke: bool) -> None:
        """Make a request's conversation, inputs and state the thread's."""
        progress = self.progress
        self._replace_messages(messages)
        progress.inputs, progress.state, progress.result, progress.deleted = inputs, state, None, False
        progress.recoveries = 0
        self.mark_seen()
        self._move(Move.SPEAK if spoke else Move.RESUME)

    def queue_messages(self, messages: list[Message]) -> None:
        """Keep a message that arrived during an interrupt, for the model to read after the answer."""
        stored = {message["id"] for message in self.messages}
        self.progress.unseen += tuple(
            m["id"] for m in messages if m["role"] == "user" and m["id"] not in stored
        )
        self._replace_messages(messages)
        self._move(Move.RESUME, Move.SPEAK)

    def mark_seen(self) -> None:
        self.progress.unseen, self.progress.outdated_state = (), None

    def resume_work(self) -> None:
        """After an answer from the inbox. A toolbox's call has no conversation, and so no step to take."""
        if self.messages:
            self._move(Move.RESUME)

    def retry_step(self) -> None:
        """Owe the step that failed or was lost."""
        self.progress.recoveries = 0
        self._move(Move.SPEAK if self.progress.phase is Phase.UNANSWERED else Move.RESUME)

    def request_stop(self) -> None:
        self.stop_lease = self.lease

    def cancel(self, by: User) -> None:
        self.cancel_pauses(CancelReason.CANCELLED, by)
        self.cancel_unasked(by)
        self.request_stop()
        self.stop_work()

    def delete(self) -> None:
        """Cancel all that has not started, and drop everything but the calls that people must still settle."""
        unstarted = self.having(Status.OPEN, Status.CLAIMED)
        self.decide(cancellation(call, CancelReason.THREAD_DELETED, self.owner) for call in unstarted)
        self.messages = []
        self.progress = Progress(deleted=True, commits=self.progress.commits)
        if self.holds_unknown:
            self.calls = {call.id: call for call in self.having(Status.UNKNOWN)}

    # What runs, and the sweeper, do.

    def take_lease(self, lease: str) -> None:
        self.lease, self.lease_expired = lease, False
        self.stop_lease = None
        if self.owes_step:
            kept = len(self.messages)
            while kept and self.messages[kept - 1]["id"] in self.progress.provisional:
                kept -= 1
            self.messages = self.messages[:kept]
            self.progress.error, self.progress.provisional = None, ()

    def release(self) -> None:
        self.lease = None

    def end_step(self, checkpoint: Json, calls: Sequence[Call]) -> None:
        """The engine has made these calls, and is to read their outcomes."""
        progress = self.progress
        progress.checkpoint, progress.pending, progress.recoveries = checkpoint, tuple(c.id for c in calls), 0
        self._move(Move.STEP)

    def finish(self, checkpoint: Json, result: Json) -> None:
        """The engine has given its final answer."""
        self.end_step(checkpoint, ())
        self.progress.result = result
        self._move(Move.FINISH)

    def fail_step(self, error: PausepointError) -> None:
        """A decision that the engine was carrying out may or may not have taken effect."""
        for call in self.having(Status.RUNNING):
            self.lose(call)
        self._note(error)
        self.release()

    def stop_work(self, error: PausepointError | None = None) -> None:
        """The engine owes nothing more. It hears what became of its calls with the next message."""
        self._move(Move.STOP)
        if error:
            self._note(error)

    def pass_time(self, rulings: Iterable[Ruling]) -> None:
        """Nobody is waiting to hear of an expiry alone, so it calls no model."""
        self.decide(rulings)
        waited_for = any(
            call.status is Status.OPEN or (call.decisions and call.status is not Status.EXPIRED)
            for call in self.pending_calls
        )
        if self.lease is None and not waited_for:
            self.stop_work()

    def take_over(self, retries: Collection[str], max_recoveries: int) -> None:
        """After a run has lost its process: its running calls are unknown, except those in `retries`."""
        for call in self.having(Status.RUNNING):
            self.apply(call.id, Event.RETRY) if call.id in retries else self.lose(call)
        self.progress.recoveries += 1
        if self.progress.recoveries > max_recoveries:
            self.stop_work(
                PausepointError(
                    f"This step was lost {self.progress.recoveries} times in a row (PAUSEPOINT_MAX_RECOVERIES), "
                    "and is not tried again. Send a new message to go on."
                )
            )
        elif self.stop_requested:
            self.stop_work()
        elif self.fresh and not self.progress.pending:
            # A run that had made no call yet is left for its client to send again.
            self.stop_work(
                RunLost("The server stopped before it had answered. Try again; nothing runs twice.")
            )
        if self.stop_requested:
            self.cancel_unasked()
        self.release()

    def reconcile(self, before: "Thread", reply_ids: Mapping[str, str] | None = None) -> None:
        """Before a commit: make the messages agree with the calls. What `before` had agreed already."""
        self._note_waiting()
        changed = [call for call in self.calls.values() if call is not before.calls.get(call.id)]
        start = 0 if self.replaced_messages else history.first_holder(self.messages, changed)
        self.messages = self.messages[:start] + history.reconcile(
            self.messages[start:], self.calls, reply_ids
        )

    def _note_waiting(self) -> None:
        """Mark the calls that this commit claims and does not start, so that their records do not say `running`."""
        for position, step in enumerate(self.transitions):
            call = self.calls.get(step.call.id)
            if step.event in CLAIMING and call and call.status is Status.CLAIMED:
                self.calls[call.id] = replace(call, waits=True)
                self.transitions[position] = dataclasses.replace(step, call=replace(step.call, waits=True))

    def _replace_messages(self, messages: list[Message]) -> None:
        self.messages = history.with_provider_data(messages, self.messages)
        self.replaced_messages = True

    def _move(self, *moves: Move) -> None:
        for move in moves:
            self.progress.phase = PHASES[self.progress.phase][move]

    def _note(self, error: PausepointError) -> None:
        self.progress.error = {"code": error.code, "message": jsonvalue.well_formed(str(error))}


_ARRIVALS = {"allowed": Event.ALLOW, "granted": Event.GRANT, "denied": Event.DENY}
