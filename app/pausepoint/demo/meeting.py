"""An interrupt that the page answers with a time."""

import re

from pausepoint import Agent, tool
from pausepoint.models import OfflineModel, Prompt, Reply, Rule, call


# The dojo's page sends either a time and its label, or `cancelled`, so each field is optional.
@tool(user_input_fields=["chosen_time", "chosen_label", "cancelled"], message="Pick a time for the meeting.")
async def schedule_meeting(
    topic: str, attendee: str, chosen_time: str = "", chosen_label: str = "", cancelled: bool = False
) -> str:
    """Schedule a meeting. The user picks the time."""
    when = chosen_label or chosen_time
    if cancelled or not when:
        return "The user picked no time, so there is no meeting."
    return f"The meeting with {attendee} about {topic} is set for {when}. The demo keeps no calendar."


def _schedule(match: re.Match[str], prompt: Prompt) -> Reply:
    attendee = re.search(r"\bwith (.+?)(?: (?:to|about|next|on|tomorrow)\b|[.!?]|$)", match.string)
    topic = re.search(r"\b(?:about|discuss|review) ([^.!?]+)", match.string)
    return call(
        "schedule_meeting",
        topic=topic[1] if topic else "next steps",
        attendee=attendee[1] if attendee else "the team",
    )


def build(offline: bool) -> Agent:
    rule = Rule(r"\b(?:book|schedule)\b", _schedule, "book a call with sales about pricing")
    return Agent(
        name="interrupt",
        description="Pauses for the person to pick a meeting's time.",
        instructions=(
            "When asked to book a meeting, call schedule_meeting at once. Never ask for a time: the user picks "
            "it in a form. Then report the result in one sentence."
        ),
        model=OfflineModel([rule]) if offline else None,
        tools=[schedule_meeting],
    )
