"""Records as text for a terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pausepoint.audit.records import Change, Record, RecordedDecision, RecordedFinding
from pausepoint.jsonvalue import Json
from pausepoint.pauses.call import Verdict

_LONGEST_VALUE = 400
_BAR_WIDTH = 30
# Python calls these printable, yet they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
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
    first = f"{_time(record.at)}  {agent}  {record.tool}  {record.status}"
    return "\n  ".join(map(visible, [first, *_details(record)]))


def visible(text: str) -> str:
    """With escapes for what a terminal would obey, hide or fail to encode, such as a change of direction."""
    printable = "".join(c if c.isprintable() and not _BLANK.match(c) else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return printable.encode(encoding, "backslashreplace").decode(encoding)


def plural(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal."""
    done, drawn = 0, -1

    def advance(amount: int) -> None:
        nonlocal done, drawn
        done += amount
        percent = 100 * done // max(total, done, 1)
        if percent != drawn and sys.stderr.isatty():
            drawn = percent
            bar = "#" * (_BAR_WIDTH * percent // 100)
            # Once it is full it is wiped, ready for whatever is printed next.
            line = f"{visible(label)[:40]} [{bar:<{_BAR_WIDTH}}] {percent}%" if percent < 100 else ""
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        advance(total)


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
        return f"{what}{by} at {_time(decision.at)}"
    note = f": {_value(decision.note)}" if decision.note else ""
    tags = [*decision.tags, *(["intent changed"] if decision.intent_preserved is False else [])]
    return f"{_VERBS[decision.verdict]}{by} at {_time(decision.at)}{note}" + "".join(f" [{t}]" for t in tags)


def _change(change: Change) -> Iterator[str]:
    name = change.path.removeprefix("/") or "arguments"
    before, after = _json(change.before), _json(change.after)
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
    return f"{source} at {_time(finding.at)} that it {finding.outcome}{note}"


def _value(value: Json) -> str:
    return _shortened(_json(value))


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shortened(text: str, start: int = 0) -> str:
    rest = len(text) - start - _LONGEST_VALUE
    tail = f"… ({rest:,} more characters; see --json)" if rest > 0 else ""
    return f"{'…' if start else ''}{text[start : start + _LONGEST_VALUE]}{tail}"


def _time(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:19]}Z"
