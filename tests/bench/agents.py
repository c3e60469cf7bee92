"""The peers' agent, as Pausepoint declares it."""

import sys
from pathlib import Path

from pausepoint import Agent, Toolbox, tool

sys.path.insert(0, str(Path(__file__).parents[1] / "peers" / "apps"))
from refunds import pay


@tool(requires_confirmation=True)
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return pay(order, amount)


def look_up(order: str) -> str:
    """Look an order up."""
    return f"{order} is paid"


support = Agent(name="support", instructions="Help the customer.", tools=[refund, look_up])
payments = Toolbox("payments", [refund])
