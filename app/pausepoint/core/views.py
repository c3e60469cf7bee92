"""A pause as clients see it, on the HTTP routes and in webhooks.

The types here are its one description. The functions below build them, so mypy holds each field to its type, and
the routes publish them in the OpenAPI document. They are plain dictionaries, so a request builds no model.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, NotRequired, TypeVar, cast

from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from pausepoint.core.call import (
    Call,
    Caller,
    CancelReason,
    Comment,
    Decision,
    Doubt,
    Executor,
    Finding,
    Kind,
    Pause,
    PolicyResult,
    Reassignment,
    Repeat,
    Style,
    Verdict,
)
from pausepoint.core.halts import Halt
from pausepoint.core.lifecycle import Event, Status
from pausepoint.core.passkeys import Passkey
from pausepoint.core.rules import Stage, User
from pausepoint.core.scope import ScopeKey
from pausepoint.jsonvalue import Json, JsonObject

# It leads the message, since that is the one part of a pause that every client shows.
RESTORED = "This may have been decided already, and have run: the server was restored from a backup."

T = TypeVar("T", bound=type)
View = TypeVar("View", bound=Mapping[str, object])
Timestamp = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


def published_as(name: str) -> Callable[[T], T]:
    """Gives a type this name in the OpenAPI document, from which users generate their clients."""

    def rename(view: T) -> T:
        view.__name__ = view.__qualname__ = name
        return view

    return rename


def _about(description: str) -> object:
    return Field(description=description)


@published_as("Decision")
class DecisionView(TypedDict):
    by: str
    name: NotRequired[str | None]
    verdict: Verdict
    note: NotRequired[str | None]
    stage: NotRequired[int | None]
    passkey: NotRequired[Annotated[str | None, _about("The code of the passkey that signed it.")]]
    via: NotRequired[
        Annotated[str | None, _about("The service through which it was given, such as `slack`.")]
    ]
    grantId: NotRequired[Annotated[str | None, _about("The grant that was given with this approval.")]]
    at: Timestamp


@published_as("Comment")
class CommentView(TypedDict):
    by: str
    name: NotRequired[str | None]
    text: str
    at: Timestamp


@published_as("Reassignment")
class ReassignmentView(TypedDict):
    """An admin has let these roles decide a stage too."""

    approvers: list[str]
    reason: str
    stage: int
    by: str
    name: NotRequired[str | None]
    at: Timestamp


@published_as("FactsNow")
class FactsNowView(TypedDict):
    """What the policy said when it was asked again."""

    outcome: Annotated[str, _about("`asked` or `denied`.")]
    details: NotRequired[Json]
    reason: NotRequired[str | None]
    approvers: NotRequired[list[str] | None]


@published_as("Finding")
class FindingView(TypedDict):
    """What became of a call whose outcome was unknown: a late result, or a person's word."""

    by: NotRequired[str | None]
    name: NotRequired[str | None]
    outcome: str
    detail: NotRequired[str | None]
    at: Timestamp


@published_as("Repeat")
class RepeatView(TypedDict):
    """Another call of the same tool with the same arguments."""

    id: Annotated[
        str, _about("The call's. If it is in the inbox, the routes for one pause take this id too.")
    ]
    status: Status
    at: Annotated[Timestamp, _about("When it started, or else when it was made.")]


@published_as("Stage")
class StageView(TypedDict):
    approvers: list[str]
    quorum: int
    remindAfter: NotRequired[float | None]
    escalateAfter: NotRequired[float | None]
    escalateTo: NotRequired[list[str] | None]
    escalated: NotRequired[bool | None]
    signed: NotRequired[bool | None]


@published_as("GrantUsed")
class GrantUsedView(TypedDict):
    id: str
    by: str


class StepBefore(TypedDict):
    id: Annotated[str, _about("Its call's.")]
    tool: str
    status: Status


class StepAfter(TypedDict):
    id: Annotated[str, _about("Its call's.")]
    tool: str


class CallingProgram(TypedDict):
    client: NotRequired[str | None]
    cwd: NotRequired[Annotated[str | None, _about("The folder in which it says that the call will run.")]]
    relay: NotRequired[Annotated[str | None, _about("The user who made the call on its owner's behalf.")]]
    relayName: NotRequired[str | None]


class _Facts(TypedDict):
    """What anyone who may see the call may know."""

    id: str
    agent: str
    threadId: str
    owner: str
    ownerName: NotRequired[str | None]
    toolCallId: str
    messageId: NotRequired[Annotated[str | None, _about("Shared by the calls of one model response.")]]
    tool: str
    member: NotRequired[Annotated[str | None, _about("The path of the team member that made the call.")]]
    caller: NotRequired[Annotated[CallingProgram | None, _about("Present for a toolbox's call.")]]
    background: NotRequired[Annotated[bool | None, _about("It goes on beside its thread's conversation.")]]
    after: NotRequired[Annotated[StepBefore | None, _about("The step before it, in an action of several.")]]
    fallback: NotRequired[Annotated[bool | None, _about("It is in place of that step, which never started.")]]
    otherwise: NotRequired[
        Annotated[str | None, _about("The tool that is proposed if this call never starts.")]
    ]
    next: NotRequired[Annotated[StepAfter | None, _about("The step that followed it.")]]
    external: NotRequired[Annotated[bool | None, _about("Its caller runs it, in its own process.")]]
    deadline: NotRequired[
        Annotated[
            Timestamp | None,
            _about(
                "For such a call. While it is `claimed`, when it is cancelled unless its caller starts it. "
                "While it is `running`, when it becomes unknown unless its caller is heard from."
            ),
        ]
    ]
    reported: NotRequired[
        Annotated[
            str | None, _about("The outcome that its caller reported, in time or late. Nobody checks it.")
        ]
    ]
    arguments: Json
    editedArgs: NotRequired[JsonObject | None]
    status: Status
    cancelReason: NotRequired[CancelReason | None]
    restoredAt: NotRequired[
        Annotated[
            Timestamp | None,
            _about(
                "A restore from a backup found it unfinished. Even while it is open, its outcome can be recorded."
            ),
        ]
    ]
    cancelledBy: NotRequired[str | None]
    blockedBy: NotRequired[
        Annotated[
            str | None,
            _about("The call that held its basis, or that it repeated, if it was cancelled for that."),
        ]
    ]
    raised: NotRequired[
        Annotated[str | None, _about("The type of the exception that left its outcome unknown.")]
    ]
    approvers: Annotated[list[str], _about("The roles of the current stage. With none, the owner decides.")]
    access: NotRequired[
        Annotated[
            list[str] | None,
            _about(
                "For a toolbox's call that names no approvers: whoever decides it needs one of these roles too."
            ),
        ]
    ]
    quorum: int
    grant: NotRequired[GrantUsedView | None]
    decisions: list[DecisionView]
    comments: NotRequired[list[CommentView] | None]
    reassignments: NotRequired[list[ReassignmentView] | None]
    findings: NotRequired[list[FindingView] | None]
    createdAt: Timestamp
    expiresAt: NotRequired[Timestamp | None]
    closedAt: NotRequired[Timestamp | None]
    startedAt: NotRequired[Annotated[Timestamp | None, _about("When its caller started it.")]]


class _Question(TypedDict):
    """What is asked, and of whom. A call that never paused has none of it."""

    kind: NotRequired[
        Annotated[
            Kind | None,
            _about("Absent for a call that needed nobody, and is listed because its outcome is unknown."),
        ]
    ]
    style: NotRequired[Style | None]
    message: NotRequired[str | None]
    responseSchema: NotRequired[
        Annotated[JsonObject | None, _about("The JSON Schema of an answer's payload.")]
    ]
    hints: NotRequired[Annotated[JsonObject | None, _about("What the tool's MCP server claims about it.")]]
    grantable: NotRequired[bool | None]
    signed: NotRequired[Annotated[bool | None, _about("An approval of the current stage needs a passkey.")]]
    doubt: NotRequired[Annotated[Doubt | None, _about("Why no rule and no grant may let this call through.")]]
    stages: NotRequired[list[StageView] | None]
    stage: NotRequired[int | None]
    escalated: NotRequired[bool | None]
    escalatesAt: NotRequired[Timestamp | None]


class _Standing(TypedDict):
    """What the pause means for one user."""

    mayDecide: bool
    maySettle: bool
    repeats: Annotated[
        list[RepeatView],
        _about(
            "Identical calls that are unknown, unfinished or from the last day, in that order: 20 at most."
        ),
    ]
    writtenSince: NotRequired[
        Annotated[
            int | None,
            _about(
                "For a thread's open pause: how many messages its owner has sent since the action was proposed."
            ),
        ]
    ]
    waitsForMe: bool
    mayGrant: bool
    details: NotRequired[
        Annotated[
            Json,
            _about(
                "What the policy vouches for. Only those who may decide get it, unless the policy shows the owner too."
            ),
        ]
    ]
    editedDetails: NotRequired[
        Annotated[
            Json, _about("What it vouched for of an edit, if that differed and the approver confirmed it.")
        ]
    ]
    factsNow: NotRequired[Annotated[FactsNowView | None, _about("For a call that was cancelled as `stale`.")]]
    values: NotRequired[Annotated[Json, _about("A form's or a choice's answer, with secrets masked.")]]


@published_as("Pause")
class PauseView(_Facts, _Question, _Standing):
    """A pause as it stands for the caller."""

    position: NotRequired[Annotated[int | None, _about("Orders a thread's calls as the model made them.")]]


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def pause(key: ScopeKey, call: Call) -> JsonObject:
    """What anyone who may see the pause may know. It never has a policy's details."""
    policy = call.policy
    facts: _Facts = {
        # Every call in the inbox has this id, and every grant has a giver.
        "id": cast(str, call.pause_id),
        "agent": key.agent,
        "threadId": key.thread_id,
        "owner": key.owner,
        "ownerName": call.owner_name,
        "caller": _caller(call.caller) if call.caller else None,
        "background": bool(key.branch) or None,
        "after": step_before(call),
        "fallback": call.is_fallback or None,
        "otherwise": otherwise(call),
        "next": {"id": call.sequel.id, "tool": call.sequel.tool} if call.sequel else None,
        "external": call.executor is Executor.CALLER or None,
        "deadline": optional_timestamp(call.deadline),
        "reported": call.permit.reported if call.permit else None,
        "toolCallId": call.id,
        "messageId": call.message_id,
        "tool": call.name,
        "member": "/".join(call.member_path) or None,
        "arguments": call.arguments,
        "editedArgs": call.edited,
        "status": call.status,
        "cancelReason": call.cancel_reason,
        "cancelledBy": call.cancelled_by,
        "blockedBy": call.blocked_by,
        "raised": call.raised,
        "approvers": list(call.approvers),
        "access": list(call.deciders.access) or None,
        "quorum": call.pause.quorum if call.pause else 1,
        "decisions": [_decision(decision) for decision in call.decisions],
        "grant": {"id": policy.grant_id, "by": cast(str, policy.granted_by)}
        if policy and policy.grant_id
        else None,
        "comments": [_comment(comment) for comment in call.comments] or None,
        "reassignments": [_reassignment(each) for each in call.reassignments] or None,
        "findings": [_finding(finding) for finding in call.findings] or None,
        "createdAt": timestamp(call.created_at),
        "expiresAt": optional_timestamp(call.expires_at),
        "closedAt": optional_timestamp(call.closed_at),
        "startedAt": optional_timestamp(call.started_at) if call.permit else None,
        "restoredAt": optional_timestamp(call.restored_at),
    }
    listed = _without_nulls(facts)
    if call.pause:
        listed |= _without_nulls(_question(call, call.pause))
    return listed


def pause_for(
    key: ScopeKey,
    call: Call,
    user: User,
    repeats: Iterable[Repeat] = (),
    *,
    may_settle: bool = False,
    written: int | None = None,
) -> JsonObject:
    """A pause with what it means for `user`.

    `repeats` are those that they may see. `written` is its thread's count of the owner's messages.
    """
    asked_for_it = user.id in (key.owner, call.relay)
    may_decide = call.may_decide(user, key.owner)
    reviews = may_decide or (not asked_for_it and call.may_see(user, key.owner))
    waits = call.waits_for(user, key.owner)

    def details(said: PolicyResult | None) -> Json:
        return (
            said.details if said and (reviews or (said.details_for_owner and user.id == key.owner)) else None
        )

    standing: _Standing = {
        "mayDecide": may_decide,
        "maySettle": may_settle,
        "repeats": [repeat(other) for other in repeats],
        "writtenSince": None if written is None else written_since(call, written),
        "waitsForMe": waits,
        "mayGrant": waits and call.may_grant(user, key.owner),
        "details": details(call.policy),
        "editedDetails": details(call.decision.seen) if call.decision else None,
        "factsNow": _facts_now(call.facts_now, details(call.facts_now)) if call.facts_now else None,
        "values": call.decision.values if call.decision and reviews else None,
    }
    return pause(key, call) | _without_nulls(standing)


def step_before(call: Call) -> StepBefore | None:
    lineage = call.lineage
    return (
        {"id": lineage.after, "tool": lineage.tools[-1], "status": lineage.after_status} if lineage else None
    )


def otherwise(call: Call) -> str | None:
    return call.lineage.fallback.tool if call.lineage and call.lineage.fallback else None


def written_since(call: Call, written: int) -> int | None:
    # A fallback may outlive its thread, and a new thread of the same id counts from nothing.
    return max(written - call.written, 0) if call.status is Status.OPEN else None


def passkey(key: Passkey, *, authenticated: bool) -> JsonObject:
    return present(
        id=key.id,
        owner=key.owner,
        ownerName=key.owner_name,
        label=key.label,
        code=key.code,
        origin=key.origin,
        confirmed=key.counts(authenticated=authenticated),
        confirmedBy=key.confirmed_by,
        enrolledAt=timestamp(key.enrolled_at),
    )


def halt(halt: Halt) -> JsonObject:
    return present(
        agent=halt.agent,
        tool=halt.tool,
        reason=halt.reason,
        by=halt.by,
        byName=halt.name,
        at=timestamp(halt.at),
    )


def present(**fields: object) -> JsonObject:
    """Absent fields are omitted, never null."""
    return {name: value for name, value in fields.items() if value is not None}


def message_of(call: Call) -> str | None:
    if call.status is Status.OPEN and call.restored_at is not None:
        return f"{RESTORED} {call.message or ''}".rstrip()
    return call.message


def _question(call: Call, pause: Pause) -> _Question:
    question: _Question = {
        "kind": pause.kind,
        "style": pause.style,
        "message": message_of(call),
        "responseSchema": pause.response_schema,
        "hints": pause.hints or None,
        "grantable": call.grantable or None,
        "signed": call.needs_signature or None,
        "doubt": pause.doubt,
    }
    if stages := pause.rules.stages:
        question["stages"] = [
            _stage(stage, number in pause.escalations) for number, stage in enumerate(stages)
        ]
        question["stage"] = pause.stage
        question["escalated"] = pause.escalated
        question["escalatesAt"] = optional_timestamp(call.timers.get(Event.ESCALATE))
    return question


def _caller(caller: Caller) -> CallingProgram:
    return _trimmed(
        CallingProgram(client=caller.client, cwd=caller.cwd, relay=caller.relay, relayName=caller.relay_name)
    )


def _stage(stage: Stage, escalated: bool) -> StageView:
    view: StageView = {
        "approvers": list(stage.approvers),
        "quorum": stage.quorum,
        "remindAfter": stage.remind_after,
        "escalateAfter": stage.escalate_after,
        "escalateTo": list(stage.escalate_to) or None,
        "escalated": escalated or None,
        "signed": stage.signed or None,
    }
    return _trimmed(view)


def _decision(decision: Decision) -> DecisionView:
    view: DecisionView = {
        "by": decision.by,
        "name": decision.name,
        "verdict": decision.verdict,
        "note": decision.note,
        "at": timestamp(decision.at),
        "stage": decision.stage or None,
        "via": decision.via,
        "passkey": decision.signed.passkey.code if decision.signed else None,
        "grantId": decision.grant.id if decision.grant else None,
    }
    return _trimmed(view)


def _comment(comment: Comment) -> CommentView:
    return _trimmed(
        CommentView(by=comment.by, name=comment.name, text=comment.text, at=timestamp(comment.at))
    )


def _reassignment(given: Reassignment) -> ReassignmentView:
    view: ReassignmentView = {
        "approvers": list(given.approvers),
        "reason": given.reason,
        "stage": given.stage,
        "by": given.by,
        "name": given.name,
        "at": timestamp(given.at),
    }
    return _trimmed(view)


def _facts_now(said: PolicyResult, details: Json) -> FactsNowView:
    approvers = list(said.rules.first_approvers) or None
    return _trimmed(
        FactsNowView(outcome=said.outcome, details=details, reason=said.reason or None, approvers=approvers)
    )


def repeat(other: Repeat) -> RepeatView:
    return {"id": other.id, "status": other.status, "at": timestamp(other.at)}


def _finding(finding: Finding) -> FindingView:
    view: FindingView = {
        "by": finding.by,
        "name": finding.name,
        "outcome": finding.outcome,
        "detail": finding.detail or None,
        "at": timestamp(finding.at),
    }
    return _trimmed(view)


def optional_timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)


def _without_nulls(view: Mapping[str, object]) -> JsonObject:
    return {name: value for name, value in view.items() if value is not None}


def _trimmed(view: View) -> View:
    """A field that may be None may also be absent, so the view keeps its type without them."""
    return cast(View, _without_nulls(view))
