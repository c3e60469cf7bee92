from contextlib import aclosing

import pytest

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
