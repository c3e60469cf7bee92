"""Context providers: a file, the clock, and one of the agent's own."""

import re
from collections.abc import Sequence
from pathlib import Path

from pausepoint import Agent, FileProvider, RunContext, TimeProvider
from pausepoint.demo.rules import ANYTHING, offline_says
from pausepoint.models import OfflineModel, Prompt, Reply, Rule

_INSTRUCTIONS = (
    "You answer a shop's customers. Use only the facts that you are given, and say when you lack one."
)


class Customer:
    async def provide(self, ctx: RunContext, messages: Sequence[object]) -> str:
        return f"The customer is signed in as {ctx.user.id}."


def _recite(match: re.Match[str], prompt: Prompt) -> Reply:
    blocks = prompt.system.removeprefix(_INSTRUCTIONS).strip()
    return offline_says(
        f"I cannot answer questions, but this is the context that I got:\n\n{blocks}\n\n{prompt.trailer}"
    )


def build(offline: bool) -> Agent:
    agent = Agent(
        name="context_providers",
        description="Knows the opening hours, the time and who is asking. Ask whether the shop is open.",
        instructions=_INSTRUCTIONS,
        model=OfflineModel([Rule(ANYTHING, _recite)]) if offline else None,
    )
    agent.providers.register(FileProvider(Path(__file__).with_name("opening_hours.txt")), priority=1)
    agent.providers.register(Customer())
    agent.providers.register(TimeProvider(), placement="end")
    return agent
