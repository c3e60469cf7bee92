"""Changes made to the database behind the server's back."""

import pytest

from pausepoint.audit import log
from pausepoint.audit.records import Filter
from pausepoint.audit.reports.figures import Tally
from pausepoint.audit.verify import stored


@pytest.fixture
def story(scribe, monkeypatch):
    for module in (log, stored):
        monkeypatch.setattr(module, "PAGE", 3)
    return scribe.tell_every_story()


def replacing(table, old, new):
    return f"UPDATE {table} SET data = replace(data, '{old}', '{new}')"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        (replacing("chap_entries", "A-1", "B-1"), "entry 5 was changed"),
        ("UPDATE chap_entries SET data = '{' WHERE seq = 4", "entry 4 is not a CHAP entry"),
        ("DELETE FROM chap_entries WHERE seq = 7", "entry 7 is missing"),
        ("DELETE FROM chap_entries WHERE seq >= 30", "entry 30 is missing"),
        ("UPDATE chap_entries SET seq = seq + 100 WHERE seq >= 30", "entry 30 is stored as entry 130"),
        ("UPDATE chap_meta SET version = 9", "entry 9 was added"),
        ("DELETE FROM chap_objects WHERE collection = 'pausepoint_calls'", "missing from the index"),
        (replacing("calls", '"amount":500', '"amount":5000'), "differ in the arguments"),
        (replacing("calls", '"amount":450', '"amount":4500'), "differ in the edit"),
        (replacing("calls", '"by":"grace"', '"by":"alan"'), "differ in who decided what"),
        (replacing("calls", '"verdict":"reject"', '"verdict":"approve"'), "differ in who decided what"),
        (replacing("calls", '"status":"declined"', '"status":"claimed"'), "differ in the outcome"),
        (replacing("calls", '"status":"expired"', '"status":"open"'), "differ in whether it was answered"),
        (replacing("calls", '"status":"succeeded"', '"status":"claimed"'), "differ in the outcome"),
        (replacing("calls", '"code":"1234"', '"code":"9999"'), "differ in the values"),
        (replacing("calls", '["finance"]', '["anyone"]'), "differ in the approvers"),
        (replacing("calls", '"name":"refund"', '"name":"pay"'), "differ in the tool"),
        (replacing("calls", "wrong address", "right address"), "differ in a note"),
        (replacing("calls", '"routine"', '"urgent"'), "differ in the tags"),
        (replacing("calls", '"result":"done"', '"result":"undone"'), "differ in the result"),
        (replacing("calls", "Too late.", "Refunded."), "differ in the result"),
        (replacing("calls", "saw it in the bank", "guessed"), "differ in a finding"),
        (replacing("calls", '"cancelled_by":"ada"', '"cancelled_by":"eve"'), "differ in who cancelled it"),
        ("UPDATE calls SET data = '{}'", "cannot be read"),
    ],
)
def test_the_problem_is_named(story, statement, problem):
    assert story.verify().ok
    story.tamper(statement)
    result = story.verify()
    assert not result.ok
    assert problem in result.problem


def test_a_log_that_was_wiped_no_longer_matches_its_pauses(story):
    for table in ("chap_entries", "chap_objects", "chap_meta"):
        story.tamper(f"DELETE FROM {table}")
    assert "the log has no entry for it" in story.verify().problem


def test_an_earlier_head_still_holds_after_growth_and_after_threads_are_deleted(story):
    earlier = story.log.head
    story.decide(story.open())
    story.tamper("DELETE FROM threads")
    result = story.verify(earlier)
    assert (result.ok, result.pauses) == (True, 0)
    assert not story.verify(earlier._replace(entries=earlier.entries - 1)).ok


def test_records_come_newest_first_and_whole_from_any_page(story):
    records = list(story.log.records(Filter()))
    statuses = ["edited", "edited", "answered", "cancelled", "expired", "rejected", "approved"]
    assert [record.status for record in records] == statuses
    for position, record in enumerate(records):
        assert list(story.log.records(Filter(), before=record.seq)) == records[position + 1 :]
    assert list(story.log.records(Filter(user="grace"))) == records[:1]
    assert list(story.log.records(Filter(tool="refund", status="approved"))) == records[-1:]


def test_arguments_cannot_pass_for_entries(scribe):
    scribe.decide(scribe.open({"method": "decide.reject", "pause_id": "x", "input": {"tool": "y"}}))
    assert len(list(scribe.log.records(Filter()))) == 1
    assert [(c.approved, c.rejected) for c in Tally().count(scribe.log)] == [(1, 0)]


def test_the_tally_keeps_up_without_counting_twice(story):
    tally = Tally()
    tally.count(story.log)
    story.decide(story.open())
    assert [tuple(counts.model_dump().values()) for counts in tally.count(story.log)] == [
        ("refund", 2, 1, 0),
        ("send_email", 0, 0, 1),
        ("turn", 0, 1, 0),
    ]
