"""What the demo agents' offline rules share."""

from pausepoint.models import Prompt, Reply, call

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
