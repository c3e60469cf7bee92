"""Calling a toolbox from the clients and from the terminal."""

import asyncio
import io
import json
import sys
from decimal import Decimal

import pytest

from pausepoint import (
    Allow,
    Ask,
    AsyncClient,
    Client,
    ClientError,
    Deny,
    OutcomeUnknown,
    Toolbox,
    ToolError,
    tool,
)
from pausepoint.cli import main

ASKS = '{"amount": 500}'


def test_a_number_keeps_its_digits(desk, capsys):
    def weigh(grams: Decimal) -> str:
        return str(grams)

    server = desk(Toolbox("till", [weigh]))
    assert main(["call", "weigh", '{"grams": 1.234567890123456789}', "--key", "k", "--url", server.url]) == 0
    assert capsys.readouterr().out == "1.234567890123456789\n"


@pytest.fixture
def till(desk):
    def rules(ctx, args):
        return Ask() if args["amount"] == 500 else Deny("Too much.") if args["amount"] > 500 else Allow()

    @tool(policy=rules)
    def pay(amount: int) -> str:
        if amount <= 0:
            raise ToolError("Nothing to pay.") if amount == 0 else OutcomeUnknown()
        server.paid.append(amount)
        return f"Paid {amount}."

    server = desk(Toolbox("till", [pay]))
    server.paid = []
    return server


def test_the_exit_status_tells_the_outcomes_apart(till, run):
    for arguments, status, said in [
        ('{"amount": 5}', 0, "Paid 5.\n"),
        ('{"amount": 5}', 0, "Paid 5.\n"),
        ('{"amount": 501}', 3, "Too much."),
        (ASKS, 4, "Waiting for a person: pausepoint inbox pause_"),
        ('{"amount": -1}', 5, "unknown: "),
        ('{"amount": 0}', 6, "Nothing to pay."),
        ('{"amount": "lots"}', 1, "amount"),
        ("{amount: 5}", 1, "not JSON"),
        ("[5]", 1, "a JSON object"),
    ]:
        wait = ["--wait", "0.1"] if status == 4 else []
        assert said in run("call", "pay", arguments, "--key", arguments, *wait, status=status)
    assert till.paid == [5]


def test_a_job_that_is_run_again_gets_the_outcome_of_its_first_call(till, run, monkeypatch):
    job = ["call", "pay", ASKS, "--key", "rent"]
    run(*job, "--wait", "0", status=4)
    pause = json.loads(run("inbox", "--json"))["id"]
    assert 'till, for local from "pausepoint-python"' in run("inbox", pause)
    run("approve", pause)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ASKS.encode("utf-8-sig"))))
    assert run(*job) == run("call", "pay", "-", "--key", "rent") == "Paid 500.\n"
    assert till.paid == [500]


async def test_both_clients_wait_for_one_call(till):
    with Client(till.url) as blocking:
        async with AsyncClient(till.url) as client:
            first = blocking.call("pay", {"amount": 500}, key="rent")
            second = await client.call("pay", {"amount": 500}, key="rent")
            assert (second.id, first.wait(0).status, (await second.wait(0.05)).finished) == (
                first.id,
                "open",
                False,
            )
            waits = asyncio.gather(asyncio.to_thread(first.wait), second.wait())
            await client.answer((await client.pause(first.pause_id)).approve())
            assert [(call.status, call.result) for call in await waits] == [("succeeded", "Paid 500.")] * 2

        assert blocking.call("pay", {"amount": 500}, key="withdrawn").cancel().status == "cancelled"
        assert first.cancel().status == "succeeded"
        with pytest.raises(ClientError) as reused:
            blocking.call("pay", {"amount": 5}, key="rent")
        with pytest.raises(ClientError, match="no agents"):
            blocking.send("hello")
    assert (reused.value.code, till.paid) == ("key_reused", [500])
