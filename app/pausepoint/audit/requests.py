"""What each step in a call's lifecycle asks of CHAP. Nothing here does I/O.

Task ids are derived, so that a later step finds its task with nothing stored: a pause's task shares the
suffix of the pause's id, and an execution that of the call's.
"""

from typing import NamedTuple

from pausepoint import jsonvalue
from pausepoint.audit import artefacts, canonical, names
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import Call, CancelReason, Decision, Kind, Verdict
from pausepoint.pauses.lifecycle import Event
from pausepoint.pauses.thread import ThreadKey, Transition
from pausepoint.pauses.views import timestamp

# The kinds of task, besides the kinds of pause.
EXECUTION = "execution"
FINDING = "finding"
# chap-ag2's name for a turn.
AGENT_MESSAGE = "agent_message"

FORMS = frozenset({Kind.USER_INPUT, Kind.USER_FEEDBACK})

_OUTCOMES = {Event.SUCCEED: "succeeded", Event.FAIL: "failed", Event.LOSE: "unknown"}
_LETS_RUN = frozenset({Verdict.APPROVE, Verdict.OVERRIDE, Verdict.ANSWER})
_MAX_TEXT = 10_000


class Request(NamedTuple):
    method: str
    sender: str
    params: JsonObject
    # Who must have joined, besides the sender.
    addressee: str | None = None


def requests_for(key: ThreadKey, transition: Transition) -> list[Request]:
    event, call, by = transition
    if call.kind is Kind.EXTERNAL:
        return []
    match event:
        case Event.OPEN:
            return [] if call.kind is Kind.TURN else _opening(key, call)
        case Event.ENDORSE | Event.ANSWER | Event.DECLINE:
            return _answer(key, call)
        case Event.APPROVE:
            return _answer(key, call) + ([_claim(key, call)] if is_approved(call) else [])
        case Event.CANCEL | Event.EXPIRE:
            reason = "expired" if event is Event.EXPIRE else call.cancel_reason or CancelReason.CANCELLED
            unrecorded = call.kind is None or (call.kind is Kind.TURN and not _endorsed(call))
            return [] if unrecorded else [_cancellation(call, by, str(reason))]
        case Event.SUCCEED | Event.FAIL | Event.LOSE if is_approved(call):
            return [_outcome(call, _OUTCOMES[event])]
        case Event.LOSE:
            return [_claim(key, call), _outcome(call, _OUTCOMES[event])]
        case Event.REPORT_LATE | Event.SETTLE_SUCCEEDED | Event.SETTLE_FAILED:
            return _finding(call, None if event is Event.REPORT_LATE else by)
        case Event.START | Event.RETRY | Event.SUCCEED | Event.FAIL:
            return []


def is_approved(call: Call) -> bool:
    """Whether a call that was claimed runs on a person's say. A rejected turn is only passed on."""
    return call.decision is not None and call.decision.verdict in _LETS_RUN


def digest_of_what_runs(tool: str, arguments: JsonObject, form_values: Json = None) -> str:
    """For a confirmation, this is also the digest of its artefact after any override."""
    values = {} if form_values is None else {"values": form_values}
    return canonical.digest(artefacts.pack({"tool": tool, "arguments": arguments, **values}))


def _opening(key: ThreadKey, call: Call) -> list[Request]:
    # Someone who is known only by role has no name to address yet.
    reviewer = names.SERVICE if call.rules.approvers else names.human(key.owner)
    if call.kind in FORMS:
        fields = artefacts.pack({"arguments": call.arguments})
        return [_pause_task(key, call, str(call.kind), reviewer, fields)]
    return [
        _pause_task(key, call, str(call.kind), names.agent(key.agent), {}),
        _review(key, call, _artefact(call, call.arguments), reviewer),
    ]


def _answer(key: ThreadKey, call: Call) -> list[Request]:
    decision = call.decision
    if call.kind is None or decision is None:
        raise ValueError(f"{call.id} was answered, but is no pause or has no decision")
    if decision.verdict is Verdict.DIALOGUE:
        return [_cancellation(call, decision.by, str(CancelReason.SUPERSEDED))] if _endorsed(call) else []
    person = names.human(decision.by)
    if call.kind in FORMS:
        if not is_approved(call):
            return [_cancellation(call, decision.by, "declined")]
        output = artefacts.pack({"values": decision.values})
        return [Request("task.complete", person, {**_about_pause(call), "output": output})]
    shown = _artefact(call, call.arguments)
    verdict = _verdict(call, decision, shown)
    if call.kind is Kind.TURN and len(call.decisions) == 1:
        agent = names.agent(key.agent)
        return [
            _pause_task(key, call, AGENT_MESSAGE, agent, {}),
            Request("task.complete", agent, {**_about_pause(call), "output": shown}),
            _review(key, call, shown, person),
            verdict,
        ]
    # The same request again adds a reviewer and keeps the approvals so far.
    return [_review(key, call, shown, person), verdict] if call.rules.approvers else [verdict]


def _endorsed(call: Call) -> bool:
    """A turn's review opens with its first approval, and must then be closed however the turn ends."""
    return any(decision.verdict is Verdict.APPROVE for decision in call.decisions)


def _artefact(call: Call, arguments: JsonObject) -> Json:
    if call.kind is Kind.TURN:
        return artefacts.pack_message(arguments.get("message"))
    return artefacts.pack({"tool": call.name, "arguments": arguments})


def _review(key: ThreadKey, call: Call, artefact: Json, reviewer: str) -> Request:
    params = {**_about_pause(call), "artefact": artefact, "to": reviewer}
    if call.rules.quorum > 1:
        params["rule"] = f"quorum:{call.rules.quorum}"
    if call.expires_at is not None:
        params["deadline"] = timestamp(call.expires_at)
    return Request("review.request", names.agent(key.agent), params, reviewer)


def _verdict(call: Call, decision: Decision, shown: Json) -> Request:
    params = {**_about_pause(call), "tool": call.name, "approved_artefact_digest": canonical.digest(shown)}
    if decision.tags:
        params["tags"] = [jsonvalue.well_formed(tag) for tag in decision.tags]
    note = jsonvalue.well_formed(decision.note or "")
    person = names.human(decision.by)
    if decision.verdict is Verdict.OVERRIDE and (
        diff := artefacts.diff(shown, _artefact(call, call.final_arguments))
    ):
        params |= {"diff": diff, "rationale": note, "intent_preserved": decision.intent_preserved}
        return Request("decide.override", person, params)
    rejects = decision.verdict is Verdict.REJECT
    if rejects and not note and isinstance(decision.values, str):
        note = _text(decision.values.strip())
    if note:
        params["comment"] = note
    return Request("decide.reject" if rejects else "decide.approve", person, params)


def _cancellation(call: Call, by: str | None, reason: str) -> Request:
    return Request("control.cancel", _actor(by), {**_about_pause(call), "reason": reason})


def _claim(key: ThreadKey, call: Call) -> Request:
    values = call.decision.values if call.decision and call.kind in FORMS else None
    fields = {"review": _about_pause(call)["task_id"]} if is_approved(call) else _context(key, call)
    fields["digest"] = digest_of_what_runs(call.name, call.final_arguments, values)
    return _task(names.task(call.id), call, EXECUTION, names.SERVICE, names.SERVICE, fields)


def _outcome(call: Call, outcome: str) -> Request:
    output: JsonObject = {"outcome": outcome, "attempts": call.attempts}
    if call.result is not None and outcome != "unknown":
        output["result_digest"] = _result_digest(call.result)
    params = {"task_id": names.task(call.id), "call_id": call.id, "output": output}
    return Request("task.complete", names.SERVICE, params)


def _finding(call: Call, by: str | None) -> list[Request]:
    finding = call.findings[-1]
    output: JsonObject = {"outcome": finding.outcome}
    if by is None:
        output["result_digest"] = _result_digest(finding.detail)
    elif finding.detail:
        output["note"] = _text(finding.detail)
    task_id, actor = new_id("tsk"), _actor(by)
    return [
        _task(task_id, call, FINDING, names.SERVICE, actor, {"execution": names.task(call.id)}),
        Request("task.complete", actor, {"task_id": task_id, "call_id": call.id, "output": output}),
    ]


def _pause_task(key: ThreadKey, call: Call, kind: str, assignee: str, fields: JsonObject) -> Request:
    task_id = _about_pause(call)["task_id"]
    return _task(task_id, call, kind, names.agent(key.agent), assignee, _context(key, call) | fields)


def _task(task_id: str, call: Call, kind: str, sender: str, assignee: str, fields: JsonObject) -> Request:
    # CHAP puts a new task's id only in the response, which is not logged. It is not named "task_id"
    # here, since chap-analytics would take that for a task which exists already.
    params = {"new_task_id": task_id, "call_id": call.id, "kind": kind, "assignee": assignee, "input": fields}
    return Request("task.create", sender, params, assignee)


def _context(key: ThreadKey, call: Call) -> JsonObject:
    context: JsonObject = {
        "agent": _text(key.agent),
        "thread_id": _text(key.thread_id),
        "owner": _text(key.owner),
        "tool": _text(call.name),
        "pause_id": call.pause_id,
    }
    if call.message:
        context["message"] = _text(call.message)
    if call.member_path:
        context["member_path"] = list(call.member_path)
    if call.rules.approvers:
        context |= {"approvers": list(call.rules.approvers), "quorum": call.rules.quorum}
    return context


def _about_pause(call: Call) -> JsonObject:
    if call.pause_id is None:
        raise ValueError(f"{call.id} is no pause")
    return {"task_id": names.task(call.pause_id), "call_id": call.id}


def _actor(by: str | None) -> str:
    return names.SERVICE if by is None else names.human(by)


def _result_digest(result: Json) -> str:
    if isinstance(result, str):
        return canonical.sha256(jsonvalue.well_formed(result).encode())
    return canonical.digest(artefacts.pack({"result": result}))


def _text(text: str) -> str:
    """For text whose size nobody has checked: it must not be what stops a record."""
    return jsonvalue.well_formed(text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…")
