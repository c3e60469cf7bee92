"""The default demo agent: one tool for each kind of pause, and one that changes state."""

import json
import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from pausepoint import Agent, RunContext, ask_user, tool
from pausepoint.models import OfflineModel, Prompt, Reply, Rule, call

OUTBOX = Path("outbox.jsonl")


@tool(requires_confirmation=True, message="Send this email?")
def send_email(to: str, subject: str, body: str) -> str:
    """Send an email."""
    with OUTBOX.open("a", encoding="utf-8") as outbox:
        outbox.write(json.dumps({"to": to, "subject": subject, "body": body}) + "\n")
    return f"The email to {to} was written to {OUTBOX}. The demo sends no real mail."


@tool(
    user_input_fields=["code"],
    message="Enter the code from your phone. In the demo, any four digits will do.",
)
def unlock(account: str, code: Annotated[str, Field(pattern=r"^\d{4}$")], minutes: int = 5) -> str:
    """Unlock an account for some minutes."""
    return f"{account} is unlocked for {minutes} minutes."


@tool(external_execution=True)
def get_location() -> None:
    """Get the user's location from their device."""


@tool
async def add_item(ctx: RunContext, item: str) -> str:
    """Add an item to the user's shopping list."""
    ctx.state.setdefault("items", []).append(item)
    return f"Added {item}."


def _email(match: re.Match[str], prompt: Prompt) -> Reply:
    subject = re.search(r"\b(?:about|subject)\b:?\s+(.+?)(?:\s+(?:and|saying|body)\b|$)", match.string)
    body = re.search(r"\b(?:saying|body)\b:?\s+(.+)", match.string)
    return call(
        "send_email",
        to=match[1],
        subject=subject[1] if subject else "Hello",
        body=body[1] if body else "Hello from Pausepoint.",
    )


def _choice(match: re.Match[str], prompt: Prompt) -> Reply:
    options = [{"label": "Tea", "description": "Assam, with milk"}, {"label": "Coffee"}, {"label": "Water"}]
    return call(
        "ask_user",
        questions=[{"question": "What would you like to drink?", "header": "Drink", "options": options}],
    )


_RULES = [
    Rule(r"(?<![\w.+-])([\w.+-]+@[\w-]+(?:\.[\w-]+)+)", _email, "send an email to ada@example.com"),
    Rule(
        r"\bunlock(?:\s+(?:the|my)\b)?(?:\s+account\b)?\s*(\S*)",
        lambda match, _: call("unlock", account=match[1] or "your account"),
        "unlock account ada",
    ),
    Rule(r"\b(?:choose|choice|ask me)\b", _choice, "help me choose a drink"),
    Rule(r"\bwhere am i\b|\blocation\b", lambda *_: call("get_location"), "where am I?"),
    Rule(
        r"\badd\s+(.+?)(?:\s+to\s.*)?$",
        lambda match, _: call("add_item", item=match[1]),
        "add milk to my list",
    ),
]


def build(offline: bool) -> Agent:
    return Agent(
        name="assistant",
        description="Shows each kind of pause: a confirmation, a form, a choice and an external tool.",
        instructions="Help the user with your tools. Call a tool at once: the server asks the user where needed.",
        model=OfflineModel(_RULES) if offline else None,
        tools=[send_email, unlock, ask_user, get_location, add_item],
    )
