from fastapi import FastAPI, Request, Response
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.ui.ag_ui import AGUIAdapter
from refunds import pay

agent = Agent(
    "openai-chat:scripted", instructions="Help the customer.", output_type=[str, DeferredToolRequests]
)


@agent.tool_plain(requires_approval=True)
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return pay(order, amount)


@agent.tool_plain
def look_up(order: str) -> str:
    """Look an order up."""
    return f"{order} is paid"


app = FastAPI()


@app.post("/agui")
async def run(request: Request) -> Response:
    return await AGUIAdapter.dispatch_request(request, agent=agent)
