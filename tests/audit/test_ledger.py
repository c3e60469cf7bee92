import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from chap_coordinator import Coordinator, CoordinatorOptions, apply_json_patch, content_hash
from chap_coordinator.storage.sqlite import SqliteStore

from pausepoint.audit import names
from pausepoint.audit.ledger import Ledger
from pausepoint.audit.records import Filter
from pausepoint.audit.workspace import RecordRefused
from pausepoint.core.actions import HaltPlaced
from pausepoint.core.call import Call, CancelReason, Decision, Finding, Kind, Pause, Verdict
from pausepoint.core.lifecycle import Event, Status
from pausepoint.core.rules import Rules
from pausepoint.core.scope import ScopeKey, Transition
from pausepoint.ids import new_id
from pausepoint.store import chap
from pausepoint.store.prepared import Prepared
from tests.audit.scribe import FINANCE, Scribe
from tests.support.replay import replay, replayed

AGENT, ADA, SERVICE = "agent:support", "human:ada", "service:pausepoint"
OPENED = [("task.create", AGENT), ("review.request", AGENT)]
RAN = [("task.create", SERVICE), ("task.complete", SERVICE)]


def params(scribe, call_id, method):
    return [envelope["params"] for envelope in scribe.envelopes(call_id) if envelope["method"] == method]


def test_an_approval_binds_what_was_shown_to_what_ran(scribe):
    call = scribe.open(member_path=("billing",), message="Refund this?")
    scribe.decide(call, note="fine", tags=("routine",))
    scribe.run(call, result="card 4242 refunded")

    assert scribe.steps(call) == [*OPENED, ("decide.approve", ADA), *RAN]
    review, request, approval, execution, outcome = (e["params"] for e in scribe.envelopes(call))
    assert request["artefact"] == {
        "tool": "refund",
        "arguments": {"order": "A-1", "amount": "19.99"},
        "numbers": ["/arguments/amount"],
    }
    digest = content_hash(request["artefact"])
    assert approval["approved_artefact_digest"] == digest
    assert execution["input"] == {"review": review["new_task_id"], "digest": digest}
    assert outcome["task_id"] == execution["new_task_id"]
    assert "card 4242" not in str(scribe.entries)
    record = scribe.latest
    assert (record.status, record.outcome, record.arguments["amount"]) == ("approved", "succeeded", 19.99)
    assert (record.member_path, record.message) == (["billing"], "Refund this?")
    assert [(d.by, d.note, d.tags) for d in record.decisions] == [("ada", "fine", ["routine"])]


def test_an_edit_is_a_diff_whose_result_is_what_ran(scribe):
    call = scribe.open()
    scribe.decide(call, Verdict.OVERRIDE, edited={"order": "A-1", "amount": 9.5}, intent_preserved=False)

    _, request, override, execution = (e["params"] for e in scribe.envelopes(call))
    assert override["diff"] == [{"op": "replace", "path": "/arguments/amount", "value": "9.5"}]
    assert (override["rationale"], override["intent_preserved"]) == ("", False)
    edited = apply_json_patch(request["artefact"], override["diff"])
    assert execution["input"]["digest"] == content_hash(edited)
    assert [(c.path, c.before, c.after) for c in scribe.latest.changes] == [("/amount", 19.99, 9.5)]


def test_an_edit_that_changes_nothing_is_an_approval(scribe):
    call = scribe.open({"a": 1, "b": 2})
    scribe.decide(call, Verdict.OVERRIDE, edited={"b": 2, "a": 1})
    assert ("decide.approve", ADA) in scribe.steps(call)


def test_a_rejection_keeps_its_note_and_claims_nothing(scribe):
    call = scribe.open()
    scribe.decide(call, Verdict.REJECT, event=Event.DECLINE, note="too much")
    assert scribe.steps(call) == [*OPENED, ("decide.reject", ADA)]
    assert params(scribe, call, "decide.reject")[0]["comment"] == "too much"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("kind", [Kind.CONFIRMATION, Kind.USER_INPUT, Kind.USER_FEEDBACK])
@pytest.mark.parametrize(
    ("event", "changes", "sender", "reason"),
    [
        (Event.EXPIRE, {}, SERVICE, "expired"),
        (Event.CANCEL, {"by": "ada", "cancel_reason": CancelReason.CANCELLED}, ADA, "cancelled"),
        (Event.CANCEL, {"cancel_reason": CancelReason.TOOL_CHANGED}, SERVICE, "tool_changed"),
    ],
)
def test_no_cancellation_is_a_rejection(scribe, kind, event, changes, sender, reason):
    call = scribe.open(kind=kind, rules=FINANCE)
    scribe.apply(call, event, **changes)
    assert scribe.steps(call)[-1] == ("control.cancel", sender)
    assert params(scribe, call, "control.cancel")[0]["reason"] == reason
    assert scribe.verify().pauses == 1


def test_a_quorum_is_addressed_to_each_person_as_they_decide(scribe):
    call = scribe.open(rules=Rules(approvers=("finance",), quorum=2, expires_in=60))
    scribe.decide(call, by="grace", event=Event.ENDORSE)
    assert (scribe.latest.status, scribe.latest.outcome) == ("open", None)
    scribe.decide(call, by="alan")

    requests = params(scribe, call, "review.request")
    assert [request["to"] for request in requests] == [SERVICE, "human:grace", "human:alan"]
    task = replayed(scribe.entries).get_workspace("wsp_support").tasks[requests[0]["task_id"]]
    assert (task.state, task.review.rule) == ("completed", "quorum:2")
    assert task.review.deadline > task.created_at
    assert (scribe.latest.status, scribe.latest.outcome) == ("approved", "running")


def test_a_form_is_completed_by_the_person_and_its_values_are_part_of_what_runs(scribe):
    call = scribe.open({"account": "a"}, kind=Kind.USER_INPUT, name="unlock")
    scribe.decide(call, Verdict.ANSWER, values={"code": "1234"})
    scribe.run(call, Event.FAIL)

    assert scribe.steps(call) == [("task.create", AGENT), ("task.complete", ADA), *RAN]
    ran = {"tool": "unlock", "arguments": {"account": "a"}, "values": {"code": "1234"}}
    assert params(scribe, call, "task.create")[1]["input"]["digest"] == content_hash(ran)
    assert (scribe.latest.values, scribe.latest.outcome) == ({"code": "1234"}, "failed")


def test_a_choice_runs_nothing(scribe):
    call = scribe.open({"questions": []}, kind=Kind.USER_FEEDBACK, name="ask_user")
    scribe.decide(call, Verdict.ANSWER, event=Event.ANSWER, values={"Colour?": ["red"]})
    assert scribe.steps(call) == [("task.create", AGENT), ("task.complete", ADA)]
    assert scribe.latest.values == {"Colour?": ["red"]}


@pytest.mark.parametrize(
    ("verdict", "fields", "rest"),
    [
        (Verdict.APPROVE, {"values": ""}, [("decide.approve", ADA), *RAN]),
        (Verdict.OVERRIDE, {"values": "Hi", "edited": {"message": "Hi"}}, [("decide.override", ADA), *RAN]),
        (Verdict.REJECT, {"values": "Too curt"}, [("decide.reject", ADA)]),
    ],
)
def test_a_turn_is_reviewed_at_the_moment_of_its_decision(scribe, verdict, fields, rest):
    call = scribe.open({"message": "Yo"}, kind=Kind.TURN)
    assert scribe.entries == []
    scribe.decide(call, verdict, **fields)
    scribe.run(call)

    assert scribe.steps(call) == [
        ("task.create", AGENT),
        ("task.complete", AGENT),
        ("review.request", AGENT),
        *rest,
    ]
    assert params(scribe, call, "review.request")[0]["artefact"] == "Yo"
    assert scribe.latest.edited == fields.get("edited")
    assert scribe.latest.decisions[0].note == ("Too curt" if verdict is Verdict.REJECT else None)
    assert scribe.verify().pauses == 1


def test_what_no_person_decided_leaves_no_record(scribe):
    dialogue = scribe.open({"message": "Yo"}, kind=Kind.TURN)
    scribe.decide(dialogue, Verdict.DIALOGUE, values="exit")
    scribe.run(dialogue)
    scribe.apply(scribe.open({"message": "Yo"}, kind=Kind.TURN), Event.EXPIRE)
    scribe.decide(scribe.open(kind=Kind.EXTERNAL), Verdict.ANSWER, event=Event.ANSWER)
    scribe.apply(scribe.open(kind=Kind.EXTERNAL), Event.CANCEL)
    scribe.run(scribe.open(kind=None))
    assert scribe.entries == []
    assert scribe.verify().ok


def test_recording_nothing_needs_no_database():
    call = Call(id="call_1", message_id="m", name="look", arguments={}, status=Status.SUCCEEDED)
    assert (
        Ledger().record_all(None, [(ScopeKey("a", "u", "t"), [Transition(Event.SUCCEED, call)], 0)]) is None
    )


def test_a_retried_call_has_one_execution_that_counts_its_attempts(scribe):
    call = scribe.open()
    scribe.decide(call)
    scribe.run(call, Event.RETRY)
    scribe.apply(call, Event.START, attempts=2)
    scribe.apply(call, Event.SUCCEED)
    assert scribe.steps(call)[3:] == RAN
    assert scribe.latest.attempts == 2


@pytest.mark.parametrize("kind", [Kind.CONFIRMATION, None])
def test_an_unknown_outcome_stays_and_findings_follow_it(scribe, kind):
    call = scribe.open(kind=kind)
    if kind:
        scribe.decide(call)
    scribe.run(call, Event.LOSE, **({} if kind else {"pause_id": "pause_01"}))
    settled = Finding(outcome="failed", at=0, by="grace", detail="not in the bank")
    scribe.apply(call, Event.SETTLE_FAILED, by="grace", findings=(settled,))
    late = Finding(outcome="succeeded", at=0, detail="card 4242 refunded")
    scribe.apply(call, Event.REPORT_LATE, findings=(settled, late))

    record = scribe.latest
    assert (record.status, record.outcome) == ("approved" if kind else "unasked", "unknown")
    assert [(f.by, f.outcome, f.note) for f in record.findings] == [
        ("grace", "failed", "not in the bank"),
        (None, "succeeded", None),
    ]
    execution, *findings = params(scribe, call, "task.create")[-3:]
    assert [finding["input"] for finding in findings] == [{"execution": execution["new_task_id"]}] * 2
    assert "card 4242" not in str(scribe.entries)
    assert scribe.verify().ok


def test_a_refusal_rolls_back_the_whole_transaction(scribe):
    call = scribe.open()
    before = scribe.entries
    approval = Decision(by="ada", verdict=Verdict.APPROVE, fingerprint="", at=0)
    with pytest.raises(RecordRefused, match="does not match the artefact"):
        scribe.apply(
            call, Event.APPROVE, arguments={"amount": 1_000_000}, in_pause={"decisions": (approval,)}
        )
    assert scribe.entries == before
    scribe.decide(call)
    assert scribe.verify().ok


@pytest.mark.parametrize("signed", [False, True])
def test_a_stock_coordinator_replays_the_log_to_the_same_head(database, signing_key, signed):
    scribe = Scribe(database, signing_key if signed else None).start().tell_every_story()
    result = scribe.verify()
    assert (result.problem, result.pauses) == (None, 7)
    assert result.signed == (result.count if signed else 0)
    assert replay(scribe.entries) == result.head


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("signed", "erasable"), [(False, False), (True, False), (True, True)])
def test_the_stored_objects_are_those_that_a_stock_coordinator_arrives_at(
    database, signing_key, signed, erasable
):
    scribe = Scribe(database, signing_key if signed else None, erasable=erasable).start()
    scribe.tell_every_story().tell_policy_stories().act(HaltPlaced(tool=None, reason="Stop.", by="root"))
    assert scribe.verify().problem is None

    with closing(SqliteStore(database.url.database)) as store:
        ours = Coordinator(CoordinatorOptions(store=store)).get_workspace("wsp_support")
    theirs = replayed(scribe.entries).get_workspace("wsp_support")
    assert ours.chain_head == theirs.chain_head
    for collection in ("members", "tasks", "overrides"):
        assert dict(getattr(ours, collection)) == getattr(theirs, collection) != {}


def test_every_envelope_names_its_recipient(scribe):
    params = [
        entry["envelope"]["params"] for entry in scribe.tell_every_story().tell_policy_stories().entries
    ]
    members = {each["from"] for each in params}
    assert all(each.keys() >= {"workspace", "from", "to", "ts"} and each["to"] in members for each in params)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_chap_refuses_a_second_decision_and_an_envelope_over_its_size(scribe):
    call = scribe.open()
    scribe.decide(call)
    again = Transition(Event.APPROVE, scribe.stored(call), "ada")
    with pytest.raises(RecordRefused, match="which is completed"), scribe.database.writing() as connection:
        scribe.ledger.record_all(connection, [(ScopeKey("support", "ada", "t"), [again], 0)])
    with pytest.raises(RecordRefused, match="too large"):
        scribe.open({"body": "x" * 2**20})


def test_many_threads_are_recorded_with_one_lock_for_each_agent(scribe, monkeypatch):
    def opened(agent, owner):
        pause = Pause(kind=Kind.CONFIRMATION)
        ids = {"id": new_id("call"), "pause_id": new_id("pause"), "message_id": "m"}
        call = Call(**ids, name="refund", arguments={}, status=Status.OPEN, pause=pause)
        return ScopeKey(agent, owner, "t"), [Transition(Event.OPEN, call)], 0

    locked = []
    monkeypatch.setattr(chap, "lock", lambda *args, lock=chap.lock: locked.append(args[1]) or lock(*args))
    batch = [opened("support", f"user {n}") for n in range(300)] + [opened("sales", "ada")]
    for _ in range(2):
        with scribe.database.writing() as connection:
            scribe.ledger.record_all(connection, batch)
        # More ids than one statement takes, all of which are there the second time.
        batch = [(key, [Transition(Event.EXPIRE, step.call)], now) for key, (step,), now in batch]

    assert locked == ["wsp_sales", "wsp_support"] * 2
    assert [record.status for record in scribe.log.records(Filter())] == ["expired"] * 300
    assert replay(scribe.entries) == scribe.log.head.hash


def test_writers_that_start_a_workspace_together_make_one_chain(database):
    together = Barrier(5)

    def approve(owner):
        scribe = Scribe(database, owner=owner)
        together.wait()
        for _ in range(3):
            scribe.decide(scribe.open())

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(approve, "aabbc"))
    scribe = Scribe(database)
    assert scribe.verify().pauses == 15
    assert replay(scribe.entries) == scribe.log.head.hash
    times = [entry["arrived"] for entry in scribe.entries]
    assert times == sorted(times)


def test_a_record_takes_the_same_few_statements_however_long_the_log(scribe, monkeypatch):
    def statements():
        seen = []
        call = scribe.open()

        def bind(prepared, connection, values, really=Prepared.bind):
            bound = really(prepared, connection, values)
            seen.append(bound[0])
            return bound

        with monkeypatch.context() as patch:
            patch.setattr(Prepared, "bind", bind)
            scribe.decide(call)
        return [statement for statement in seen if "chap_" in statement]

    first = statements()
    scribe.tell_every_story()
    assert statements() == first
    assert len(first) == 5


AWKWARD = ["ada", "Ada", "a b", "a_b", "a%20b", "a--b", "", "é", "a\n", "\0", "x" * 5000, "x" * 5001]


def test_any_name_gives_a_valid_chap_name_of_its_own():
    workspaces = {names.workspace(name) for name in AWKWARD}
    people = {names.human(name) for name in AWKWARD}
    assert len(workspaces) == len(people) == len(AWKWARD)
    assert all(re.fullmatch(r"wsp_[A-Za-z0-9_-]{1,500}", name) for name in workspaces)
    assert all(re.fullmatch(r"human:[!-~]{1,500}", name) for name in people)
    assert names.human("auth0|ada@example.com") == "human:auth0|ada@example.com"


def test_awkward_names_are_recorded_and_read_back(database):
    scribe = Scribe(database, agent="Café desk", owner="Ada Lovelace 100%").start()
    scribe.decide(scribe.open())
    record = scribe.latest
    assert (record.agent, record.owner, record.decisions[0].by) == (scribe.agent, scribe.owner, scribe.owner)
    assert scribe.verify().pauses == 1


def test_a_name_too_long_for_a_key_still_matches_its_record(scribe):
    scribe.decide(scribe.open(rules=FINANCE), by="語" * 255)
    assert scribe.verify().pauses == 1
