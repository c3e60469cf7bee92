from contextlib import aclosing

import pytest

from pausepoint.core.rules import Rules, Stage
from pausepoint.policy.results import Allow, Ask, Deny, Waived
from tests.agents.mcp.fake import listed
from tests.config.writing import load

UNREADABLE = [{}, {"a": None}, {"a": [1]}, {"a": {"b": {}}}]


@pytest.mark.parametrize(
    ("when", "asking", "passing"),
    [
        ("a.above = 100", [100.01, 10**400, "5", True], [100, -1, 99.9]),
        ("a.at_least = 0.5", [0.5, 1, False], [0, 0.49]),
        ("a.below = 0", [-1, "1"], [0, 1]),
        ("a.at_most = 0", [0, -0.1], [0.1]),
        ("a.equals = 1", [1, 1.0, True, "2"], [2]),
        ("a.equals = true", [True, 0, "false"], [False]),
        ("a.not_equals = 'EUR'", ["eur", "EUR ", 1], ["EUR"]),
        ("a.one_of = ['x', 'y']", ["x", "y", 1], ["z", "xy"]),
        ("a.not_one_of = [1, 2]", [3, True, "1"], [1, 2.0]),
        ("a.b.above = 1", [{"b": 2}, {"c": 0}, 0], [{"b": 1}]),
        ("a = { above = 100, below = 0 }", [101, -1], [0, 100]),
    ],
)
async def test_a_condition_asks_when_it_holds_or_cannot_be_evaluated(fake, shop, when, asking, passing):
    fake.offer(listed("lookup"), listed("refund", {"a": {}}))
    [agent] = load(f'[agents.x]\nmcp = ["shop"]\ntools.refund.when.{when}{shop}')
    async with aclosing(agent):
        asks = (await agent.current_tools())["refund"].options.predicate

    for arguments in [*UNREADABLE, *({"a": value} for value in asking)]:
        assert await asks(None, arguments) is True, arguments
    for value in passing:
        assert await asks(None, {"a": value}) is False, value


DENIALS = """
[agents.x]
mcp = ["shop"]

[agents.x.tools."*"]
deny.to.one_of = ["${BLOCKED}"]

[agents.x.tools.refund]
stages = [{ approvers = ["lead"] }, { approvers = ["finance"], quorum = 2 }]
expires_in = 60
when.amount.above = 20
deny.amount.above = 500
"""


async def test_denials_come_before_all_other_rules_and_add_up(fake, shop):
    fake.offer(listed("lookup", {"to": {}}), listed("refund", {"amount": {}, "to": {}}), listed("peek"))
    [agent] = load(DENIALS + shop, BLOCKED="hunter2")
    async with aclosing(agent):
        refund, lookup, peek = map((await agent.current_tools()).get, ["refund", "lookup", "peek"])

    async def decide(tool, **arguments):
        return await tool.options.policy(None, arguments)

    assert await decide(refund, to="ada", amount=20) == Waived(
        "Approval is needed only when amount is above 20.", rules=refund.options.policy.otherwise.rules
    )
    assert await decide(refund, to="ada", amount=501) == Deny("A call is refused when amount is above 500.")
    asked = await decide(refund, to="ada", amount=500)
    assert isinstance(asked, Ask) and asked.rules == Rules(stages=(Stage(["lead"]), Stage(["finance"], 2)))
    assert refund.options.rules.expires_in == 60
    for unreadable in ({}, {"amount": "9000"}, {"amount": None}):
        assert (
            "amount is missing or has another type" in (await decide(refund, to="ada", **unreadable)).reason
        )

    blocked = Deny('A call is refused when to is one of ["${BLOCKED}"].')
    assert await decide(refund, to="hunter2", amount=1) == await decide(lookup, to="hunter2") == blocked
    assert isinstance(await decide(lookup, to="ada"), Allow)
    assert peek.options.policy is None


async def test_a_denial_for_every_tool_spares_a_call_without_that_argument(fake, shop):
    fake.offer(listed("lookup", {}), listed("refund", {"amount": {}, "to": {}}))
    [agent] = load(DENIALS + shop, BLOCKED="eve")
    async with aclosing(agent):
        policy = (await agent.current_tools())["lookup"].options.policy

    assert [type(await policy(None, arguments)) for arguments in ({}, {"to": "eve"})] == [Allow, Deny]
