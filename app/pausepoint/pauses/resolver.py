"""What an answer means for a pause. Pure: it returns rulings or raises, and changes nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from pausepoint import jsonvalue
from pausepoint.errors import (
    AlreadyDecided,
    AnswerRefused,
    Expired,
    InvalidAnswer,
    InvalidValue,
    NotAnApprover,
    PartialResume,
)
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses import answers, outcomes
from pausepoint.pauses.answers import Answer, Reading, Unanswered
from pausepoint.pauses.call import Call, CancelReason, Decision, Kind, Style, User, Verdict
from pausepoint.pauses.lifecycle import Event, Status
from pausepoint.pauses.recordable import check_recordable
from pausepoint.pauses.thread import Thread

Secrets = Mapping[str, Any]


class Filled(NamedTuple):
    """A validated form. `values` has its secrets masked, and may be stored."""

    values: Json
    secrets: Secrets


class Signature(Protocol):
    """What a paused call's tool accepts. Both methods raise `InvalidValue`, and may run users' validators."""

    def edit(self, shown: JsonObject, edited: JsonObject) -> JsonObject: ...

    def fill(self, values: Json) -> Filled: ...


@dataclass(frozen=True, slots=True)
class Ruling:
    call_id: str
    event: Event
    by: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    secrets: Secrets = field(default_factory=dict, repr=False)


def cancellation(call: Call, reason: CancelReason, by: str | None = None) -> Ruling:
    return Ruling(call.id, Event.CANCEL, by, {"cancel_reason": reason, "result": outcomes.cancelled(reason)})


def expiries(thread: Thread) -> list[Ruling]:
    return [
        Ruling(call.id, Event.EXPIRE, changes={"result": outcomes.EXPIRED})
        for call in thread.having(Status.OPEN)
        if _overdue(call, thread.now)
    ]


def resolve_run(
    thread: Thread,
    given: Mapping[str, Answer],
    signatures: Mapping[str, Signature | None],
    user: User,
    *,
    spoke: bool,
) -> list[Ruling]:
    """Rule on all of a run request's answers, by call id, or on none. `spoke`: it has a new user message."""
    presented = [call for call in thread.having(Status.OPEN) if call.shown]
    superseding = spoke and all(call.style is Style.MESSAGE for call in presented)
    rulings: dict[str, Ruling] = {}
    for call_id, answer in given.items():
        call = thread.calls[call_id]
        try:
            if ruling := _rule(thread, call, answer, signatures.get(call_id), user):
                rulings[call_id] = ruling
        except Unanswered:
            continue
        except AnswerRefused:
            if not (superseding and call.status is Status.OPEN):
                raise
    unanswered = [call for call in presented if call.id not in rulings]
    if superseding:
        return [*rulings.values(), *(cancellation(c, CancelReason.SUPERSEDED, user.id) for c in unanswered)]
    if unanswered and any(thread.calls[call_id].status is Status.OPEN for call_id in given):
        raise _partial(unanswered, len(presented))
    return list(rulings.values())


def resolve_one(
    thread: Thread, call: Call, answer: Answer, signature: Signature | None, user: User
) -> list[Ruling]:
    """Rule on an inbox answer. A repeat gives no ruling."""
    try:
        ruling = _rule(thread, call, answer, signature, user)
    except Unanswered:
        raise _partial([call], 1) from None
    return [ruling] if ruling else []


def needs_signature(call: Call, answer: Answer) -> bool:
    """Whether the answer could let something run. Any other is taken even while the tool is out of reach."""
    if answer.cancels(call) or call.kind in (Kind.EXTERNAL, Kind.USER_FEEDBACK):
        return False
    try:
        return call.kind is not Kind.CONFIRMATION or answers.read(call, answer).verdict is not Verdict.REJECT
    except InvalidValue:
        return False


def repeats(call: Call, answer: Answer, user: User) -> bool:
    try:
        fingerprint = answers.read(call, answer).fingerprint(call)
    except (InvalidValue, Unanswered):
        return False
    return any(decision.by == user.id and decision.fingerprint == fingerprint for decision in call.decisions)


def _rule(
    thread: Thread, call: Call, answer: Answer, signature: Signature | None, user: User
) -> Ruling | None:
    owner = thread.key.owner
    eligible = call.may_decide(user, owner)
    is_open = call.status is Status.OPEN
    if not answer.cancels(call) and repeats(call, answer, user):
        return None
    if not eligible and user.id != owner:
        raise NotAnApprover("You may not answer this pause.")
    if answer.cancels(call):
        return cancellation(call, CancelReason.CANCELLED, user.id) if is_open else None
    if call.status is Status.EXPIRED or (is_open and _overdue(call, thread.now)):
        raise Expired(
            f"The pause for {call.name} has expired, and the call did not run. Ask the agent again."
        )
    if not is_open:
        raise AlreadyDecided(f"The pause for {call.name} is already closed ({_ending(call)}).")
    if not eligible:
        raise NotAnApprover(
            f"{call.name} must be decided by someone else, with the role {' or '.join(call.rules.approvers)}. "
            "The thread's owner can wait or cancel."
        )
    if any(decision.by == user.id for decision in call.decisions):
        raise AlreadyDecided(f"You have already approved {call.name}; it waits for another approver.")
    try:
        return _rule_open(call, answers.read(call, answer), signature, user, thread.now)
    except InvalidValue as error:
        raise InvalidAnswer(
            f"Invalid answer for {call.name}: {error}. Send {answers.shape_wanted(call, answer)}."
        ) from None


def _rule_open(call: Call, reading: Reading, signature: Signature | None, user: User, now: float) -> Ruling:
    decision = Decision(
        by=user.id,
        verdict=reading.verdict,
        fingerprint=reading.fingerprint(call),
        at=now,
        note=reading.note,
        tags=reading.tags,
        intent_preserved=reading.intent_preserved,
    )

    def ruling(event: Event, decision: Decision, **changes: Any) -> Ruling:
        return Ruling(call.id, event, user.id, {"decisions": (*call.decisions, decision), **changes})

    if call.kind is Kind.EXTERNAL:
        return ruling(Event.ANSWER, replace(decision, note=None), result=reading.values, error=reading.note)
    if call.kind is Kind.USER_FEEDBACK:
        return ruling(
            Event.ANSWER, replace(decision, values=reading.values), result=outcomes.chosen(reading.values)
        )
    if call.kind is Kind.CONFIRMATION and reading.verdict is Verdict.REJECT:
        return ruling(Event.DECLINE, decision, result=outcomes.declined(reading.note))
    if signature is None:
        # Kept only so that a repeat of this answer is recognised.
        unheeded = replace(decision, verdict=Verdict.CANCEL)
        changes = cancellation(call, CancelReason.TOOL_CHANGED).changes
        return replace(ruling(Event.CANCEL, unheeded, **changes), by=None)
    if call.kind is Kind.USER_INPUT:
        filled = signature.fill(reading.values)
        check_recordable([call.arguments, filled.values], "the answer")
        return replace(ruling(Event.APPROVE, replace(decision, values=filled.values)), secrets=filled.secrets)
    if call.kind is Kind.TURN:
        check_recordable(reading.values, "reply")
        decision = replace(decision, values=reading.values)
        reading = replace(reading, edited={**call.arguments, "message": reading.values})
    if reading.verdict is Verdict.OVERRIDE and reading.edited is not None:
        decision = _with_edit(call, decision, signature.edit(call.arguments, reading.edited))
    # Only approvals add up. Any other reply to a turn closes it, and is handed to the engine.
    short = decision.verdict is Verdict.APPROVE and len(call.decisions) + 1 < call.rules.quorum
    return ruling(Event.ENDORSE if short else Event.APPROVE, decision)


def _with_edit(call: Call, decision: Decision, edited: JsonObject) -> Decision:
    if jsonvalue.same(edited, call.arguments):
        return replace(decision, verdict=Verdict.APPROVE)
    if call.rules.quorum > 1:
        raise InvalidValue("editedArgs: all approvers must approve the same arguments; decline with a note")
    check_recordable(edited, "editedArgs")
    return replace(decision, edited=edited)


def _overdue(call: Call, now: float) -> bool:
    return call.expires_at is not None and now >= call.expires_at


def _ending(call: Call) -> str:
    if call.status in (Status.DECLINED, Status.CANCELLED, Status.ANSWERED):
        return call.status
    return "approved" if call.kind is Kind.CONFIRMATION else "answered"


def _partial(unanswered: Iterable[Call], presented: int) -> PartialResume:
    names = [call.name for call in unanswered]
    return PartialResume(
        f"Partial resume: {len(names)} of {presented} paused tool(s) unanswered: {', '.join(names)}"
    )
