"""Erasable records, and erasing a text."""

import io
import json
import re
from pathlib import Path

import chap_analytics
import pytest
from chap_coordinator import content_hash

from pausepoint.audit import erasure, export
from pausepoint.audit.chain import AgentChain
from pausepoint.audit.erasure import Eraser
from pausepoint.audit.erasure.matching import Matcher
from pausepoint.audit.keys import SigningKey
from pausepoint.audit.records import Filter
from pausepoint.audit.verify import verify
from pausepoint.cli import main
from pausepoint.errors import Busy
from pausepoint.pauses.call import Verdict
from pausepoint.pauses.lifecycle import Event
from pausepoint.pauses.rules import User
from pausepoint.store import outbox, tables
from pausepoint.testing import call
from tests.audit.scribe import Scribe
from tests.audit.test_authority import exported
from tests.audit.test_export import problem
from tests.support.replay import replay
from tests.support.server import SECRET
from tests.support.shop import NO, YES, Shop
from tests.support.storage import everything_stored
from tests.support.waiting import eventually

ADDRESS = "12 Grünewald Lane"
REQUEST = {"agent": "shop", "matching": ADDRESS.upper(), "reason": f"The customer at {ADDRESS} asked."}
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def scribe(database):
    return Scribe(database, erasable=True).start()


def erase(scribe, text):
    return Eraser(scribe.database, scribe.agent, text).erase(scribe.ledger, "Asked to.", User("root"))


def shop_with_the_address(serve, **settings):
    """Two threads hold the address, one as an argument and one as a note. A third does not."""
    orders = (ADDRESS, "B2", "C3")
    shop = Shop(
        *(r for order in orders for r in (call("refund", order=order, amount=19.99), "Done.")),
        agent={"erasable": True},
    )
    server = serve(shop.agent, **settings)
    for thread_id, answer in (
        ("one", YES),
        ("two", NO | {"note": f"Not to {ADDRESS.lower()}."}),
        ("three", YES),
    ):
        page = server.page(thread_id)
        page.say("Refund it.")
        page.resume(answer)
        eventually(lambda t=thread_id: not server.http.get(f"/api/agents/shop/threads/{t}").json()["running"])
    return server


def test_after_an_erasure_the_text_is_gone_and_the_rest_is_still_proved(
    serve, database, database_url, signing_key
):
    server = shop_with_the_address(serve, signing_key=signing_key, jwt_secret=SECRET, admin_role="ops")
    with database.writing() as connection:
        bodies = [{"data": {"agent": "shop", "arguments": ADDRESS}}, {"body": ADDRESS}, {"body": "Another."}]
        outbox.add(
            connection, [outbox.Queued(str(n), "away", json.dumps(b)) for n, b in enumerate(bodies)], 1e12
        )
    admin, before = server.http_as("root", "ops"), server.verify()
    assert server.http.post("/api/erase", json=REQUEST).status_code == 403
    preview = admin.post("/api/erase", json=REQUEST | {"dryRun": True}).json()
    assert (server.verify(), "newald" in everything_stored(database_url)) == (before, True)

    report = admin.post("/api/erase", json=REQUEST).json()
    assert report == preview | {"dryRun": False}
    assert (report["values"], report["messages"], report["kept"]) == (2, 2, [])
    assert sorted(thread["threadId"] for thread in report["threads"]) == ["one", "two"]
    assert "newald" not in everything_stored(database_url).lower()
    assert "Another." in everything_stored(database_url)
    assert not [file for file in Path().glob("pausepoint.db*") if b"newald" in file.read_bytes().lower()]

    done, third, second, first = server.http.get("/api/audit/records").json()["records"]
    assert (done["type"], done["by"], done["reason"]) == (
        "erasure",
        "root",
        "The customer at [erased] asked.",
    )
    assert (first["arguments"], first["erased"]) == ({"order": "[erased]", "amount": 19.99}, 1)
    assert (second["decisions"][0]["note"], third["arguments"]["order"]) == ("[erased]", "C3")
    since = {"count": before["count"], "head": before["head"]}
    assert server.http.get("/api/audit/verify", params=since).json()["problem"] is None
    assert replay(server.entries()) == server.verify()["head"]

    Path("log.json").write_bytes(server.http.get("/api/audit/export").content)
    assert main(["audit", "verify", "log.json", "--key", str(SigningKey(signing_key).public)]) == 0
    assert len(chap_analytics.frames(chap_analytics.from_json("log.json")).decisions) == 3
    document = json.loads(Path("log.json").read_text())
    values = document["values"]
    assert len(values) >= 6
    for n, value in enumerate(values):
        for changed in ([], [value | {"value": "other"}]):
            assert "no erasure on record" in problem(
                document | {"values": values[:n] + changed + values[n + 1 :]}
            )
    assert "no entry commits to" in problem(document | {"values": [*values, {"salt": "", "value": "more"}]})


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM audit_values",
        "UPDATE audit_values SET data = NULL, erased_by = 3",
        "UPDATE audit_values SET data = replace(data, 'A-1', 'B-1')",
    ],
)
def test_a_value_that_is_changed_or_dropped_in_the_database_fails_verification(scribe, change):
    scribe.open({"order": "A-1", "to": ADDRESS})
    assert (erase(scribe, ADDRESS).values, scribe.verify().problem) == (1, None)
    scribe.tamper(f"{change} WHERE data LIKE '%A-1%'")
    assert "missing with no erasure on record" in scribe.verify().problem


@on_sqlite
def test_the_chain_holds_no_value_and_nothing_that_a_guess_could_be_tested_against(scribe, database):
    plain = Scribe(database, agent="plain").start()
    for each in (scribe, plain):
        each.tell_every_story().tell_policy_stories()
    with database.reading() as connection:
        rows = [
            connection.execute(table.select().filter_by(workspace="wsp_support")).all()
            for table in (tables.chap_entries, tables.chap_objects)
        ]
    chain = str(rows)
    for text in (
        *(
            "A-1",
            '"19.99"',
            '"1234"',
            "Dear ",
            "wrong address",
            "shipping",
            "routine",
            "the bank",
            "card 4242",
            "Paid by",
        ),
        *('"v7"', "Under 20", "no such order", "It loops", "at_most", "Hopper", "Lovelace", "nightly"),
    ):
        assert text in json.dumps(plain.entries) and text not in chain, text

    def digests(entries):
        return set(re.findall(r'digest": "([^"]+)', json.dumps(entries)))

    assert digests(plain.entries) and not digests(plain.entries) & digests(scribe.entries)
    first, second = (
        scribe.envelopes(scribe.open())[1]["params"]["artefact"]["arguments"]["order"] for _ in range(2)
    )
    assert first != second
    assert content_hash(json.loads(scribe.log.openings([first])[first])) == first

    def readable(each):
        shown = {"status", "arguments", "edited", "changes", "values", "details", "basis", "reason", "names"}
        return [record.model_dump(include=shown) for record in each.log.records(Filter())]

    assert readable(scribe)[2:] == readable(plain)


@on_sqlite
def test_what_cannot_be_erased_is_reported_and_can_still_be_decided(scribe):
    scribe.erasable = False
    old = scribe.open({"to": ADDRESS})
    scribe.apply(old, Event.EXPIRE)
    scribe.erasable = True
    waiting, unknown = scribe.open({"to": ADDRESS, "amount": 5}), scribe.open({"to": ADDRESS}, kind=None)
    scribe.run(unknown, Event.LOSE, pause_id="pause_01")

    report = erase(scribe, ADDRESS)
    assert sorted(kept.what for kept in report.kept) == ["record", "thread", "thread"]
    assert (report.kept[-1].id, len(report.threads), report.records) == (old, 1, [waiting])
    scribe.decide(waiting, Verdict.OVERRIDE, edited={"to": ADDRESS, "amount": 4})
    scribe.run(waiting)
    assert scribe.log.record(waiting).edited == {"to": "[erased]", "amount": 4}
    assert scribe.verify().problem is None
    assert len(erase(scribe, ADDRESS).threads) == 1


@on_sqlite
def test_names_of_fields_and_very_wide_values_are_erased_too(scribe):
    keyed = scribe.open({"to": "Bo", f"At {ADDRESS}": 1, f"Also {ADDRESS}": 2})
    wide = {f"field{n}": n for n in range(15_000)}
    whole, erased = scribe.open(wide), scribe.open(wide | {"to": ADDRESS})
    erase(scribe, ADDRESS)
    assert [scribe.log.record(each).arguments for each in (keyed, whole, erased)] == [
        {"to": "Bo", "[erased]": 1, "[erased] 3": 2},
        wide,
        {"*": "[erased]"},
    ]
    assert scribe.verify().problem is None


@on_sqlite
def test_a_large_erasure_is_several_and_one_that_overtakes_a_reader_breaks_nothing(scribe, monkeypatch):
    for n in range(3):
        scribe.apply(scribe.open({"to": f"{ADDRESS} {n}"}), Event.EXPIRE)
    monkeypatch.setattr(erasure, "_VALUES_AT_ONCE", 2)
    earlier = scribe.log
    report = erase(scribe, ADDRESS)
    assert [record.removed.values for record in scribe.log.records(Filter(type="erasure"))] == [1, 2]
    assert (report.values, problem(exported(scribe))) == (3, None)

    assert verify(earlier, scribe.agent, AgentChain()).problem is None
    with pytest.raises(Busy, match="Export it again"):
        export.write(earlier, io.BytesIO())


@on_sqlite
def test_a_thread_that_changes_after_it_was_found_is_kept(scribe):
    call_id = scribe.open({"to": ADDRESS})
    scribe.decide(call_id)
    scribe.run(call_id)
    eraser = Eraser(scribe.database, scribe.agent, ADDRESS)
    scribe.tamper("UPDATE threads SET revision = 'newer'")
    report = eraser.erase(scribe.ledger, "Asked to.", User("root"))
    assert (report.threads, report.kept[0].why) == ([], "It changed during the erasure. Erase again.")


@pytest.mark.parametrize(
    ("text", "value", "holds"),
    [
        ("STRASSE 5", "Straße 5", True),
        ("Zoë", "Zoe\u0308", True),
        ("main street", "Main\n  Street", True),
        ("Zoë", json.dumps({"to": json.dumps("Zoë")}), True),
        ("Zoë", 'It ran with {"to": "Zo\\u00eb', True),
        ("5551234", {"phone": 15551234}, True),
        ("ada@example.com", {"Ada\uff20example.com": 1}, True),
        ("ada", {"ada": 1}, True),
        ("ada_lovelace", {"for_ada_lovelace": 1}, True),
        ("Ted", {"created_at": 1}, False),
        ("Stan", {"role": "assistant"}, False),
        ("Ada", ["sha256:" + "ada0" * 16, "call_0" + "ADA00" * 5], False),
        ("Ada", {"id": "6f1ada0c-2b7e-4c55-9d1e-0c3f5a7b9e21"}, False),
        ("Ada", "passport_ada_lovelace_1815", True),
        ("37040044", "DE89370400440532013000", True),
        ("2291", {"created_at": 1798222917.5}, False),
        ("true", {"shown": True}, False),
    ],
)
def test_a_text_is_found_however_it_is_written_but_not_in_the_servers_own_words(text, value, holds):
    assert Matcher(text).in_json(json.dumps(value, ensure_ascii=False)) is holds


@on_sqlite
def test_a_bad_request_erases_nothing(serve):
    server = serve(Shop(agent={"erasable": True}).agent)
    for change, named in [
        ({"matching": " a "}, "matching"),
        ({"reason": " "}, "reason"),
        ({"dry_run": True}, "dry_run"),
        ({"dryRun": "no"}, "dryRun"),
    ]:
        response = server.http.post("/api/erase", json=REQUEST | change)
        assert (response.status_code, named in response.json()["message"]) == (422, True)
    assert server.http.post("/api/erase", json=REQUEST | {"agent": "nobody"}).status_code == 404
    assert server.entries() == []


@on_sqlite
def test_the_command_shows_what_it_would_remove_and_asks(serve, database_url, monkeypatch, capsys):
    server = shop_with_the_address(serve)

    def run(*options, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status = main(["erase", "--url", server.url, "--reason", "Asked to.", *options])
        return status, "".join(capsys.readouterr())

    status, said = run(ADDRESS, "--dry-run")
    assert (status, "2 values in 2 records" in said, "local/two" in said) == (0, True, True)
    for typed in ("", "\n", "y\n"):
        status, said = run(ADDRESS, typed=typed)
        assert (status, "Nothing was erased" in said) == (1, True)
    assert "newald" in everything_stored(database_url)
    assert run(typed=f"{ADDRESS}\nerase\n")[0] == 0
    assert "newald" not in everything_stored(database_url)
