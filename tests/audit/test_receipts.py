"""The proof of one call: what a receipt shows to someone with no database, and what breaks it."""

import base64
import copy
import json
import random
import re
import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.routing import Route

from pausepoint import Ask, Stage, Toolbox, testing, tool
from pausepoint.audit import canonical, keys
from pausepoint.audit.chain import BrokenLog
from pausepoint.audit.log import Log
from pausepoint.audit.proof import checking, receipts
from pausepoint.audit.proof.checkpoints import Checkpoint
from pausepoint.audit.proof.tree import Tree
from pausepoint.audit.records import Filter
from pausepoint.cli import main
from pausepoint.core.actions import Reconciled
from pausepoint.store.database import Database
from tests.audit.test_merkle import defined_path, defined_root
from tests.notify.receiver import Receiver
from tests.store.test_formats import load
from tests.support.time_stamps import Authority
from tests.support.waiting import eventually

sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
KEY = keys.generate()
PUBLIC = str(keys.SigningKey(KEY).public)


def box(erasable=False):
    @tool(policy=lambda ctx, args: Ask(stages=[Stage(["lead"]), Stage(["finance"])], details={"Paid": 19.99}))
    def refund(customer: str) -> str:
        return "Refunded."

    return Toolbox("box", [refund], erasable=erasable)


def refunded(client, customer="zoe@example.com"):
    call = client.call("refund", {"customer": customer}, key=customer)
    for name, role in (("lee", "lead"), ("fay", "finance")):
        person = client.as_user(name, [role])
        person.answer(person.pause(call.pause_id).approve("Checked."))
    return call.wait().id


def receipt_of(client, call_id):
    return client.request("GET", f"/api/audit/records/{call_id}/receipt")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    with Authority(tmp_path_factory.mktemp("tsa")) as authority:
        yield authority


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "erasable"])
def issued(request, authority):
    """The receipts of two calls in one log, with time stamps."""
    settings = {"signing_key": KEY, "timestamp_url": authority.url, "checkpoint_seconds": 0.1}
    with testing.serve(box(request.param), **settings) as client:
        made = [refunded(client), refunded(client, "max@example.com")]
        eventually(lambda: receipt_of(client, made[-1])["timeStamp"])
        return [receipt_of(client, call_id) for call_id in made]


def verify(capsys, receipt, *options):
    Path("receipt.json").write_text(json.dumps(receipt))
    status = main(["audit", "verify", "receipt.json", *options])
    return status, capsys.readouterr().out


def test_with_no_database_it_says_who_decided_on_what_and_what_ran(issued, authority, capsys):
    status, said = verify(capsys, issued[0], "--key", PUBLIC, "--tsa-cert", str(authority.root))
    assert status == 0 and "max@" not in json.dumps(issued[0]) and "zoe@example.com" in json.dumps(issued[0])
    for words in (
        "zoe@example.com",
        "Paid = 19.99",
        "approved by lee",
        "approved by fay",
        "ran and succeeded",
    ):
        assert words in said
    proves, _, leaves_open = said.partition("It does not prove")
    assert "the time stamp of CN=Stamps shows" in proves and "--key" not in leaves_open

    leaves_open = verify(capsys, issued[0])[1].partition("It does not prove")[2]
    assert "--key" in leaves_open and "--tsa-cert" in leaves_open


def test_openssl_agrees_with_its_time_stamp(issued, authority):
    (authority.folder / "stamp").write_bytes(base64.b64decode(issued[0]["timeStamp"]))
    (authority.folder / "text").write_text("".join(issued[0]["checkpoint"].splitlines(keepends=True)[:3]))
    assert b"Verification: OK" in authority.openssl("ts -verify -data text -in stamp -CAfile root.pem")


def test_another_key_or_authority_is_refused(issued, capsys, tmp_path):
    other = str(keys.SigningKey(keys.generate()).public)
    assert "not signed with the given key" in verify(capsys, issued[0], "--key", other)[1]
    with Authority(tmp_path / "other") as stranger:
        assert "no authority under" in verify(capsys, issued[0], "--tsa-cert", str(stranger.root))[1]


def by(receipt, person):
    return [
        each
        for each in receipt["entries"]
        if each["entry"]["envelope"]["params"]["from"] == f"human:{person}"
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda mine, other: mine["entries"].remove(*by(mine, "lee")), "it has not had every approval"),
        (lambda mine, other: mine["entries"].remove(*by(mine, "fay")), "it has not had every approval"),
        (lambda mine, other: mine["entries"].pop(), "an entry was left out"),
        (lambda mine, other: mine["entries"].pop(0), "first entry has been left out"),
        (lambda mine, other: mine["entries"].append(mine["entries"][-1]), "there twice"),
        (lambda mine, other: mine["entries"].extend(by(other, "fay")), "another re"),
        (lambda mine, other: mine.update(record=other["record"]), "of another record"),
        (lambda mine, other: mine.update(timeStamp=None), "seal"),
        (
            lambda mine, other: mine["values"].append({"salt": "0", "value": 1}),
            "none of its entries commits to",
        ),
        (
            lambda mine, other: mine.update(json.loads(json.dumps(mine).replace("zoe@", "eve@"))),
            "was changed",
        ),
        (lambda mine, other: mine.update(format="pausepoint-receipt/2"), "a later release"),
    ],
)
def test_a_change_fails_and_its_cause_is_named(issued, capsys, change, cause):
    mine = copy.deepcopy(issued[0])
    change(mine, issued[1])
    status, said = verify(capsys, mine, "--key", PUBLIC)
    assert status == 1 and "BROKEN" in said and cause in said


def places(value):
    """Each container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_every_field_counts(issued):
    """Only the seal may be the first to notice a change, and only of what no proof could cover."""
    chance, receipt = random.Random(27), copy.deepcopy(issued[0])
    for holder, key in list(places(receipt)):
        was = holder[key]
        if isinstance(was, str) and was:
            at = chance.randrange(len(was))
            holder[key] = was[:at] + chance.choice([c for c in "aB3" if c != was[at]]) + was[at + 1 :]
        else:
            holder[key] = was + 1 if type(was) is int else chance.choice([7, "x", [None], {"a": 1}])
        with pytest.raises(BrokenLog) as broken:
            checking.check(receipt, [keys.PublicKey.parse(PUBLIC)])
        assert "its seal" not in str(broken.value) or key in ("seal", "timeStamp"), (key, was)
        holder[key] = was
    assert checking.check(receipt).record.final_outcome == "succeeded"


@pytest.mark.parametrize(
    ("saved", "status"),
    [
        (lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), "ok"),
        (lambda text: json.dumps(json.loads(text), sort_keys=True, indent=8).encode(), "ok"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: text[:-50].encode(), "cut short"),
    ],
)
def test_a_file_as_people_save_it(issued, capsys, saved, status):
    Path("r.json").write_bytes(saved(json.dumps(issued[0], indent=2)))
    main(["audit", "verify", "r.json"])
    assert status in capsys.readouterr().out.splitlines()[0]


def test_an_erased_value_stays_erased(capsys):
    with testing.serve(box(erasable=True), signing_key=KEY) as client:
        call_id = refunded(client)
        client.erase("zoe@example.com", "Asked")
        receipt = receipt_of(client, call_id)
    status, said = verify(capsys, receipt, "--key", PUBLIC)
    assert status == 0 and "[erased]" in said and len(receipt["erased"]) == 1
    # A hash in base64 has the name's letters within it in a few receipts of each hundred.
    assert not re.search(r"\bzoe\b|zoe@|@example\.com", json.dumps(receipt))


def test_without_a_key_the_error_says_how_to_make_one_and_a_later_key_will_do(
    database_url, capsys, monkeypatch
):
    with testing.serve(box(), database_url=database_url) as client:
        made = [refunded(client)]
        assert (
            "pausepoint keygen" in client.http.get(f"/api/audit/records/{made[0]}/receipt").json()["message"]
        )
    for key, customer in ((keys.generate(), "max"), (KEY, "ida")):
        with testing.serve(box(), database_url=database_url, signing_key=key) as client:
            made.append(refunded(client, customer))
            client.halt("Why not")
            [halt] = client.request("GET", "/api/audit/records", query={"type": "halt", "limit": 1})[
                "records"
            ]
            assert client.http.get(f"/api/audit/records/{halt['id']}/receipt").status_code == 404
            client.lift_halt()

    monkeypatch.setenv("PAUSEPOINT_DATABASE_URL", database_url)
    monkeypatch.setenv("PAUSEPOINT_SIGNING_KEY", KEY)
    for call_id, is_older in zip(made, (True, True, False), strict=True):
        assert (
            main(["audit", "receipt", call_id, "-o", "r.json"])
            == main(["audit", "verify", "r.json", "--key", PUBLIC])
            == 0
        )
        assert ("since they are older" in capsys.readouterr().out) == is_older


@pytest.mark.parametrize("stored", ["0001", "0002", "0002-governed"])
def test_every_call_of_an_earlier_format_has_a_receipt_with_no_migration(database_url, stored):
    with closing(Database(database_url)) as database:
        load(database, stored)
        log = Log(database, "wsp_shop")
        calls = list(log.records(Filter(type="call")))
        proven = [checking.check(receipts.make(log, call.id, keys.SigningKey(KEY))).record for call in calls]
    assert proven == calls and calls


def test_the_stored_tree_is_the_one_that_the_rfc_defines(database, scribe):
    with database.writing() as connection:
        for n in range(150):
            scribe.ledger.record_action(connection, scribe.agent, Reconciled(count=n, head="h", by="ada"), 0)
    log = Log(database, f"wsp_{scribe.agent}")
    leaves = [canonical.link(entry["envelope"], entry["prev_hash"]).encode() for entry in log.entries()]
    late = Tree(log)
    for size in (1, 255, 256, 257, log.size):
        tree = Tree(log)
        tree.extend(size)
        assert (
            tree.save()
            and Tree(log).size == size
            and Tree(log).checkpoint(size).root == defined_root(leaves[:size])
        )
    # A replica that is behind takes nothing back.
    late.extend(100)
    assert late.save() and log.size > 300
    for seq, size in ((0, log.size), (255, 257), (256, 257), (299, log.size)):
        assert Tree(log).proof(seq, size) == defined_path(seq, leaves[:size])


def test_checkpoints_go_out_once_and_show_that_the_log_has_only_grown(database_url, capsys, monkeypatch):
    receiver = Receiver()
    with testing.serve_app(
        Starlette(routes=[Route("/", receiver.receive, methods=["POST"])])
    ) as receiver.url:
        settings = {
            "signing_key": KEY,
            "checkpoint_seconds": 0.05,
            "database_url": database_url,
            **receiver.settings,
        }
        with testing.serve(box(), **settings) as client, testing.serve(box(), **settings):
            refunded(client)
            early = client.request("GET", "/api/audit/export")
            refunded(client, "max")
            size = client.request("GET", "/api/audit/verify")["count"]
            told = eventually(lambda: {c["size"]: c for c in receiver.data_of("log.checkpoint")}.get(size))
            refunded(client, "ida")
            Path("late.json").write_text(json.dumps(client.request("GET", "/api/audit/export")))
    Path("early.json").write_text(json.dumps(early))
    Path("hook.json").write_text(json.dumps({"type": "log.checkpoint", "data": told}))
    Path("note.txt").write_bytes(told["checkpoint"].replace("\n", "\r\n").encode())
    Path("forged.txt").write_text(
        Checkpoint.read(told["checkpoint"])._replace(root=bytes(32)).signed(keys.SigningKey(KEY))
    )
    Path("unsigned.txt").write_text(
        Checkpoint.read(told["checkpoint"]).signed(keys.SigningKey(keys.generate()))
    )
    monkeypatch.setenv("PAUSEPOINT_DATABASE_URL", database_url)

    for file, since, words in [
        ([], "hook.json", "only grown since the checkpoint"),
        (["late.json"], "note.txt", "only grown since the checkpoint"),
        (["early.json"], "note.txt", "was cut"),
        (["late.json"], "forged.txt", "one of them was changed"),
        (["late.json"], "unsigned.txt", "not signed with any key"),
    ]:
        assert main(["audit", "verify", *file, "--since", since]) == ("grown" not in words)
        assert words in capsys.readouterr().out


@pytest.mark.parametrize("answer", [lambda real: (503, b""), lambda real: (200, b"<html>"), "hangs"])
def test_an_authority_that_is_away_delays_nothing_and_stamps_later(tmp_path, answer):
    back = threading.Event()
    with Authority(tmp_path / "tsa") as authority:
        authority.answer = (lambda real: (back.wait(60), (200, real))[1]) if answer == "hangs" else answer
        with testing.serve(
            box(), signing_key=KEY, timestamp_url=authority.url, checkpoint_seconds=0.05
        ) as client:
            refunded(client)
            eventually(lambda: authority.asked)
            call_id = refunded(client, "max")
            assert checking.check(receipt_of(client, call_id)).time_stamp is None
            authority.answer = lambda real: (200, real)
            back.set()
            eventually(lambda: receipt_of(client, call_id)["timeStamp"])
