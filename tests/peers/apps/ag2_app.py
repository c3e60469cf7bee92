from ag2 import Agent, tool
from ag2.ag_ui import AGUIStream
from ag2.config import OpenAIConfig
from ag2.middleware import approval_required
from fastapi import FastAPI
from refunds import pay


@tool(middleware=[approval_required()])
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return pay(order, amount)


@tool
def look_up(order: str) -> str:
    """Look an order up."""
    return f"{order} is paid"


agent = Agent(
    "support",
    prompt="Help the customer.",
    config=OpenAIConfig(model="scripted", streaming=True),
    tools=[refund, look_up],
)
app = FastAPI()
app.add_route("/agui", AGUIStream(agent, require_resume_proof=True).build_asgi())
