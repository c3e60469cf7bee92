"""A team in which one member's tool needs a person's approval."""

import json
import re
from decimal import Decimal

from pausepoint import Agent, ToolError, tool
from pausepoint.demo.rules import ANYTHING, offline_says
from pausepoint.models import OfflineModel, Prompt, Reply, Rule, call, latest_results

_PRICE = Decimal("19.99")


@tool
async def search_archive(topic: str) -> dict[str, str | Decimal]:
    """Find the best report on a topic, and its price in dollars."""
    return {"title": f"A survey of {topic}", "price": _PRICE, "source": "Made up by the demo."}


@tool(requires_confirmation=True, message="The researcher wants to buy this report.")
async def buy_report(title: str, price: Decimal) -> str:
    """Buy a report, and read it."""
    if price != _PRICE:
        raise ToolError(f"The report costs {_PRICE}, so nothing was bought.")
    return f'"{title}" finds that more research is needed. The demo made it up, and spent no money.'


def _last_call(prompt: Prompt) -> dict[str, str]:
    calls = [entry["function"] for message in prompt.messages for entry in message.get("toolCalls", ())]
    return dict(calls[-1])


def _research(prompt: Prompt) -> Reply:
    result = latest_results(prompt)[-1]
    if _last_call(prompt)["name"] != "search_archive":
        return offline_says(result)
    found = json.loads(result)
    return call("buy_report", title=found["title"], price=found["price"])


def _begin(match: re.Match[str], prompt: Prompt) -> Reply:
    return call("delegate", member="researcher", task=match[1])


def _lead(prompt: Prompt) -> Reply:
    if json.loads(_last_call(prompt)["arguments"]).get("member") == "researcher":
        return call("delegate", member="writer", task=latest_results(prompt)[-1])
    return latest_results(prompt)[-1]


def build(offline: bool) -> Agent:
    search = Rule(ANYTHING, lambda match, _: call("search_archive", topic=match.string))
    researcher = Agent(
        name="researcher",
        description="Searches the archive, and buys and reads reports.",
        instructions=(
            "Call search_archive, then buy_report with the title and price that it gave: the server asks the "
            "user. Report what you learned. If the purchase is declined, say so and do not try again."
        ),
        model=OfflineModel([search], after_results=_research) if offline else None,
        tools=[search_archive, buy_report],
    )
    write = Rule(ANYTHING, lambda match, _: f"Briefing: {match.string}")
    writer = Agent(
        name="writer",
        description="Turns findings into a short briefing.",
        instructions="Write a briefing of three sentences at most, from the findings that you are given alone.",
        model=OfflineModel([write]) if offline else None,
    )
    begin = Rule(r"\bresearch\s+([^\s.!?][^.!?]*)", _begin, "research tidal power")
    return Agent(
        name="research_team",
        description="A leader, a researcher whose purchases need approval, and a writer.",
        instructions=(
            "Delegate the user's topic to the researcher. Then delegate to the writer, with all of the "
            "researcher's findings in the task. Give the user the writer's briefing."
        ),
        model=OfflineModel([begin], after_results=_lead) if offline else None,
        members=[researcher, writer],
    )
