"""Two planners: one asks the page to review its steps, and one publishes its progress as state."""

import asyncio
import json
import re
from typing import Annotated

from pydantic import Field

from pausepoint import Agent, RunContext, tool
from pausepoint.demo.rules import call_page, offline_says
from pausepoint.models import OfflineModel, Prompt, Reply, Rule, call, latest_results

_SECONDS_PER_STEP = 0.3
_STEPS = [
    "Set the goal",
    "List what is needed",
    "Gather the supplies",
    "Do the work",
    "Check the result",
    "Ask for a second opinion",
    "Mend what fell short",
    "Share the outcome",
    "Tidy up",
    "Note the lessons",
]
_PLAN = r"\bplan\b(?:.*?\b(\d{1,3}) steps?\b)?"
_EXAMPLE = "plan a trip to Mars in 5 steps"


@tool
async def run_plan(ctx: RunContext, steps: Annotated[list[str], Field(min_length=1, max_length=20)]) -> str:
    """Show a plan and act out its steps, one by one. Each step is a few words."""
    shown = [{"description": step, "status": "pending"} for step in steps]
    ctx.state["steps"] = shown
    for step in shown:
        ctx.publish_state()
        await asyncio.sleep(_SECONDS_PER_STEP)
        step["status"] = "completed"
    return f"Acted out {len(steps)} steps. The demo does no real work."


def _steps(match: re.Match[str]) -> list[str]:
    return _STEPS[: int(match[1] or 0) or 5]


def _propose(match: re.Match[str], prompt: Prompt) -> Reply:
    steps = [{"description": step, "status": "enabled"} for step in _steps(match)]
    listed = "".join(f"\n{number}. {step}" for number, step in enumerate(_steps(match), 1))
    return call_page(prompt, "generate_task_steps", f"The plan:{listed}", steps=steps)


def _after_review(prompt: Prompt) -> Reply:
    result = latest_results(prompt)[-1]
    try:
        review = json.loads(result)
        if review["accepted"] is not True:
            return offline_says("You rejected the plan.")
        kept = "; ".join(step["description"] for step in review.get("steps", ()))
    except (ValueError, KeyError, TypeError):
        return offline_says(f"The page answered: {result}")
    return offline_says(f"You accepted these steps of my stock plan: {kept or 'none'}.")


def build(offline: bool) -> list[Agent]:
    reviewed = OfflineModel([Rule(_PLAN, _propose, _EXAMPLE)], after_results=_after_review)
    acted = OfflineModel([Rule(_PLAN, lambda match, _: call("run_plan", steps=_steps(match)), _EXAMPLE)])
    return [
        Agent(
            name="human_in_the_loop",
            description="Proposes steps, which the person trims and accepts on the page.",
            instructions=(
                "When asked for a plan, call generate_task_steps once, with as many short imperative steps as "
                'the user wants (five by default), each with the status "enabled". If the user accepts, sum up '
                "only the steps that they kept. If they reject, ask what to change, and do not call it again yet."
            ),
            model=reviewed if offline else None,
        ),
        Agent(
            name="agentic_generative_ui",
            description="Publishes a long tool's progress as state while it runs.",
            instructions=(
                "When asked for a plan, call run_plan once, with as many steps as the user wants (five by "
                "default). The page shows the steps, so do not repeat them: end with one sentence."
            ),
            model=acted if offline else None,
            tools=[run_plan],
        ),
    ]
