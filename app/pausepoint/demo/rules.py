"""What the demo agents' offline rules share."""

from pausepoint.models import Prompt, Reply, call

# Matches any message, even one with no words.
ANYTHING = r""


def offline_says(text: str) -> str:
    """Canned words must not pass for a language model's."""
    return f"(Offline model) {text}"


def call_page(prompt: Prompt, name: str, /, **arguments: object) -> Reply:
    """Call a frontend tool, which only some clients have."""
    if any(tool.name == name for tool in prompt.tools):
        return call(name, **arguments)
    return offline_says(f"This needs a page with the frontend tool {name}, such as the AG-UI dojo's.")
