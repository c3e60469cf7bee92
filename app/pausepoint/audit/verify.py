"""Verifying an agent's log in the database: its chain, and that it agrees with the stored pauses."""

from collections.abc import Callable, Iterator

from pausepoint import jsonvalue
from pausepoint.audit import names, records
from pausepoint.audit.chain import AgentChain, BrokenLog
from pausepoint.audit.log import PAGE, Log, entries_by_call, index, parse
from pausepoint.audit.records import Record, Shape
from pausepoint.audit.requests import FORMS, is_approved
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import Call, Kind, Verdict
from pausepoint.pauses.lifecycle import Status
from pausepoint.store import chap, formats

_UNRECORDED = frozenset({Verdict.DIALOGUE, Verdict.CANCEL})
_ENDED_WITHOUT_ANSWER = {Status.OPEN: "open", Status.CANCELLED: "cancelled", Status.EXPIRED: "expired"}


class Verification(Shape):
    ok: bool
    count: int
    head: str
    signed: int
    # Closed pauses that were matched to their entries.
    pauses: int
    problem: str | None


def verify(
    log: Log, agent: str, chain: AgentChain, advance: Callable[[int], None] = lambda entries: None
) -> Verification:
    pauses, problem = 0, None
    chain.workspace = log.workspace
    try:
        chain.follow(_indexed_entries(log, advance))
        chain.finish(log.head)
        pauses = _match_pauses(log, agent)
    except BrokenLog as error:
        problem = str(error)
    return Verification(
        ok=problem is None,
        count=log.head.entries,
        head=log.head.hash,
        signed=chain.signed,
        pauses=pauses,
        problem=problem,
    )


def _indexed_entries(log: Log, advance: Callable[[int], None]) -> Iterator[JsonObject]:
    """Records are read through the index, so an entry that it left out would be hidden from every reader."""
    for page in log.pages():
        call_ids = {}
        for seq, text in page:
            entry = parse(seq, text)
            yield entry
            if entry.get("seq") != seq:
                raise BrokenLog(f"entry {entry.get('seq')} is stored as entry {seq}")
            if call_id := records.call_id(entry):
                call_ids[seq] = call_id
        with log.database.reading() as connection:
            listed = index(connection, log.workspace, list(set(call_ids.values())))
        for seq, call_id in call_ids.items():
            if seq not in listed.get(call_id, ()):
                raise BrokenLog(f"entry {seq} is missing from the index of calls")
        advance(len(page))


def _match_pauses(log: Log, agent: str) -> int:
    closed, after = 0, ""
    while True:
        # One snapshot, so that a pause decided meanwhile is seen with its entries or without both.
        with log.database.reading() as connection:
            page = chap.pauses(connection, agent, after=after, limit=PAGE)
            by_call = entries_by_call(connection, log.workspace, [row.call_id for row in page])
        if not page:
            return closed
        for row in page:
            try:
                call = formats.read_call(row.data)
            except ValueError:
                raise BrokenLog(f"pause {row.pause_id} cannot be read") from None
            closed += _match(call, row.owner, by_call[row.call_id]) and call.status is not Status.OPEN
        after = page[-1].pause_id


def _match(call: Call, owner: str, entries: list[JsonObject]) -> bool:
    """Whether the pause should have a record. Raises unless it then has one that says the same."""
    decided = any(decision.verdict not in _UNRECORDED for decision in call.decisions)
    if call.kind in (None, Kind.EXTERNAL) or (call.kind is Kind.TURN and not decided):
        return False
    if not entries:
        raise BrokenLog(f"pause {call.pause_id} is {call.status}, but the log has no entry for it")
    record = records.fold(entries)
    for what, stored, recorded in _facts(call, owner, record):
        if not jsonvalue.same(stored, recorded):
            raise BrokenLog(f"pause {call.pause_id} and its record (entry {record.seq}) differ in {what}")
    return True


def _facts(call: Call, owner: str, record: Record) -> Iterator[tuple[str, Json, Json]]:
    def shown(arguments: JsonObject) -> JsonObject:
        return {"message": arguments.get("message")} if call.kind is Kind.TURN else arguments

    yield "the tool", [call.name, call.pause_id], [record.tool, record.pause_id]
    yield "the owner", owner, record.owner
    yield "the approvers", [*call.rules.approvers, call.rules.quorum], [*record.approvers, record.quorum]
    yield "the arguments", shown(call.arguments), record.arguments
    ended = record.status if record.status in _ENDED_WITHOUT_ANSWER.values() else None
    # Dialogue is on record only where it cut a quorum short.
    talked_over = call.decision is not None and call.decision.verdict is Verdict.DIALOGUE
    stored = "cancelled" if talked_over else _ENDED_WITHOUT_ANSWER.get(call.status)
    yield "whether it was answered", stored, ended
    if call.kind in FORMS and not is_approved(call):
        return
    decisions = [decision for decision in call.decisions if decision.verdict not in _UNRECORDED]
    yield (
        "who decided what",
        # There and back, since the log shortens a very long name.
        [[names.user_id(names.human(d.by)), d.verdict is Verdict.REJECT] for d in decisions],
        [[d.by, d.verdict is Verdict.REJECT] for d in record.decisions if d.verdict not in _UNRECORDED],
    )
    if call.decision and is_approved(call):
        edited = record.arguments if record.edited is None else record.edited
        yield "the edit", shown(call.final_arguments), edited
        yield "the values", call.decision.values if call.kind in FORMS else None, record.values
    if record.outcome or (call.kind is not Kind.TURN and _outcome(call)):
        settled = [finding.outcome for finding in record.findings if finding.by is not None]
        yield "the outcome", _outcome(call), settled[-1] if settled else record.outcome


def _outcome(call: Call) -> str | None:
    if call.status in (Status.CLAIMED, Status.RUNNING):
        return "running"
    return call.status if call.status in (Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN) else None
