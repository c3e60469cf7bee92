import os

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from agno.os.interfaces.agui import AGUI
from agno.tools import tool
from refunds import pay


@tool(requires_confirmation=True)
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return pay(order, amount)


def look_up(order: str) -> str:
    """Look an order up."""
    return f"{order} is paid"


agent = Agent(
    name="support",
    model=OpenAIChat(id="scripted"),
    instructions="Help the customer.",
    tools=[refund, look_up],
    db=SqliteDb(db_file="agno.db"),
    add_history_to_context=True,
    # The other servers give the model the whole thread. agno's default is its last three runs.
    num_history_runs=int(os.environ.get("AGNO_HISTORY_RUNS", "10000")),
    telemetry=False,
)
app = AgentOS(agents=[agent], interfaces=[AGUI(agent=agent)], telemetry=False).get_app()
