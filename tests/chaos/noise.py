"""The neighbour's agent. Its model and tools do the costliest things that the default limits allow or must stop."""

import asyncio
import json
import time

from pausepoint import Agent, RunContext, tool
from pausepoint.models.protocol import CallArguments, CallStart, Text
from pausepoint.settings import Settings

LIMITS = {name: field.default for name, field in Settings.model_fields.items()}
ROWS = json.dumps({"rows": [{"sku": f"A{n}", "count": n} for n in range(3000)]})


@tool
def publish(ctx: RunContext) -> str:
    ctx.state = {"rows": [{"n": n, "text": "x" * 60} for n in range(2000)]}
    for step in range(200):
        ctx.state["step"] = step
        ctx.publish_state()
    return "Published."


@tool(timeout=0.5)
def hang() -> str:
    time.sleep(20)
    return "Woke."


@tool
def dump() -> str:
    return "x" * (LIMITS["max_tool_result_bytes"] - 1024)


@tool(requires_confirmation=True)
def load(rows: list[dict]) -> str:
    return "Loaded."


class Loudmouth:
    async def stream(self, prompt):
        last = prompt.messages[-1]
        wanted = last["content"] if last["role"] == "user" else ""
        while wanted == "babble":
            yield Text("babble " * 150)
            await asyncio.sleep(0)
        counts = {"publish": 1, "hang": 8, "dump": 8, "load": LIMITS["max_calls_per_response"]}
        for index in range(counts.get(wanted, 0)):
            yield CallStart(index, wanted)
            yield CallArguments(index, ROWS if wanted == "load" else "{}")
            await asyncio.sleep(0)
        if wanted not in counts:
            yield Text("Done.")


def agent():
    return Agent(name="noisy", model=Loudmouth(), tools=[publish, hang, dump, load])
