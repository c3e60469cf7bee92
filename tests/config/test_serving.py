"""A file's rules, as callers and approvers meet them."""

import pytest

from pausepoint import jsonvalue
from tests.config.writing import load
from tests.mcp_endpoint.wire import Wire, about, answer, text_of
from tests.support.refunds import records
from tests.support.server import SECRET

TILL = """
[toolboxes.till]
mcp = ["shop"]
tools.lookup.deny.amount.below = 0
tools.peek = { approvers = ["lead"], grantable = true }

[toolboxes.till.tools.refund]
when.amount.at_least = 20
deny.amount.above = 500
stages = [{ approvers = ["lead"] }, { approvers = ["finance"] }]
"""


@pytest.fixture
def server(serve, shop):
    return serve(*load(TILL + shop), jwt_secret=SECRET, mcp_wait_seconds=0)


def test_a_refund_is_allowed_denied_or_passed_through_its_stages(server, fake):
    client = Wire(server.http)
    small, large, staged = (client.call("refund", amount=amount) for amount in (19, 501, 500))
    assert text_of(small) == "done" and "refused when amount is above 500" in text_of(large)

    answer(server.http_as("lee", "lead"), staged)
    assert about(client.fetch(staged, wait=0))["status"] == "open"
    answer(server.http_as("fay", "finance"), staged)
    assert text_of(client.fetch(staged)) == "done"
    assert fake.calls == [("refund", {"amount": 19}), ("refund", {"amount": 500})] and server.verify()["ok"]


def test_a_grant_covers_later_calls(server, fake):
    client = Wire(server.http)
    answer(server.http_as("lee", "lead"), client.call("peek", amount=1), grant={"expiresIn": 60, "uses": 1})

    assert [about(client.call("peek", amount=amount))["status"] for amount in (2, 3)] == ["succeeded", "open"]


@pytest.mark.parametrize(("line", "status"), [("", 403), ("caller_decides = true", 200)])
def test_a_caller_approves_only_where_the_file_says_so(serve, shop, line, status):
    text = f'[toolboxes.till]\nmcp = ["shop"]\ntools.refund.deny.amount.above = 500\n{line}\n{shop}'
    server = serve(*load(text), jwt_secret=SECRET, mcp_wait_seconds=0)
    for tool in ("refund", "peek"):
        url = f"/api/pauses/{about(Wire(server.http).call(tool, amount=1))['pauseId']}/answer"
        assert server.http.post(url, json={"status": "resolved", "payload": True}).status_code == status


def test_a_condition_has_every_digit_of_the_files_number_and_the_callers(serve, shop):
    text = (
        f'[toolboxes.till]\nmcp = ["shop"]\ntools.refund.when.amount.above = 0.10000000000000000002\n{shop}'
    )
    client = Wire(serve(*load(text), mcp_wait_seconds=0).http)
    amounts = jsonvalue.loads("[0.10000000000000000002, 0.10000000000000000003]")

    assert [about(client.call("refund", amount=each))["status"] for each in amounts] == ["succeeded", "open"]


@pytest.mark.parametrize("denial", ["", "deny.amount.above = 500"])
def test_what_a_condition_lets_through_is_on_record_and_asks_after_an_unknown_repeat(serve, shop, denial):
    rules = f'approvers = ["lead"]\nwhen.amount.above = 100\n{denial}'
    text = f'[toolboxes.till]\nmcp = ["shop"]\n[toolboxes.till.tools.refund]\n{rules}\n{shop}'
    server = serve(*load(text), jwt_secret=SECRET, mcp_wait_seconds=0)
    client = Wire(server.http)
    lost, again = (
        client.call("refund", {"pausepoint/key": key, "progressToken": 1}, amount=5, act={"die": True})
        for key in "ab"
    )

    assert (about(lost)["status"], about(again)["status"]) == ("unknown", "open")
    assert server.http.get(f"/api/pauses/{about(again)['pauseId']}").json()["approvers"] == ["lead"]
    record = records(server)[0]
    assert record["status"] == "allowed" and record["argumentsDigest"] and record.get("arguments") is None
    assert server.verify()["ok"]


def test_a_denial_does_not_make_a_repeated_read_stale(server, fake):
    client = Wire(server.http)
    statuses = [about(client.call("lookup", amount=amount))["status"] for amount in (1, 1, -1)]

    assert statuses == ["succeeded", "succeeded", "denied"] and fake.calls == [("lookup", {"amount": 1})] * 2
