"""Facts, stages and grants at the terminal."""

import json
import re
from contextlib import ExitStack

import pytest

from pausepoint import Agent, Ask, Stage, testing, tool
from pausepoint.cli import grants
from pausepoint.errors import InvalidValue
from pausepoint.testing import ScriptedModel, call


@pytest.fixture
def shop(monkeypatch):
    """Serves refunds of these amounts under `ask`. Gives the owner's client, and a list of what was paid."""
    paid = []

    def start(ask, *amounts):
        @tool(policy=lambda ctx, args: ask)
        def refund(order: str, amount: float) -> str:
            paid.append(amount)
            return "Refunded."

        script = [
            line for amount in amounts for line in (call("refund", order="007", amount=amount), "Done.")
        ]
        client = servers.enter_context(
            testing.serve(Agent("shop", model=ScriptedModel(*script), tools=[refund]))
        )
        monkeypatch.setenv("PAUSEPOINT_URL", client.url)
        return client, paid

    with ExitStack() as servers:
        yield start


def token(client):
    return "--token", client.http.headers["authorization"].removeprefix("Bearer ")


def test_stages_are_shown_as_they_pass_and_facts_only_to_those_who_decide(shop, run):
    client, paid = shop(Ask(stages=[Stage(["lead"]), Stage(["finance"], 2)], details={"Paid": 950}), 900)
    lee, fay = (
        token(client.as_user("u1", ["lead"], name="Lee Ito")),
        token(client.as_user("fay", ["finance"])),
    )
    [pause] = client.send("refund").pauses
    owner_sees = run("inbox", pause.id)
    assert (
        "Stage 1 of 2. Waits for someone with the role lead. Then 2 people with the role finance."
        in owner_sees
    )
    # A random id may have these digits in it.
    assert not re.search(r"\b950\b", owner_sees)
    assert "-- Facts from the server, not from the model:\n   Paid: 950\n" in run("inbox", pause.id, *lee)

    out = run("approve", pause.id, *lee)
    assert (
        "Approved by Lee Ito (u1)" in out
        and "Stage 2 of 2. Waits for 2 people with the role finance; 0 so far." in out
    )
    assert "1 so far" in run("approve", pause.id, *fay)
    assert paid == []


def test_a_grant_is_previewed_given_spent_listed_and_ended(shop, run):
    client, paid = shop(Ask(["lead"], grantable=True), 30, 40, 25, 10)
    lee = token(client.as_user("lee", ["lead"]))
    [rejected] = client.send("one").pauses
    run("reject", rejected.id, *lee)
    client.wait(rejected)
    [pause] = client.send("two").pauses
    terms = ["--grant", "8h", "--when", "amount", "at_most", "35", "--when", "order", "equals", "007"]
    approve = ["approve", pause.id, *lee, *terms, "--uses", "5", "--budget", "amount=100"]

    assert "this covers 1; 1 of those was rejected. Nothing was approved." in run(*approve, "--preview")
    assert "--grant" in run("approve", pause.id, "--uses", "5", *lee, status=1)
    assert "nosuch" in run(*approve, "--budget", "nosuch=1", status=1)
    assert paid == []
    assert "Later calls like it are approved" in run(*approve)
    client.wait(pause)
    assert (client.send("three").pauses, paid) == ([], [40, 25])

    listed = run("grants", *lee)
    for line in ("given by lee", 'when order equals "007"', "4 of 5 uses left", "amount: 75 of 100 left"):
        assert line in listed
    assert run("grants", "--end", json.loads(run("grants", "--json"))["id"]) == "No grants.\n"
    assert len(client.send("four").pauses) == 1


def test_the_chat_offers_a_grant_and_shows_its_preview_first(shop, chat):
    client, paid = shop(Ask(grantable=True), 30, 20, 60)
    mistake = ["g", "soon", "", "", ""]
    grant = ["g", "1h", "amount at_most 50", "", "", "", "a"]
    status, out = chat(client, "one", *mistake, *grant, "two", "three")
    assert (status, paid) == (1, [30, 20])
    assert "such as 30m, 8h or 1d, unlike 'soon'" in out and "no earlier such calls" in out


@pytest.mark.parametrize(
    ("when", "budgets", "cause"),
    [
        ([["amount", "under", "5"]], [], "The tests: above"),
        ([["amount"]], [], "an argument, a test and a value"),
        ([["amount", "below", "5"], ["amount", "below", "9"]], [], "given twice"),
        ([], ["amount"], "ARGUMENT=TOTAL"),
        ([], ["amount=1", "amount.a.b=2"], "given twice"),
    ],
)
def test_terms_that_cannot_be_read_are_named(when, budgets, cause):
    with pytest.raises(InvalidValue, match=cause):
        grants.terms({"amount": 1}, "1h", when, None, budgets)
