import json
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import get_args

import pytest

from pausepoint import jsonvalue
from pausepoint.audit.keys import SigningKey
from pausepoint.audit.records import RecordStatus
from pausepoint.cli import main
from pausepoint.core.call import Verdict
from pausepoint.core.lifecycle import Event
from pausepoint.settings import load_settings
from tests.audit.scribe import Scribe
from tests.support.process import free_port
from tests.support.replay import replay

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def run(capsys):
    def run(*args, status=0):
        assert main([str(arg) for arg in args]) == status
        out, err = capsys.readouterr()
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ", "TIME", out + err)

    return run


@pytest.fixture
def scribe(database, database_url, signing_key, monkeypatch):
    monkeypatch.setenv("PAUSEPOINT_DATABASE_URL", database_url)
    return Scribe(database, signing_key).start()


def test_a_record_says_who_changed_what(scribe, run):
    record = scribe.tell_every_story().latest
    assert run("audit", "--user", "grace").splitlines() == [
        "TIME  support  refund  edited",
        f'  for ada in thread "{record.thread_id}", entry {record.seq}',
        '    order = "A-2"',
        "    amount = 500",
        "  needs 1 of: finance",
        '  edited and approved by grace at TIME: "shipping is not refunded"',
        "  - amount = 500",
        "  + amount = 450",
        "  ran and succeeded",
    ]
    everything = run("audit")
    for line in [
        'rejected by ada at TIME: "wrong address"',
        "cancelled (superseded) by ada at TIME",
        "expired at TIME",
        '  code = "1234"',
        'outcome unknown\n  ada found at TIME that it succeeded: "saw it in the bank"',
    ]:
        assert line in everything


@on_sqlite
@pytest.mark.parametrize("erasable", [False, True])
def test_policies_grants_and_halts_read_as_what_happened(scribe, run, erasable):
    scribe.erasable = erasable
    scribe.tell_policy_stories()
    everything = re.sub(r"grant_0\w+", "GRANT", run("audit"))
    for text in [
        'for ada through "nightly job"',
        'allowed by its policy: "Under 20."\n  ran and succeeded',
        'denied by its policy: "There is no such order."',
        'its policy vouched for:\n    Paid by = "card 4242"\n    total = 900.5\n    basis = "v7"',
        "needs 2 of: lead\n    escalated to manager at TIME\n  then 1 of: finance",
        'approved by Grace Hopper (grace) at TIME: "checked"',
        "support  refund  grant given\n  by Grace Hopper (grace)",
        'budget = {"amount": 100}',
        "covered by GRANT, from grace\n  cancelled (halted) at TIME\n  stopped before it started",
        "support  refund  halted\n  by The Admin (root)",
        "halt lifted",
        "grant ended\n  by ada",
    ]:
        assert text in everything
    run("audit", "export", "-o", "log.json")
    assert run("audit", "--file", "log.json") == run("audit")


@on_sqlite
def test_a_period_or_a_search_is_printed_as_a_spreadsheet(scribe, run):
    for _ in range(21):
        scribe.open()
    scribe.open({"order": "Z-9"})
    assert len(run("audit", "--csv", "--since", "2020-01-01").splitlines()) == 23
    assert len(run("audit", "--csv", "--until", "2020-01-01").splitlines()) == 1
    assert len(run("audit", "--csv", "--search", "z-9").splitlines()) == 2
    assert "--since must be an ISO date" in run("audit", "--since", "03/02/2026", status=1)


@on_sqlite
def test_the_list_ends_with_the_latest_of_every_agent(scribe, database, run):
    other = Scribe(database, agent="sales").start()
    other.open(name="first")
    scribe.tell_every_story()
    other.open(name="last")

    def tools(*options):
        return [json.loads(line)["tool"] for line in run("audit", "--json", *options).splitlines()]

    assert tools("--limit", 1) == ["last"]
    assert tools("--agent", "sales") == ["first", "last"]
    assert tools("--status", "rejected") == ["send_email"]
    assert all(run("audit", "--status", status) for status in get_args(RecordStatus))
    assert "a larger --limit" in run("audit", "--limit", 2)
    assert "has: sales, support" in run("audit", "--agent", "nobody", status=1)
    assert "--agent: sales, support" in run("audit", "export", status=1)
    assert json.loads(run("audit", "--agent", "sales", "export"))["workspace"] == "wsp_sales"


@on_sqlite
def test_users_text_cannot_steer_the_terminal(scribe, run):
    nasty = "\x1b[2J\r\n\x7f\x9b\u202e\u200b\u2028"
    scribe.owner = f"ada{nasty}"
    scribe.decide(scribe.open({nasty: nasty}), Verdict.OVERRIDE, edited={}, note=nasty, tags=(nasty,))
    for options in ([], ["--json"]):
        output = run("audit", *options)
        assert all(line.isprintable() for line in output.split("\n"))
        assert r"\u202e" in output
    assert len(run("audit").splitlines()) == 6


@on_sqlite
def test_what_a_terminal_cannot_encode_is_escaped(scribe):
    scribe.open({"to": "Zoë"})
    with open("out.txt", "w", encoding="ascii") as out, redirect_stdout(out):
        assert main(["audit"]) == 0
    assert r"Zo\xeb" in Path(out.name).read_text()


@on_sqlite
def test_an_edit_deep_in_a_long_value_is_visible(scribe, run):
    before, after = ({"body": f"{'a' * 5000} pay {who} {'b' * 5000}"} for who in ("ada", "eve"))
    scribe.decide(scribe.open(before), Verdict.OVERRIDE, edited=after)
    assert re.search(r"- body = …a+ pay ada b+…[^\n]*\n  \+ body = …a+ pay eve b+…", run("audit"))


def test_an_export_alone_proves_who_changed_what(scribe, signing_key, run, monkeypatch):
    key = SigningKey(signing_key).public
    scribe.open()
    earlier = re.search(r"--count \d+ --head \S+", run("audit", "verify"))[0].split()
    scribe.tell_every_story()
    assert "7 closed pauses matched" in run("audit", "verify", "--key", key, *earlier)
    listed = run("audit")
    run("audit", "export", "-o", "log.json")

    monkeypatch.setenv("PAUSEPOINT_DATABASE_URL", "sqlite:///nowhere.db")
    assert run("audit", "--file", "log.json") == listed
    assert "has only grown since" in run("audit", "verify", "log.json", "--key", key, *earlier)
    assert "the log's own claim" in run("audit", "verify", "log.json")
    assert "another workspace" in run("audit", "verify", "log.json", "--agent", "sales", status=1)
    text = Path("log.json").read_text()
    Path("wide.json").write_text(text, encoding="utf-16")
    assert "is not UTF-8 text" in run("audit", "verify", "wide.json", "--key", key, status=1)
    Path("marked.json").write_text(text, encoding="utf-8-sig")
    run("audit", "verify", "marked.json", "--key", key)
    Path("log.json").write_text(text.replace('"value":450', '"value":45'))
    seq = scribe.latest.decisions[0].seq
    assert f"BROKEN: entry {seq} does not match" in run("audit", "verify", "log.json", status=1)
    assert f"entry {seq} does not match" in run("audit", "--file", "log.json", status=1)


@on_sqlite
def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(scribe, run, monkeypatch):
    scribe.tell_every_story()
    monkeypatch.setattr("pausepoint.audit.log.PAGE", 10)
    assert "%" not in run("audit", "verify")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for command in ("verify", "export"):
        assert re.search(r"support \[#+ +\] \d+%", run("audit", command))


@on_sqlite
def test_mistakes_are_named_and_destroy_nothing(scribe, signing_key, run):
    scribe.open()
    assert "is the database" in run("audit", "export", "-o", "pausepoint.db", status=1)
    assert "Cannot write" in run("audit", "export", "-o", "no/such/folder.json", status=1)
    assert "Cannot write" in run("audit", "export", "-o", ".", status=1)
    assert "Cannot read" in run("audit", "verify", "missing.json", status=1)
    assert "BROKEN" in run("audit", "verify", "pausepoint.db", status=1)
    assert "together" in run("audit", "verify", "--count", 3, status=1)
    assert "A public key must be" in run("audit", "verify", "--key", signing_key, status=1)
    assert "support: ok" in run("audit", "verify")


def test_a_missing_database_is_named_and_not_made(run, tmp_path):
    assert "There is no database at" in run("audit", status=1)
    assert list(tmp_path.iterdir()) == []
    Path("pausepoint.db").touch()
    assert "not a Pausepoint database" in run("audit", "verify", status=1)
    Path("pausepoint.db").write_text("Something else entirely. " * 20)
    assert "Cannot open the database" in run("audit", "export", status=1)


@pytest.mark.parametrize("address", ["ada:hunter2@127.0.0.1:{}/db", "ada@127.0.0.1:{}/db?password=hunter2"])
@pytest.mark.parametrize("command", ["audit", "audit verify", "audit export", "migrate"])
def test_a_database_that_is_away_is_named_without_its_password(run, monkeypatch, command, address):
    monkeypatch.setenv("PAUSEPOINT_DATABASE_URL", f"postgresql://{address.format(free_port())}")
    said = run(*command.split(), status=1)
    assert "@127.0.0.1" in said and "hunter2" not in said


def test_keygen_prints_lines_for_a_dotenv_file(run):
    output = run("keygen")
    Path(".env").write_text(output)
    assert str(SigningKey(load_settings().signing_key.get_secret_value()).public) in output
    assert run("keygen") != output


@on_sqlite
@pytest.mark.parametrize("erasable", [False, True])
def test_every_form_of_a_record_keeps_a_numbers_digits(scribe, run, erasable):
    scribe.erasable, before, after = erasable, "1.234567890123456789", "1.234567890123456788"
    call = scribe.open(jsonvalue.loads(f'{{"lines": [{{"amount": {before}}}]}}'))
    scribe.decide(call, Verdict.OVERRIDE, edited=jsonvalue.loads(f'{{"lines": [{{"amount": {after}}}]}}'))
    run("audit", "export", "-o", "log.json")
    for options in ([], ["--json"], ["--csv"], ["--file", "log.json"]):
        said = run("audit", *options)
        assert before in said and after in said, options


@on_sqlite
def test_a_record_says_how_far_a_call_got(scribe, run):
    waiting = scribe.unasked("allowed", fields={"waits": True})
    assert "claimed, and waiting its turn" in run("audit") and scribe.verify().ok
    scribe.apply(waiting, Event.START, attempts=1)
    assert scribe.latest.outcome == "running" and scribe.verify().ok
    scribe.apply(waiting, Event.RETURN, result="Perhaps.")
    assert "does not say whether it succeeded" in run("audit") and ",returned," in run("audit", "--csv")

    scribe.run(
        scribe.unasked("allowed", {"order": "Z-9"}, digest_key="ab" * 16), Event.LOSE, raised="ReadTimeout"
    )
    for said in (run("audit"), run("audit", "--csv"), run("audit", "--json")):
        assert "ReadTimeout" in said and scribe.latest.arguments_digest in said and "Z-9" not in said
    assert scribe.verify().ok and replay(scribe.entries) == scribe.log.head.hash
    scribe.tamper("UPDATE calls SET data = replace(data, 'Z-9', 'Z-8')")
    assert "the arguments' digest" in scribe.verify().problem
