"""A pause as clients see it: as an AG-UI interrupt, and on the HTTP routes."""

from collections.abc import Iterable
from datetime import UTC, datetime

from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.core.call import Call, Decision, Finding, Pause, Repeat
from pausepoint.core.halts import Halt
from pausepoint.core.kinds import kind_of
from pausepoint.core.lifecycle import Event, Status
from pausepoint.core.rules import User
from pausepoint.jsonvalue import JsonObject
from pausepoint.wire import history

# It leads the message, since that is the one part of a pause that every client shows.
_RESTORED = "This may have been decided already, and have run: the server was restored from a backup."


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def interrupt(call: Call) -> JsonObject:
    """For the thread's owner, who sees a policy's details only if they decide."""
    assert call.pause is not None
    # The expiry stays out of the interrupt's own `expiresAt`: past it, some clients cannot even cancel.
    ours = present(
        kind=call.kind,
        tool=call.name,
        arguments=call.arguments,
        expiresAt=optional_timestamp(call.expires_at),
        approvers=list(call.approvers) or None,
        member="/".join(call.member_path) or None,
        hints=call.pause.hints or None,
        restoredAt=optional_timestamp(call.restored_at),
        details=call.policy.details if call.policy and not call.approvers else None,
        doubt=call.pause.doubt,
        repeats=[repeat(other) for other in call.pause.repeats] or None,
    )
    return present(
        id=call.pause_id,
        reason=kind_of(call).reason,
        toolCallId=call.id,
        message=message_of(call),
        responseSchema=call.pause.response_schema,
        metadata={"pausepoint": ours},
        subagentRunId=call.delegations[-1] if call.delegations else None,
    )


def pause(key: ThreadKey, call: Call) -> JsonObject:
    """What anyone who may see the pause may know. It never has a policy's details."""
    policy = call.policy
    listed = present(
        id=call.pause_id,
        agent=key.agent,
        threadId=key.thread_id,
        owner=key.owner,
        ownerName=call.owner_name,
        caller=present(client=call.caller.client) if call.caller else None,
        toolCallId=call.id,
        messageId=call.message_id,
        tool=call.name,
        member="/".join(call.member_path) or None,
        arguments=call.arguments,
        editedArgs=call.edited,
        status=call.status,
        cancelReason=call.cancel_reason,
        cancelledBy=call.cancelled_by,
        blockedBy=call.blocked_by,
        raised=call.raised,
        approvers=list(call.approvers),
        access=list(call.deciders.access) or None,
        quorum=call.pause.quorum if call.pause else 1,
        decisions=[_decision(decision) for decision in call.decisions],
        grant={"id": policy.grant_id, "by": policy.granted_by} if policy and policy.grant_id else None,
        findings=[_finding(finding) for finding in call.findings] or None,
        createdAt=timestamp(call.created_at),
        expiresAt=optional_timestamp(call.expires_at),
        closedAt=optional_timestamp(call.closed_at),
        restoredAt=optional_timestamp(call.restored_at),
    )
    return listed | _question(call, call.pause) if call.pause else listed


def pause_for(
    key: ThreadKey, call: Call, user: User, repeats: Iterable[Repeat] = (), *, may_settle: bool = False
) -> JsonObject:
    """A pause with what it means for `user`. `repeats` are those that they may see."""
    reviews = call.may_decide(user, key.owner) or (user.id != key.owner and call.may_see(user, key.owner))
    waits = call.waits_for(user, key.owner)
    return pause(key, call) | present(
        mayDecide=call.may_decide(user, key.owner),
        maySettle=may_settle,
        repeats=[repeat(other) for other in repeats],
        waitsForMe=waits,
        mayGrant=waits and call.may_grant(user, key.owner),
        details=call.policy.details if call.policy and reviews else None,
        values=call.decision.values if call.decision and reviews else None,
    )


def thread(thread: Thread) -> JsonObject:
    owner = thread.owner
    return {
        "agent": thread.key.agent,
        "threadId": thread.key.thread_id,
        "running": thread.lease is not None,
        "messages": history.for_client(thread.messages, thread.calls),
        "state": {} if thread.progress.state is None else thread.progress.state,
        "pauses": [
            pause_for(
                thread.key,
                call,
                owner,
                call.pause.repeats,
                may_settle=call.may_be_settled and call.may_decide(owner, owner.id),
            )
            for call in thread.having(Status.OPEN)
            if call.shown and call.pause
        ],
        "lastError": thread.progress.error,
        "lastContextReport": thread.progress.context_report,
    }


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
        return f"{_RESTORED} {call.message or ''}".rstrip()
    return call.message


def _question(call: Call, pause: Pause) -> JsonObject:
    rules = pause.rules
    asked = present(
        kind=pause.kind,
        style=pause.style,
        message=message_of(call),
        responseSchema=pause.response_schema,
        hints=pause.hints or None,
        grantable=call.grantable or None,
        doubt=pause.doubt,
    )
    if not rules.stages:
        return asked
    stages = [
        present(
            approvers=list(stage.approvers),
            quorum=stage.quorum,
            remindAfter=stage.remind_after,
            escalateAfter=stage.escalate_after,
            escalateTo=list(stage.escalate_to) or None,
            escalated=number in pause.escalations or None,
        )
        for number, stage in enumerate(rules.stages)
    ]
    escalates_at = optional_timestamp(call.timers.get(Event.ESCALATE))
    return asked | present(
        stages=stages, stage=pause.stage, escalated=pause.escalated, escalatesAt=escalates_at
    )


def _decision(decision: Decision) -> JsonObject:
    return present(
        by=decision.by,
        name=decision.name,
        verdict=decision.verdict,
        note=decision.note,
        at=timestamp(decision.at),
        stage=decision.stage or None,
        grantId=decision.grant.id if decision.grant else None,
    )


def repeat(other: Repeat) -> JsonObject:
    return {"id": other.id, "status": other.status, "at": timestamp(other.at)}


def _finding(finding: Finding) -> JsonObject:
    return present(
        by=finding.by,
        name=finding.name,
        outcome=finding.outcome,
        detail=finding.detail or None,
        at=timestamp(finding.at),
    )


def optional_timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)
