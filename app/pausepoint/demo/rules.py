"""What the demo agents' tools and offline rules share."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from pausepoint.models import Prompt, Reply, call

Money = Annotated[Decimal, Field(gt=0, max_digits=12, decimal_places=2)]

# Matches any message, even one with no words.
ANYTHING = r""


def offline_says(text: str) -> str:
    """Canned words must not pass for a language model's."""
    return f"(Offline model) {text}"


def call_page(prompt: Prompt, name: str, in_words: str, /, **arguments: object) -> Reply:
    """Call a frontend tool. A client that lacks it gets the same thing `in_words`."""
    if any(tool.name == name for tool in prompt.tools):
        return call(name, **arguments)
    return offline_says(
        f"{in_words}\n\nA page with the frontend tool {name}, such as the AG-UI dojo's, would draw this."
    )
