"""The few words of our own that a prompt gains on its way to any provider."""

from pausepoint import jsonvalue
from pausepoint.models.protocol import Prompt

# Heads a client's system or developer message, which is sent with no more authority than the user has.
APPLICATION_NOTE = "[Note from the user's application]"


def instructions(prompt: Prompt) -> str:
    """The system text. It states the output schema, since many servers ignore or refuse a request to enforce one."""
    if prompt.output_schema is None:
        return prompt.system
    schema = jsonvalue.dumps(prompt.output_schema)
    demand = f"Give your final answer as JSON alone, with no other text, matching this JSON Schema:\n{schema}"
    return f"{prompt.system}\n\n{demand}".lstrip()


def context_block(trailer: str) -> str:
    return f"<context>\n{trailer}\n</context>"


def with_error(result: str, error: str | None) -> str:
    if not error:
        return result
    return f"Error: {error}" if result in ("", error) else f"Error: {error}\n\n{result}"
