"""The peers' agent, as Pausepoint declares it."""

import os
import sys
import time
from pathlib import Path

from pausepoint import Agent, tool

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

if path := os.environ.get("LOCK_TIMES"):
    from sqlalchemy import Pool, event

    from pausepoint.store import chap

    times = Path(path).open("a", buffering=1)  # noqa: SIM115

    def lock(connection, workspace, really=chap.lock):
        meta = really(connection, workspace)
        connection.info["locked_at"] = time.perf_counter()
        return meta

    chap.lock = lock

    @event.listens_for(Pool, "reset")
    def committed(connection, record, state):
        if locked_at := record.info.pop("locked_at", None):
            print(time.perf_counter() - locked_at, file=times)
