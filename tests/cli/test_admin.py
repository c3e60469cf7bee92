import asyncio
import json

from tests.support.server import SECRET
from tests.support.shop import REFUND, Shop
from tests.support.waiting import eventually, in_background


def test_a_halt_refuses_approvals_until_it_is_lifted(desk, run):
    shop = Shop(REFUND)
    server = desk(shop.agent, jwt_secret=SECRET, admin_role="ops")
    ada, ops = ("--token", server.token("ada")), ("--token", server.token("olu", "ops"))
    [pause] = server.client().send("refund").pauses
    halt = ["halt", "shop", "--tool", "refund"]

    assert "Nothing was halted" in run(*halt, *ops, status=1)
    assert "Name the agent" in run("halt", "--reason", "Fraud.", *ops, status=1)
    assert "role ops" in run(*halt, "--reason", "Fraud.", *ada, status=1)
    assert "shop/refund was halted by olu" in run(*halt, "--reason", "Fraud.", *ops)
    assert json.loads(run("halt", "--json", *ada))["reason"] == "Fraud."
    assert "Fraud." in run("approve", pause.id, *ada, status=1)
    assert shop.effects == []

    assert run(*halt, "--lift", *ops) == "Nothing is halted.\n"
    run("approve", pause.id, *ada)
    eventually(lambda: shop.effects)


def test_an_admin_cancels_another_user_s_run_and_pause(desk, run, monkeypatch):
    async def never(prompt):
        await asyncio.Event().wait()

    shop = Shop(REFUND, never)
    server = desk(shop.agent, jwt_secret=SECRET, admin_role="ops")
    monkeypatch.setenv("PAUSEPOINT_TOKEN", server.token("olu", "ops"))
    [pause] = server.client().send("refund").pauses
    assert (run("runs"), run("inbox")) == ("Nothing is running.\n", "No pauses.\n")
    thinking = in_background(lambda: server.client().send("think", "t1"))
    eventually(lambda: len(shop.model.prompts) == 2)

    assert run("runs").split() == ["AGENT", "OWNER", "THREAD", "shop", "ada", "t1"]
    run("runs", "--cancel", "shop", "ada", "t1")
    assert thinking.result().cancelled
    assert pause.id in run("inbox", "--everyone")
    assert "Cancelled by olu" in run("cancel", pause.id)
