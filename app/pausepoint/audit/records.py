"""Entries folded into what a person wants to read: one record for each call. Nothing here does I/O."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from pausepoint.audit import artefacts, names
from pausepoint.audit.chain import MALFORMED, BrokenLog
from pausepoint.audit.requests import AGENT_MESSAGE, EXECUTION, FINDING, FORMS
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import Kind, Verdict

# "unasked": the call needed nobody, and has a record only because its outcome was unknown.
RecordStatus: TypeAlias = Literal[
    "open", "approved", "edited", "rejected", "answered", "cancelled", "expired", "unasked"
]


class Shape(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class Change(Shape):
    op: Literal["add", "remove", "replace"]
    path: str
    before: Json = None
    after: Json = None


class Step(Shape):
    seq: int
    at: str
    # None is the server.
    by: str | None
    note: str | None = None


class RecordedDecision(Step):
    verdict: Verdict
    tags: list[str] = []
    intent_preserved: bool | None = None


class RecordedFinding(Step):
    outcome: Literal["succeeded", "failed"]


class Record(Shape):
    seq: int
    at: str
    agent: str
    thread_id: str
    owner: str
    call_id: str
    pause_id: str | None
    tool: str
    member_path: list[str] = []
    message: str | None = None
    kind: Kind | None
    status: RecordStatus
    arguments: JsonObject | None = None
    edited: JsonObject | None = None
    changes: list[Change] = []
    values: Json = None
    approvers: list[str] = []
    quorum: int = 1
    decisions: list[RecordedDecision] = []
    outcome: Literal["running", "succeeded", "failed", "unknown"] | None = None
    attempts: int | None = None
    findings: list[RecordedFinding] = []
    entries: list[int] = []


class Filter(BaseModel):
    model_config = ConfigDict(defer_build=True)

    tool: str | None = None
    # The thread's owner, or anyone who decided.
    user: str | None = None
    status: RecordStatus | None = None

    def admits(self, record: Record) -> bool:
        people = {record.owner, *(step.by for step in (*record.decisions, *record.findings))}
        return (
            self.tool in (None, record.tool)
            and self.status in (None, record.status)
            and (self.user is None or self.user in people)
        )


def call_id(entry: Json) -> str | None:
    """The call that an entry is about. Entries about the workspace and its members have none."""
    try:
        found = entry["envelope"]["params"].get("call_id")
    except MALFORMED:
        return None
    return found if isinstance(found, str) else None


def opens_record(entry: Json) -> bool:
    # Later tasks name an earlier one in place of the call's context.
    try:
        return call_id(entry) is not None and "tool" in entry["envelope"]["params"].get("input", ())
    except MALFORMED:
        return False


def fold(entries: Iterable[JsonObject]) -> Record:
    """One call's record, from its entries in order."""
    folding: _Folding | None = None
    for entry in entries:
        try:
            folding = folding or _Folding(entry)
            folding.add(entry)
        except MALFORMED:
            raise BrokenLog(f"entry {entry.get('seq')} cannot be read as part of a record") from None
    if folding is None:
        raise BrokenLog("the index of calls has lost a call's entries")
    return folding.record


class _Folding:
    def __init__(self, first: JsonObject) -> None:
        params = first["envelope"]["params"]
        kind = {EXECUTION: None, AGENT_MESSAGE: Kind.TURN}.get(params["kind"], params["kind"])
        self.record = Record(
            seq=first["seq"],
            at=params["ts"],
            call_id=params["call_id"],
            kind=kind,
            status="open" if kind else "unasked",
            **artefacts.unpack(params["input"]),
        )
        self._task_kinds: dict[str, str] = {}
        self._artefact: Json = None

    def add(self, entry: JsonObject) -> None:
        record, params = self.record, entry["envelope"]["params"]
        step: JsonObject = {"seq": entry["seq"], "at": params["ts"], "by": names.user_id(params["from"])}
        record.entries.append(entry["seq"])
        match entry["envelope"]["method"]:
            case "task.create":
                self._task_kinds[params["new_task_id"]] = params["kind"]
                if params["kind"] == EXECUTION:
                    record.outcome = "running"
            case "review.request":
                self._artefact = params["artefact"]
                record.arguments = self._arguments(self._artefact)
            case "decide.approve":
                self._decide(step, Verdict.APPROVE, params.get("comment"), params)
                record.status = "approved" if len(record.decisions) >= record.quorum else "open"
            case "decide.override":
                self._decide(step, Verdict.OVERRIDE, params["rationale"], params)
                self._edit(params["diff"])
            case "decide.reject":
                self._decide(step, Verdict.REJECT, params.get("comment"), params)
                record.status = "rejected"
            case "control.cancel":
                self._decide(step, Verdict.CANCEL, params["reason"], params)
                record.status = "expired" if params["reason"] == "expired" else "cancelled"
            case "task.complete":
                self._complete(step, self._task_kinds[params["task_id"]], params["output"])

    def _decide(self, step: JsonObject, verdict: Verdict, note: str | None, params: JsonObject) -> None:
        details = {name: params[name] for name in ("tags", "intent_preserved") if name in params}
        self.record.decisions.append(RecordedDecision(**step, verdict=verdict, note=note or None, **details))

    def _edit(self, diff: list[JsonObject]) -> None:
        from chap_coordinator import PatchError, apply_json_patch

        record = self.record
        try:
            record.edited = self._arguments(apply_json_patch(self._artefact, diff))
        except PatchError as error:
            raise ValueError(str(error)) from None
        record.status = "edited"
        # Made anew, so that it speaks of the arguments and their real numbers, not of the artefact.
        for operation in artefacts.diff(record.arguments, record.edited):
            parent, key = artefacts.locate(record.arguments, operation["path"])
            before = None if operation["op"] == "add" else parent[key]
            record.changes.append(Change(**operation, before=before, after=operation.get("value")))

    def _complete(self, step: JsonObject, task_kind: str, output: Json) -> None:
        record = self.record
        if task_kind == EXECUTION:
            record.outcome, record.attempts = output["outcome"], output["attempts"]
        elif task_kind == FINDING:
            record.findings.append(RecordedFinding(**step, **output))
        elif task_kind in FORMS:
            record.decisions.append(RecordedDecision(**step, verdict=Verdict.ANSWER))
            record.values = artefacts.unpack(output)["values"]
            record.status = "answered"

    def _arguments(self, artefact: Json) -> JsonObject:
        if self.record.kind is Kind.TURN:
            return artefacts.unpack_message(artefact)
        return dict(artefacts.unpack(artefact)["arguments"])
