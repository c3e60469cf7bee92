from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from refunds import pay


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return pay(order, amount)


def look_up(order: str) -> str:
    """Look an order up."""
    return f"{order} is paid"


graph = create_agent(
    ChatOpenAI(model="scripted"),
    tools=[refund, look_up],
    system_prompt="Help the customer.",
    middleware=[HumanInTheLoopMiddleware({"refund": True})],
    checkpointer=InMemorySaver(),
)
app = FastAPI()
agent = LangGraphAgent(name="support", graph=graph, emit_interrupt_outcome=True, emit_raw_events=False)
add_langgraph_fastapi_endpoint(app, agent, "/agui")
