"""Searching records, periods, figures and spreadsheets."""

import csv
import io
from datetime import datetime, timedelta
from typing import get_args

import pytest

from pausepoint.audit import export, log
from pausepoint.audit.period import Period
from pausepoint.audit.records import Filter, RecordStatus
from pausepoint.audit.reports import spreadsheet
from pausepoint.audit.reports.figures import Tally
from pausepoint.core.call import CancelReason, Kind, Verdict
from pausepoint.core.lifecycle import Event
from pausepoint.errors import InvalidRequest
from tests.audit.scribe import FINANCE, TWO_STAGES

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.mark.parametrize("erasable", [False, True])
def test_a_search_finds_the_same_records_with_the_databases_help_as_without(scribe, erasable, monkeypatch):
    scribe.erasable = erasable
    odd = scribe.open(
        {"to": 'ZOË "Z" Müller', "path": "c:\\50%_off", "rows": [{"sku": 31337}]}, rules=FINANCE
    )
    scribe.run(scribe.open(kind=None), Event.LOSE, pause_id="pause_01")
    scribe.apply(scribe.open(kind=None), Event.CANCEL, cancel_reason=CancelReason.HALTED)
    scribe.tell_every_story().tell_policy_stories()
    scribe.decide(odd, by="Émile Zola", name="Lord Byron", note="per the handbook")
    everything = list(scribe.log.records(Filter()))
    monkeypatch.setattr(log, "_WINDOW", 40)

    def found(wanted, before=None):
        return list(scribe.log.records(wanted, before))

    for text in ('zoë "z" MÜLLER', "\\50%_", "31337", "émile z", "byron", "HANDBOOK", odd.lower()):
        assert [record.id for record in found(Filter(text=text))] == [odd], text
    assert [found(Filter(text=text)) for text in ("jsonrpc", "5%off", ".*", "\0", "x" * 100_000)] == [[]] * 5
    filters = [Filter(status=status) for status in get_args(RecordStatus)]
    filters += [Filter(text="19.99"), Filter(user="grace"), Filter(tool="unlock"), Filter(type="halt")]
    for few in (3000, 0):
        monkeypatch.setattr(log, "_FEW", few)
        for wanted in filters:
            assert found(wanted, everything[1].seq) == list(filter(wanted.admits, everything[2:])), wanted


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("2026-03-02", "2026-03-02", ("2026-03-02T00:00:00.000Z", "2026-03-02T23:59:59.999Z")),
        (" 2026-03-02 14:05 ", "", ("2026-03-02T14:05:00.000Z", None)),
        (None, "2026-03-02t01:00:00+02:00", (None, "2026-03-01T23:00:00.000Z")),
    ],
)
def test_a_period_is_read_as_people_type_it(since, until, expected):
    assert Period.parse(since, until) == expected


@pytest.mark.parametrize("text", ["today", "03/02/2026", "2026-02-30", "0001-01-01T00:00+10:00", 5])
def test_what_is_no_time_is_named(text):
    with pytest.raises(InvalidRequest, match="until must be an ISO date or time"):
        Period.parse(None, text)


@on_sqlite
@pytest.mark.parametrize("few", [3000, 0])
def test_a_period_goes_by_the_decision_in_the_list_the_file_and_the_figures(scribe, monkeypatch, few):
    def next_day():
        scribe.database.advance_clock(86400)
        return scribe.log.record(scribe.unasked("allowed", {"day": 1})).at

    monkeypatch.setattr(log, "_FEW", few)
    first = next_day()
    approved, expired, halted, untouched = (scribe.open() for _ in range(4))
    staged, withdrawn, unfinished = (scribe.open(rules=TWO_STAGES) for _ in range(3))
    form = scribe.open({"account": "a"}, kind=Kind.USER_INPUT)
    scribe.decide(halted)
    for call in (staged, withdrawn):
        scribe.decide(call, by="lee", event=Event.ENDORSE)
    second = next_day()
    scribe.decide(approved)
    scribe.decide(form, Verdict.ANSWER, values={"code": "1"})
    scribe.apply(expired, Event.EXPIRE, result="Too late.")
    scribe.apply(halted, Event.CANCEL, cancel_reason=CancelReason.HALTED)
    scribe.apply(withdrawn, Event.CANCEL, cancel_reason=CancelReason.CANCELLED)
    scribe.decide(staged, by="max", event=Event.PASS_STAGE)
    scribe.decide(unfinished, by="lee", event=Event.ENDORSE)
    third = next_day()
    scribe.decide(staged, by="grace")
    scribe.run(approved)
    with open("log.json", "wb") as file:
        export.write(scribe.log, file)

    for since, expected in {
        first: [untouched, halted],
        second: [form, unfinished, withdrawn, expired, approved],
        third: [staged],
    }.items():
        until = datetime.fromisoformat(since) + timedelta(hours=12)
        period = Period.parse(since, until.isoformat())
        for text in (None, "refund"):
            wanted = Filter(period=period, text=text)
            records = list(scribe.log.records(wanted))
            assert [record.id for record in records if record.kind] == expected
            for position, record in enumerate(records, 1):
                assert list(scribe.log.records(wanted, record.seq)) == records[position:]
        with open("log.json") as file:
            assert list(filter(wanted.admits, export.Export(file).records())) == records
        approvals = sum(d.verdict is Verdict.APPROVE for record in records for d in record.decisions)
        total = Tally(period).report(scribe.log).total
        assert (total.approved, total.waits.count, total.allowed) == (approvals, approvals, 1)
    assert Tally().report(scribe.log).total.approved == 7


@on_sqlite
def test_figures_say_how_long_decisions_took(scribe):
    tally = Tally()
    for kind, hours in [(Kind.CONFIRMATION, 1)] * 8 + [(Kind.TURN, 5), (Kind.CONFIRMATION, 10)]:
        call = scribe.open({"message": "Pay."}, kind=kind)
        tally.report(scribe.log)
        scribe.database.advance_clock(hours * 3600)
        scribe.decide(call, Verdict.REJECT, event=Event.DECLINE)
    scribe.unasked("allowed")

    [refund] = tally.report(scribe.log).tools
    assert (refund.rejected, refund.allowed) == (10, 1)
    assert refund.waits.model_dump() == {"count": 10, "median": 3600, "p90": 18_000, "longest": 36_000}
    assert tally.report(scribe.log) == Tally().report(scribe.log)


@on_sqlite
def test_no_text_becomes_a_formula_whatever_the_spreadsheet_splits_on(scribe):
    texts = [
        "=1+1",
        "+1",
        "-1",
        "@SUM(A1)",
        "  =1",
        "\t=1",
        "\r=1",
        "a;=1",
        'a;"=1',
        "a\n=1",
        "a,=1",
        "\uff1d1",
    ]
    for text in texts:
        scribe.owner = text
        scribe.decide(scribe.open({"x": text}, name=text, owner_name=text), note=text, name=text)
    sheet = b"".join(spreadsheet.rows(scribe.log.records(Filter()))).decode("utf-8-sig")

    for delimiter in ",;\t":
        cells = [
            cell for row in csv.reader(io.StringIO(sheet, newline=""), delimiter=delimiter) for cell in row
        ]
        assert not [cell for cell in cells if cell.lstrip(' "\t\r').startswith(tuple("=+-@\uff1d"))]
    rows = list(csv.DictReader(io.StringIO(sheet, newline="")))
    assert [row["notes"].replace("'", "") for row in reversed(rows)] == texts
