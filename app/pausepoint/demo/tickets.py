"""Structured output: a complaint becomes a validated ticket."""

import re
from typing import Literal

from pydantic import BaseModel

from pausepoint import Agent
from pausepoint.demo.rules import ANYTHING, offline_says
from pausepoint.models import OfflineModel, Prompt, Reply, Rule


class Ticket(BaseModel):
    summary: str
    category: Literal["billing", "bug", "other"]
    urgent: bool


def _triage(match: re.Match[str], prompt: Prompt) -> Reply:
    words = set(re.findall(r"\w+", match.string.lower()))
    billing = words & {"charge", "charged", "invoice", "refund"}
    bug = words & {"broken", "bug", "crash", "crashes", "error"}
    return Ticket(
        summary=offline_says(match.string[:80]),
        category="billing" if billing else "bug" if bug else "other",
        urgent=bool(words & {"urgent", "asap", "immediately"}),
    ).model_dump_json()


def build(offline: bool) -> Agent:
    return Agent(
        name="structured_output",
        description="Turns a complaint into a ticket, which is the run's result.",
        instructions=(
            "Turn the user's message into a support ticket, as JSON: a one-line summary, a category (billing, "
            "bug or other), and whether it is urgent."
        ),
        model=OfflineModel([Rule(ANYTHING, _triage)]) if offline else None,
        output_type=Ticket,
    )
