"""Two releases of a bank, chosen by RELEASE, and an agent for the noisy neighbour.

| Tool | Release 1 | Release 2 |
|---|---|---|
| refund | Gated | Gated |
| book | Gated | Gated, and made idempotent |
| void | Gated | Removed |
| ship | | Added, and gated |
| notify | Not gated | Gated |
| repay | Under a policy, with the order as its basis | The same |

Each takes a moment, so that faults land before, inside and after its effect.
"""

import json
import os
import random
import time
from pathlib import Path

import noise

from pausepoint import Agent, Ask, Deny, RunContext, tool
from pausepoint.testing import call, chunks_of

RELEASE = int(os.environ["RELEASE"])
NOTICES = 3


def declare(name, **options):
    def act(ctx: RunContext, order: str) -> str:
        effect = {"order": order, "call": ctx.tool_call_id, "tool": name, "release": RELEASE}
        if options.get("idempotent"):
            effect["key"] = ctx.idempotency_key
        pace = random.Random(order)
        time.sleep(pace.uniform(0, 0.15))
        with open("effects.jsonl", "a") as effects:
            effects.write(json.dumps(effect) + "\n")
        if name == "repay":
            Path(f"repaid-{order}").touch()
        time.sleep(pace.uniform(0, 0.15))
        return "Done."

    act.__name__ = name
    return tool(**options)(act)


def unless_repaid(ctx, args):
    order = args["order"]
    return Deny("It has been repaid.") if Path(f"repaid-{order}").exists() else Ask(basis=order)


class Teller:
    """A model that calls the tool which the user names, or `refund` if this release has no such tool."""

    async def stream(self, prompt):
        last, reply = prompt.messages[-1], "Done."
        if last["role"] == "user":
            name, order = last["content"].split()
            name = name if any(each.name == name for each in prompt.tools) else "refund"
            reply = [call(name, order=order)]
            if name == "notify":
                reply = [call(name, order=f"{order}/{n}") for n in range(NOTICES)]
        for chunk in chunks_of(reply):
            yield chunk


bank = Agent(
    name="bank",
    model=Teller(),
    tools=[
        declare("refund", requires_confirmation=True),
        declare("book", requires_confirmation=True, idempotent=RELEASE == 2),
        declare("void" if RELEASE == 1 else "ship", requires_confirmation=True),
        declare("notify", requires_confirmation=RELEASE == 2),
        declare("repay", policy=unless_repaid),
    ],
)
noisy = noise.agent()
