"""A pause as clients see it: as an AG-UI interrupt, and on the HTTP routes."""

from datetime import UTC, datetime

from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses import conversation
from pausepoint.pauses.call import Call, Decision, Finding, Kind
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Thread, ThreadKey


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def interrupt(call: Call) -> JsonObject:
    # The expiry stays out of the interrupt's own `expiresAt`: past it, some clients cannot even cancel.
    details = present(
        kind=call.kind,
        tool=call.name,
        arguments=call.arguments,
        expiresAt=_optional_timestamp(call.expires_at),
        approvers=list(call.rules.approvers) or None,
        member="/".join(call.member_path) or None,
    )
    return present(
        id=call.pause_id,
        reason="tool_call" if call.kind is Kind.CONFIRMATION else "input_required",
        toolCallId=call.id,
        message=call.message,
        responseSchema=call.response_schema,
        metadata={"pausepoint": details},
        subagentRunId=call.delegations[-1] if call.delegations else None,
    )


def pause(key: ThreadKey, call: Call) -> JsonObject:
    return present(
        id=call.pause_id,
        agent=key.agent,
        threadId=key.thread_id,
        owner=key.owner,
        toolCallId=call.id,
        kind=call.kind,
        tool=call.name,
        member="/".join(call.member_path) or None,
        arguments=call.arguments,
        editedArgs=call.edited,
        status=call.status,
        cancelReason=call.cancel_reason,
        style=call.style if call.kind else None,
        message=call.message,
        responseSchema=call.response_schema,
        approvers=list(call.rules.approvers),
        quorum=call.rules.quorum,
        decisions=[_decision(decision) for decision in call.decisions],
        findings=[_finding(finding) for finding in call.findings] or None,
        createdAt=timestamp(call.created_at),
        expiresAt=_optional_timestamp(call.expires_at),
        closedAt=_optional_timestamp(call.closed_at),
    )


def thread(thread: Thread) -> JsonObject:
    return {
        "agent": thread.key.agent,
        "threadId": thread.key.thread_id,
        "running": thread.lease is not None,
        "messages": conversation.for_client(thread.messages, thread.calls),
        "state": {} if thread.progress.state is None else thread.progress.state,
        "pauses": [pause(thread.key, call) for call in thread.having(Status.OPEN) if call.shown],
        "lastError": thread.progress.error,
        "lastContextReport": thread.progress.context_report,
    }


def present(**fields: object) -> JsonObject:
    """Absent fields are omitted, never null."""
    return {name: value for name, value in fields.items() if value is not None}


def _decision(decision: Decision) -> JsonObject:
    return present(by=decision.by, verdict=decision.verdict, note=decision.note, at=timestamp(decision.at))


def _finding(finding: Finding) -> JsonObject:
    return present(
        by=finding.by, outcome=finding.outcome, detail=finding.detail or None, at=timestamp(finding.at)
    )


def _optional_timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)
