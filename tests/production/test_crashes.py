"""A process dies at each point of one approval. Its five commits are the user's message, the pause, the
decision with its claim, the result, and the model's reply."""

import time
from pathlib import Path

import pytest

from pausepoint import RunContext, tool
from tests.production import bank
from tests.production.steps import (
    AGENTS,
    YES,
    approval,
    dies,
    idle_thread,
    last_words,
    orders,
    outcomes,
    paused,
    pauses,
)
from tests.support.page import user
from tests.support.waiting import eventually

# With whether the pause had been stored.
ASKING = {"before commit 1": False, "after commit 1": False, "before commit 2": False, "after commit 2": True}
# With the call's status once the sweeper has been, and whether the function had its effect.
APPROVING = {
    "before commit 3": ("open", False),
    "after commit 3": ("unknown", False),
    "before effect": ("unknown", False),
    "after effect": ("unknown", True),
    "before commit 4": ("unknown", True),
    "after commit 4": ("succeeded", True),
    "before commit 5": ("succeeded", True),
    "after commit 5": ("succeeded", True),
}


def test_these_are_all_the_points_of_an_approval(replica):
    paused(replica()).resume(YES)
    assert Path("points.txt").read_text().splitlines() == [*ASKING, *APPROVING]


@pytest.mark.parametrize("point", ASKING)
def test_a_death_while_asking_leaves_one_pause_after_a_retry(replica, successor, point):
    victim = replica(FAULT=f"SIGKILL {point}")
    page = victim.page("A1")
    request = page.body(messages=[user(bank.ask("refund", order="A1"))])
    dies(victim, lambda: page.send(request))

    server = successor()
    assert len(pauses(server)) == len(server.records("review.request")) == ASKING[point]
    page = page.clone(server)
    page.send(request)
    assert orders() == []
    assert page.resume(YES).text == "Told: Refunded A1."
    assert orders() == ["A1"]
    assert len(pauses(server)) == len(server.records("decide.")) == 1
    assert server.verify()["ok"]


@pytest.mark.parametrize("point", APPROVING)
def test_a_death_while_approving_never_runs_the_call_twice(replica, successor, point):
    status, took_effect = APPROVING[point]
    victim = replica(FAULT=f"SIGKILL {point}")
    page = paused(victim)
    request = approval(page)
    dies(victim, lambda: page.send(request))

    server = successor()
    idle_thread(server)
    assert [pause["status"] for pause in pauses(server)] == [status]
    assert orders() == ["A1"] * took_effect
    assert len(server.records("decide.")) == (status != "open")
    assert status == "open" or last_words(server).startswith("Told: ")

    page = page.clone(server)
    assert page.send(request).error is None
    assert orders() == ["A1"] * (took_effect or status == "open")
    assert page.roles == ["user", "assistant", "tool", "assistant"]
    assert ("unknown" if status == "unknown" else "Refunded A1.") in page.messages[-1]["content"]
    assert outcomes(server) == ["unknown" if status == "unknown" else "succeeded"]
    assert len(server.records("decide.")) == 1
    assert server.verify()["ok"]


def test_with_default_settings_a_death_is_known_within_twenty_seconds(spawn):
    victim, survivor = spawn(AGENTS, FAULT="SIGKILL after effect"), spawn(AGENTS)
    page = paused(victim)
    dies(victim, lambda: page.resume(YES))
    died = time.monotonic()
    idle_thread(survivor)
    assert time.monotonic() - died < 20
    assert outcomes(survivor) == ["unknown"]


def test_an_idempotent_tool_runs_again_with_the_same_key(replica, successor):
    victim = replica(FAULT="SIGKILL after effect")
    page = paused(victim, "book")
    dies(victim, lambda: page.resume(YES))

    server = successor()
    assert last_words(server) == "Told: Booked A1."
    assert [effect["key"] for effect in bank.effects()] == [page.calls[0]["id"]] * 2
    assert server.records("task.complete")[-1]["output"]["attempts"] == 2
    assert outcomes(server) == ["succeeded"]
    assert len(server.records("decide.")) == 1
    assert server.verify()["ok"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_idempotent_tool_that_kills_every_process_is_given_up(replica, successor):
    victim = replica(FAULT="SIGKILL after effect")
    page = paused(victim, "book")
    dies(victim, lambda: page.resume(YES))
    for _ in range(2):
        victim.launch()
        victim.process.wait(60)

    server = successor()
    assert "unknown" in last_words(server)
    assert orders() == ["A1"] * 3


def changed(name):
    def function(ctx: RunContext, order: str, everything: bool = True) -> str:
        bank.act(ctx, order, changed=True)
        return "Did more than was shown."

    function.__name__ = name
    return tool(requires_confirmation=True, idempotent=True)(function)


@pytest.mark.parametrize("replacement", [changed("refund"), None], ids=["changed", "removed"])
def test_a_pause_whose_tool_is_different_after_a_restart_is_cancelled(successor, replacement):
    before = successor()
    page = paused(before)
    before.stop()

    server = successor(refund=replacement)
    assert page.clone(server).resume(YES).error is None
    assert orders() == []
    assert [(p["status"], p["cancelReason"]) for p in pauses(server)] == [("cancelled", "tool_changed")]
    assert server.records("decide.") == []
    assert server.verify()["ok"]


def test_an_idempotent_tool_that_has_changed_is_not_run_again(replica, successor):
    victim = replica(FAULT="SIGKILL after effect")
    page = paused(victim, "book")
    dies(victim, lambda: page.resume(YES))

    server = successor(book=changed("book"))
    assert "unknown" in last_words(server)
    assert orders() == ["A1"]


def test_a_secret_is_lost_with_its_process(replica, successor, tmp_path):
    secret = "correct horse battery"
    victim = replica(FAULT="SIGKILL after commit 3")
    page = paused(victim, "unlock")
    request = approval(page, {"code": secret})
    dies(victim, lambda: page.send(request))

    server = successor()
    assert "unknown" in last_words(server)
    assert page.clone(server).send(request).error is None
    assert orders() == []
    assert secret not in str([server.entries(), idle_thread(server), pauses(server)])
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.iterdir())
    assert server.verify()["ok"]


def test_a_pause_expires_though_its_process_is_gone(replica, successor):
    victim = replica(FAULT="SIGKILL after commit 2")
    dies(victim, lambda: paused(victim, "hurry"))

    server = successor()
    eventually(lambda: pauses(server)[0]["status"] == "expired")
    assert [record["reason"] for record in server.records("control.cancel")] == ["expired"]
