"""What a restore leaves in doubt, and how an admin goes on."""

import json
from pathlib import Path

import pytest

from pausepoint import Ask, testing
from tests.restores.backups import back_up, restore, restore_in_place
from tests.restores.steps import HALTED, approve, ask, export, halts, restores_on_record, shown
from tests.support.refunds import SIGNED_IN, Refunds, answer, person, propose, records, refund, settled
from tests.support.replay import replay
from tests.support.waiting import eventually

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def restart_from(backup, server, start, url):
    server.stop()
    restore(backup, url)
    return start()


def test_what_was_unfinished_is_in_doubt(start, shop, database_url, reconcile):
    server = start()
    approve(server, ask(server, "G1"), grant={"expiresIn": 3600, "when": {"order": {"equals": "G1"}}})
    waiting = ask(server, "W1")
    shop.may_finish.clear()
    running, claimed = propose(server, refund(100, "R1"), refund(100, "C1")).interrupts
    assert answer(server, "lee", running) == answer(server, "lee", claimed) == "closed"
    eventually(lambda: ("R1", 100) in shop.paid)
    backup = back_up(database_url)
    shop.may_finish.set()
    settled(server.page(shown(server, running)["threadId"]))
    server = restart_from(backup, server, start, database_url)

    found = [shown(server, pause) for pause in (running, claimed, waiting)]
    assert [(each["status"], "restoredAt" in each) for each in found] == [("unknown", True)] * 2 + [
        ("open", True)
    ]
    assert found[2]["message"].startswith("This may have been decided already")
    page = server.page(found[2]["threadId"])
    page.run()
    assert page.interrupts[0]["message"] == found[2]["message"]
    assert person(server, "lee").get("/api/grants").json()["grants"] == []
    [ended] = records(server, type="grant_ended")
    assert (ended["by"], ended["reason"]) == (None, "restored")
    listed = reconcile(server)
    assert all(pause["id"] in listed for pause in found) and "3 calls may have run" in listed

    outcome = f"/api/pauses/{waiting['id']}/outcome"
    assert person(server, "ada").post(outcome, json={"outcome": "succeeded"}).status_code == 403
    assert person(server, "lee").post(outcome, json={"outcome": "succeeded"}).json()["status"] == "succeeded"
    [record] = records(server, status="settled")
    assert (record["pauseId"], record["finalOutcome"], record["decisions"]) == (
        waiting["id"],
        "succeeded",
        [],
    )
    assert "needs the role admin" in reconcile(server, "--lift", role="lead", status=1)
    assert "halt is lifted" in reconcile(server, "--lift") and halts(server) == []
    assert answer(server, "lee", waiting) == "already_decided"
    assert [order for order, _ in shop.paid] == ["G1", "R1", "C1"]
    approve(server, ask(server, "G1"))
    assert server.verify()["problem"] is None


def test_an_export_settles_what_it_proves(start, shop, database_url, reconcile):
    server = start()
    paid, edited, rejected, untouched, lost = (ask(server, order) for order in "PERUL")
    staged = ask(server, "S", 900)
    assert answer(server, "lee", staged) == "open"
    backup, in_backup = back_up(database_url), server.verify()
    approve(server, paid)
    approve(server, edited, editedArgs={"order": "E", "amount": 80})
    answer(server, "lee", rejected, approved=False)
    assert [answer(server, name, staged) for name in ("fay", "flo")] == ["open", "closed"]
    settled(server.page(shown(server, staged)["threadId"]))
    approve(server, ask(server, "unheard of"))
    shop.may_finish.clear()
    answer(server, "lee", lost)
    eventually(lambda: ("L", 100) in shop.paid)
    person(server, "root").put("/api/agents/shop/halt", json={"tool": "refund", "reason": "It loops."})
    file, last = export(server), server.verify()
    shop.may_finish.set()
    server, payments = restart_from(backup, server, start, database_url), list(shop.paid)

    said = reconcile(server, file)
    assert f"has {last['count'] - in_backup['count']} entries of shop that the restore lost" in said
    assert "no trace of 1 call" in said and "unheard of" in said and "2 calls may have run" in said
    assert [shown(server, pause)["status"] for pause in (paid, edited, staged, rejected, untouched, lost)] == [
        *["succeeded"] * 3, "cancelled", "open", "unknown",
    ]  # fmt: skip
    assert '"amount":80' in shown(server, edited)["result"]
    [record] = records(server, type="reconciliation")
    assert (record["by"], record["export"]) == ("root", {"count": last["count"], "head": last["head"]})
    reconcile(server, file, "--lift")
    assert halts(server) == [("shop", "It loops.")]
    person(server, "root").delete("/api/agents/shop/halt", params={"tool": "refund"})
    assert {answer(server, "lee", pause) for pause in (paid, rejected, lost)} == {"already_decided"}
    # Until it is settled, the unknown call holds the basis that they share.
    person(server, "root").post(f"/api/pauses/{lost['id']}/outcome", json={"outcome": "succeeded"})
    approve(server, untouched)
    assert shop.paid == [*payments, ("U", 100)]

    def since(earlier):
        return server.http.get("/api/audit/verify", params={k: earlier[k] for k in ("count", "head")}).json()

    assert since(in_backup)["problem"] is None
    assert f"restored from a backup of its first {in_backup['count']} entries" in since(last)["problem"]
    assert "restored from a backup" in since(last | {"count": in_backup["count"] + 1})["problem"]
    assert "restored from a backup" in since(last | {"count": 10_000})["problem"]
    assert "one of them was changed" in since(last | {"count": in_backup["count"]})["problem"]
    assert replay(server.entries()) == server.verify()["head"]


@only_sqlite
def test_an_export_that_proves_nothing_changes_nothing(start, shop, database_url, reconcile, tmp_path):
    server = start()
    assert "No restore has been noticed" in reconcile(server)
    older = export(server, "older.json")
    pause = ask(server)
    backup = back_up(database_url)
    approve(server, pause)
    good = export(server)
    Path("forged.json").write_text(Path(good).read_text().replace('"succeeded"', '"failed"'))
    Path("other.json").write_text(json.dumps(json.loads(Path(good).read_text()) | {"workspace": "wsp_x"}))
    Path("wide.json").write_text(Path(good).read_text(), encoding="utf-16")
    stranger = start(database_url=f"sqlite:///{tmp_path}/stranger.db")
    approve(stranger, ask(stranger, "B2"))
    server = restart_from(backup, server, start, database_url)
    for file, why in {
        older: "older than the backup",
        export(server, "later.json"): "made after the restore",
        export(stranger, "stranger.json"): "from another log",
        "forged.json": "does not match its signature",
        "other.json": "not the log of box or shop",
        "wide.json": "not UTF-8",
        "missing.json": "Cannot read",
    }.items():
        assert why in reconcile(server, good, file, "--lift", status=1)
    assert shown(server, pause)["status"] == "open" and halts(server) == HALTED


@only_sqlite
def test_an_admins_halt_outlasts_the_restores(start, database_url, reconcile):
    server = start()
    person(server, "root").put("/api/agents/shop/halt", json={"reason": "It loops."})
    server = restart_from(back_up(database_url), server, start, database_url)
    reconcile(server, "--lift", "--agent", "shop")
    assert halts(server) == [("box", "restored"), ("shop", "It loops.")]
    admin = person(server, "root")
    admin.put("/api/agents/box/halt", json={"reason": "Mine."})
    for left in (["Mine.", "restored"], ["restored"], []):
        assert [reason for agent, reason in halts(server) if agent == "box"] == left
        admin.delete("/api/agents/box/halt").raise_for_status()


@only_sqlite
def test_only_a_call_in_doubt_can_be_declared_done(start):
    server = start()
    pause, body = ask(server), {"outcome": "succeeded"}
    assert person(server, "lee").post(f"/api/pauses/{pause['id']}/outcome", json=body).status_code == 409
    for name, pause_id, status in (
        ("root", pause["id"], 409),
        ("lee", pause["id"], 403),
        ("root", "none", 404),
    ):
        assert (
            person(server, name).post(f"/api/admin/restores/pauses/{pause_id}", json=body).status_code
            == status
        )
    assert shown(server, pause)["status"] == "open"


@only_sqlite
def test_a_toolbox_retry_and_an_agent_that_is_no_longer_served(start, serve, shop, database_url, reconcile):
    def retry():
        body = {"tool": "refund", "arguments": {"order": "A1", "amount": 5}, "key": "k"}
        return server.http.post("/api/agents/box/calls", json=body).json()

    server = start(signing_key=None)
    backup = back_up(database_url)
    eventually(lambda: retry()["status"] == "succeeded")
    server.stop()
    restore(backup, database_url)
    server = serve(shop.toolbox, jwt_secret=server._secret, admin_role="admin")
    assert retry()["code"] == "halted" and shop.paid == [("A1", 5)]
    assert "shop: restored at" in reconcile(server, "--lift")
    assert halts(start(signing_key=None)) == []


def test_a_function_that_outlives_the_restore_reports_late(start, shop, database_url):
    server = start()
    pause = ask(server)
    approve(server, ask(server, "B2"))
    shop.may_finish.clear()
    answer(server, "lee", pause)
    eventually(lambda: len(shop.paid) == 2)
    backup = back_up(database_url)
    answer(server, "lee", ask(server, "C3"), approved=False)
    assert server.http.get("/api/audit/stats").json()["tools"][0]["rejected"] == 1
    restore_in_place(backup, database_url)
    eventually(lambda: halts(server) == HALTED)
    shop.may_finish.set()
    assert eventually(lambda: shown(server, pause).get("findings"))[0]["outcome"] == "succeeded"
    assert server.http.get("/api/audit/stats").json()["tools"][0]["rejected"] == 0
    assert len(restores_on_record(server)) == 1 and server.verify()["problem"] is None


@only_sqlite
def test_a_pause_that_lapses_after_a_restore_is_not_said_to_have_never_run(serve, database_url, reconcile):
    shop = Refunds(rules=lambda ctx, args: Ask(approvers=["lead"], expires_in=3600))
    server = serve(shop.agent, **SIGNED_IN)
    expiring, deleted = ask(server), ask(server, "B2")
    backup = back_up(database_url)
    approve(server, expiring)
    file = export(server)
    server.stop()
    restore(backup, database_url)
    with testing.serve(shop.agent, database_url=database_url, **SIGNED_IN) as client:
        server = serve(shop.agent, **SIGNED_IN)
        server.client().delete(shown(server, deleted)["threadId"])
        client.advance(hours=2)
    assert [shown(server, pause)["status"] for pause in (expiring, deleted)] == ["unknown"] * 2
    assert "1 call may have run" in reconcile(server, file)
    assert shown(server, expiring)["status"] == "succeeded" and server.verify()["problem"] is None


@only_sqlite
@pytest.mark.parametrize("ending", ["rejected", "stale"])
def test_a_pause_that_did_run_is_never_said_not_to_have(start, shop, database_url, reconcile, ending):
    shop.paying_changes_the_order = True
    server = start()
    pause = ask(server)
    backup = back_up(database_url)
    approve(server, pause)
    file = export(server)
    server = restart_from(backup, server, start, database_url)
    reconcile(server, "--lift")
    answer(server, "lee", pause, approved=ending == "stale")

    if ending == "rejected":
        assert "It may have run earlier" in shown(server, pause)["result"]
        assert "no trace of 1 call that went ahead" in reconcile(server, file)
    else:
        assert shown(server, pause)["status"] == "unknown"
        assert "now succeeded" in reconcile(server, file)
        assert [each["status"] for each in shown(server, ask(server))["repeats"]] == ["succeeded"]
    assert len(shop.paid) == 1 and server.verify()["ok"]
