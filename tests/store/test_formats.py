"""Databases that earlier formats left behind, in formats/, must migrate and resume."""

import json
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

from pausepoint.store import migrate
from tests.store.formats.agents import agents
from tests.support.server import SECRET
from tests.support.shop import YES
from tests.support.waiting import eventually


def load(database, revision):
    config = Config()
    config.set_main_option("script_location", str(Path(migrate.__file__).with_name("migrations")))
    with database.writing() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, revision)
        schema = MetaData()
        schema.reflect(connection)
        for table, row in json.loads((Path(__file__).parent / "formats" / f"{revision}.json").read_text()):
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
