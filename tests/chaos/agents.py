"""A refund that takes a moment, so that faults land before, inside and after its effect."""

import json
import random
import time

from pausepoint import Agent, RunContext, tool
from pausepoint.testing import ScriptedModel, call


@tool(requires_confirmation=True)
def refund(ctx: RunContext, order: str) -> str:
    pace = random.Random(order)
    time.sleep(pace.uniform(0, 0.15))
    with open("effects.jsonl", "a") as effects:
        effects.write(json.dumps({"order": order, "call": ctx.tool_call_id}) + "\n")
    time.sleep(pace.uniform(0, 0.15))
    return "Refunded."


def respond(prompt):
    last = prompt.messages[-1]
    return "Done." if last["role"] == "tool" else call("refund", order=last["content"])


bank = Agent(name="bank", model=ScriptedModel(then=respond), tools=[refund])
