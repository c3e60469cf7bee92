"""LangGraph's other ways to pause."""

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_app import graph, refund
from refunds import pay

per_call = create_agent(
    ChatOpenAI(model="scripted"),
    tools=[refund],
    middleware=[HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")],
    checkpointer=InMemorySaver(),
)


class Shop(MessagesState):
    paid: int


def ask_then_pay(state: Shop):
    order = state["messages"][-1].content
    if not interrupt(f"Refund {order}?"):
        return {"messages": [AIMessage("Not refunded")]}
    return {"messages": [AIMessage(pay(order, 10))], "paid": state.get("paid", 0) + 1}


by_hand = StateGraph(Shop).add_node(ask_then_pay).add_edge(START, "ask_then_pay")

app = FastAPI()
for name, served in {
    "defaults": graph,
    "per-call": per_call,
    "by-hand": by_hand.compile(checkpointer=InMemorySaver()),
}.items():
    add_langgraph_fastapi_endpoint(app, LangGraphAgent(name=name, graph=served), f"/agui/{name}")
