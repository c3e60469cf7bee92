"""What was decided about each tool's calls, and how long people took."""

from collections import Counter, defaultdict
from itertools import accumulate

from pausepoint import jsonvalue
from pausepoint.audit import folding
from pausepoint.audit.chain import MALFORMED, BrokenLog
from pausepoint.audit.log import Log
from pausepoint.audit.period import seconds_between
from pausepoint.audit.records import Shape
from pausepoint.audit.requests import AGENT_MESSAGE, POLICY_KINDS
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses.call import Kind

_DECISIONS = {"decide.approve": "approved", "decide.override": "edited", "decide.reject": "rejected"}
_MARKS = ('"pause_id":', '"method":"decide.', '"method":"control.cancel"')


class ToolCounts(Shape):
    """People's decisions. Each of a quorum's approvals counts."""

    tool: str
    approved: int
    edited: int
    rejected: int


class Waits(Shape):
    """Seconds from a pause's opening to each person's decision, to two digits."""

    count: int
    median: float
    p90: float
    longest: float


class Figures(Shape):
    approved: int = 0
    edited: int = 0
    rejected: int = 0
    allowed: int = 0
    denied: int = 0
    granted: int = 0
    waits: Waits | None = None


class ToolFigures(Figures):
    tool: str


class Report(Shape):
    tools: list[ToolFigures]
    total: Figures


class Tally:
    """Counts as it reads, and remembers how far it got, so only the first count reads a whole log."""

    def __init__(self) -> None:
        self._last_seq = -1
        self._counts = defaultdict[str, Counter[str]](Counter)
        # Rounded, so that there are few different waits however long the log is.
        self._waits = defaultdict[str, Counter[float]](Counter)
        # By call: when it opened, and how many approvals it still needs.
        self._open: dict[str, tuple[str, int]] = {}

    def count(self, log: Log, span: range | None = None) -> list[ToolCounts]:
        counts = (ToolCounts(**tool.model_dump()) for tool in self.report(log, span).tools)
        return [each for each in counts if each.approved + each.edited + each.rejected]

    def report(self, log: Log, span: range | None = None) -> Report:
        """The busiest tool first."""
        span = range(log.size) if span is None else span
        for page in log.pages(after=max(self._last_seq, span.start - 1), before=span.stop, containing=_MARKS):
            for seq, text in page:
                try:
                    self._add(jsonvalue.loads(text))
                except MALFORMED:
                    raise BrokenLog(f"entry {seq} is not a CHAP entry") from None
                self._last_seq = seq
        tools = sorted(self._counts.items(), key=lambda item: (-item[1].total(), item[0]))
        return Report(
            tools=[
                ToolFigures(tool=tool, waits=_summary(self._waits[tool]), **counts) for tool, counts in tools
            ],
            total=Figures(
                waits=_summary(sum(self._waits.values(), Counter())), **sum(self._counts.values(), Counter())
            ),
        )

    def _add(self, entry: JsonObject) -> None:
        method, params = entry["envelope"]["method"], entry["envelope"]["params"]
        if method in _DECISIONS:
            tool = str(params["tool"])
            opened_at, needed = self._open.pop(params["call_id"], (None, 0))
            if opened_at:
                self._waits[tool][float(f"{seconds_between(opened_at, params['ts']):.2g}")] += 1
                if needed > 1 and method == "decide.approve":
                    self._open[params["call_id"]] = (opened_at, needed - 1)
            self._counts[tool][_DECISIONS[method]] += 1
        elif method == "control.cancel":
            self._open.pop(params.get("call_id"), None)
        elif "call_id" in params and folding.opens_record(entry):
            context = params["input"]
            if params["kind"] in POLICY_KINDS:
                self._counts[str(context["tool"])][params["kind"]] += 1
            elif params["kind"] in (Kind.CONFIRMATION, AGENT_MESSAGE) and (
                at := folding.waited_since(params)
            ):
                needed = sum(stage.get("quorum", 1) for stage in context.get("stages", [context]))
                self._open[params["call_id"]] = (at, needed)


def _summary(waits: Counter[float]) -> Waits | None:
    if not waits:
        return None
    seconds = sorted(waits)
    within = list(zip(seconds, accumulate(waits[each] for each in seconds), strict=True))
    median, p90 = (next(s for s, count in within if count >= share * waits.total()) for share in (0.5, 0.9))
    return Waits(count=waits.total(), median=median, p90=p90, longest=seconds[-1])
