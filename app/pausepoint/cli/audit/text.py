"""Records as text for a terminal."""

from collections.abc import Iterator

from pausepoint.audit.records import Change, Record, RecordedDecision, RecordedFinding
from pausepoint.cli.text import as_json, to_the_second, visible
from pausepoint.jsonvalue import Json
from pausepoint.pauses.call import Verdict

_LONGEST_VALUE = 400
_VERBS = {
    Verdict.APPROVE: "approved",
    Verdict.OVERRIDE: "edited and approved",
    Verdict.REJECT: "rejected",
    Verdict.ANSWER: "answered",
}
_OUTCOMES = {
    "running": "claimed, with no outcome yet",
    "succeeded": "ran and succeeded",
    "failed": "failed",
    "unknown": "outcome unknown",
}


def describe(record: Record) -> str:
    agent = "/".join([record.agent, *record.member_path])
    first = f"{to_the_second(record.at)}  {agent}  {record.tool}  {record.status}"
    return "\n  ".join(map(visible, [first, *_details(record)]))


def _details(record: Record) -> Iterator[str]:
    yield f"for {record.owner} in thread {_value(record.thread_id)}, entry {record.seq}"
    for name, value in (record.arguments or {}).items():
        yield f"  {name} = {_value(value)}"
    if record.approvers:
        yield f"needs {record.quorum} of: {', '.join(record.approvers)}"
    for decision in record.decisions:
        yield _decision(decision)
    for change in record.changes:
        yield from _change(change)
    values = record.values if isinstance(record.values, dict) else {"answer": record.values}
    if record.values is not None:
        yield from (f"  {name} = {_value(value)}" for name, value in values.items())
    if record.outcome:
        attempts = f", after {record.attempts} attempts" if (record.attempts or 0) > 1 else ""
        yield _OUTCOMES[record.outcome] + attempts
    yield from map(_finding, record.findings)


def _decision(decision: RecordedDecision) -> str:
    by = "" if decision.by is None else f" by {decision.by}"
    if decision.verdict is Verdict.CANCEL:
        what = decision.note if decision.note in ("cancelled", "expired") else f"cancelled ({decision.note})"
        return f"{what}{by} at {to_the_second(decision.at)}"
    note = f": {_value(decision.note)}" if decision.note else ""
    tags = [*decision.tags, *(["intent changed"] if decision.intent_preserved is False else [])]
    return f"{_VERBS[decision.verdict]}{by} at {to_the_second(decision.at)}{note}" + "".join(
        f" [{t}]" for t in tags
    )


def _change(change: Change) -> Iterator[str]:
    name = change.path.removeprefix("/") or "arguments"
    before, after = as_json(change.before), as_json(change.after)
    # A long value is shown from near its first difference, or both lines could look the same.
    same = next((i for i, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), 0)
    start = max(0, same - _LONGEST_VALUE // 4) if max(len(before), len(after)) > _LONGEST_VALUE else 0
    if change.op != "add":
        yield f"- {name} = {_shortened(before, start)}"
    if change.op != "remove":
        yield f"+ {name} = {_shortened(after, start)}"


def _finding(finding: RecordedFinding) -> str:
    source = "its function reported late" if finding.by is None else f"{finding.by} found"
    note = f": {_value(finding.note)}" if finding.note else ""
    return f"{source} at {to_the_second(finding.at)} that it {finding.outcome}{note}"


def _value(value: Json) -> str:
    return _shortened(as_json(value))


def _shortened(text: str, start: int = 0) -> str:
    rest = len(text) - start - _LONGEST_VALUE
    tail = f"… ({rest:,} more characters; see --json)" if rest > 0 else ""
    return f"{'…' if start else ''}{text[start : start + _LONGEST_VALUE]}{tail}"
