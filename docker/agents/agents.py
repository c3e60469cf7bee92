"""The agents that both Compose files serve. Replace them with your own, and restart."""

import os
from decimal import Decimal

from pausepoint import Agent, RunContext, tool
from pausepoint.models import OfflineModel, Rule, call


@tool(requires_confirmation=True, message="Make this refund?")
def refund(ctx: RunContext, order: str, amount: Decimal) -> str:
    """Refund an amount on an order."""
    return f"Refunded {amount:.2f} on order {order} for {ctx.user.id}. This sample moves no money."


# So that there is something to try before PAUSEPOINT_MODEL is set.
offline = OfflineModel(
    [
        Rule(
            r"refund (\d+(?:\.\d+)?) on order (\w+)",
            lambda match, _: call("refund", order=match[2], amount=match[1]),
            example="refund 25 on order A17",
        )
    ]
)

support = Agent(
    name="support",
    instructions="Help the customer with their orders.",
    model=None if os.environ.get("PAUSEPOINT_MODEL") else offline,
    tools=[refund],
)
