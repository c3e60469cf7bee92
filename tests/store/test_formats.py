"""Databases that earlier formats left behind, in formats/, must migrate and resume."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

from pausepoint.cli import main
from pausepoint.store import migrate
from tests.production.bank import ask
from tests.store.formats import governed
from tests.store.formats.agents import agents
from tests.support.server import SECRET
from tests.support.shop import YES
from tests.support.waiting import eventually

FORMATS = Path(__file__).parent / "formats"


def load(database, name):
    revision = name.partition("-")[0]
    config = Config()
    config.set_main_option("script_location", str(Path(migrate.__file__).with_name("migrations")))
    with database.writing() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, revision)
        schema = MetaData()
        schema.reflect(connection)
        for table, row in json.loads((FORMATS / f"{name}.json").read_text()):
            connection.execute(schema.tables[table].insert(), row)


@pytest.mark.parametrize("revision", migrate.revisions())
def test_a_stored_database_keeps_its_decisions_and_resumes_its_pauses(database, serve, revision):
    load(database, revision)
    effects = []
    server = serve(*agents(effects), jwt_secret=SECRET)

    def restored(thread_id, agent="shop"):
        page = server.page(thread_id, agent=agent)
        page.run()
        return page

    def pauses(status):
        listed = server.http.get("/api/pauses", params={"status": status}).json()["pauses"]
        return {pause["threadId"]: pause for pause in listed}

    assert {name: pause["status"] for name, pause in pauses("closed").items()} == {
        "approved": "succeeded",
        "edited": "succeeded",
        "declined": "declined",
        "cancelled": "cancelled",
    }
    before = {agent: server.verify(agent) for agent in ("shop", "leader")}
    closed = restored("declined")
    closed.interrupts = [pauses("closed")["declined"]]
    assert closed.resume(YES).error == "already_decided"

    assert restored("confirmation").resume(YES).text == "Told: Refunded."
    assert restored("form").resume({"code": "1234"}).text == "Told: Unlocked."
    assert "Tea" in restored("choice").resume({"selections": {"Drink?": ["Tea"]}}).text
    assert restored("external").reply("Oslo").text == "Told: Oslo"
    assert restored("member", "leader").resume(YES).text.endswith("Told: Told: Refunded.")
    turn = restored("turn", "office")
    turn.resume({"decision": "override", "reply": "Dear Zoë."})
    assert "Draft 3: Dear Zoë." in str(turn.messages)
    url = f"/api/pauses/{pauses('open')['quorum']['id']}/answer"
    server.http_as("alan", "manager").post(
        url, json={"status": "resolved", "payload": YES}
    ).raise_for_status()
    eventually(lambda: pauses("all")["quorum"]["status"] == "succeeded")

    assert effects == [("refund", "A1", 10), ("unlock", "ada", "1234"), ("refund", "T1", 3), ("wire", 500)]
    assert server.verify("office")["ok"]
    for agent, earlier in before.items():
        since = {"agent": agent, "count": earlier["count"], "head": earlier["head"]}
        assert server.http.get("/api/audit/verify", params=since).json()["ok"]


@pytest.mark.parametrize("export", sorted(path.name for path in FORMATS.glob("*.export.json")))
def test_a_stored_export_verifies_and_reads(export, capsys):
    assert main(["audit", "verify", str(FORMATS / export)]) == 0
    assert main(["audit", "--file", str(FORMATS / export)]) == 0
    assert "refund" in capsys.readouterr().out


def test_format_2s_policies_grants_halts_and_keys_carry_over(database, serve):
    load(database, "0002-governed")
    effects = []
    server = serve(*governed.agents(effects), jwt_secret=SECRET, **governed.SETTINGS)
    admin = server.http_as("root", "admin")

    def pause(thread_id):
        return server.http.get("/api/pauses", params={"status": "all", "threadId": thread_id}).json()[
            "pauses"
        ][0]

    def approve(pause_id, *person):
        answer = {"status": "resolved", "payload": YES}
        server.http_as(*person).post(f"/api/pauses/{pause_id}/answer", json=answer).raise_for_status()
        eventually(lambda: not admin.get("/api/admin/threads").json()["threads"])

    def say(name, **arguments):
        return server.page().say(ask(name, **arguments))

    def deploy(key, version):
        body = {"tool": "deploy", "arguments": {"version": version}, "key": key}
        return server.http.post("/api/agents/box/calls", json=body).json()

    # An upgrade is no restore, and the admin's halt stands.
    assert [(halt["tool"], halt["reason"]) for halt in admin.get("/api/halts").json()["halts"]] == [
        ("wire", "The bank is down.")
    ]
    assert say("wire", amount=2).results[0].startswith("Cancelled (halted)")

    # Calls from before the upgrade count as repeats, and the unknown one holds its basis.
    for order, amount, earlier in [("lost", 20, "unknown"), ("A1", "19.9", "open")]:
        [interrupt] = say("refund", order=order, amount=amount).interrupts
        assert [each["status"] for each in interrupt["metadata"]["pausepoint"]["repeats"]] == [earlier]
    approve(pause("behind")["id"], "lee", "lead")
    assert pause("behind")["blockedBy"] == pause("lost")["toolCallId"]
    approve(pause("open")["id"], "lee", "lead")
    approve(pause("staged")["id"], "fay", "finance")

    # The grant has 8 of its budget left.
    assert [bool(say("tip", amount=amount).interrupts) for amount in (9, -1, 8, 1)] == [
        True,
        True,
        False,
        True,
    ]

    assert (deploy("done", "1.9")["status"], deploy("done", "2.0")["code"]) == ("succeeded", "key_reused")
    waiting = deploy("waiting", "1.10")
    approve(waiting["pauseId"], "ada")
    assert effects == [
        ("refund", "A1", Decimal("19.90")),
        ("refund", "B2", 600),
        ("tip", 8),
        ("deploy", "1.10", waiting["id"]),
    ]
    assert server.verify("shop")["ok"] and server.verify("box")["ok"]
    assert server.http.get("/api/audit/records", params={"status": "allowed"}).json()["records"][-1]["erased"]
