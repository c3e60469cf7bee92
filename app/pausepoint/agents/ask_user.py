"""`ask_user`: the built-in tool with which a model offers a person choices."""

from typing import Annotated, NotRequired

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from pausepoint.agents.function import FunctionTool
from pausepoint.agents.options import ToolOptions
from pausepoint.core.call import Kind
from pausepoint.errors import ToolError

_Text = Annotated[str, Field(min_length=1)]


def _distinct(key: str) -> AfterValidator:
    """An answer names questions and labels by their text, so two that read the same could not be told apart."""

    def check(items: list[dict[str, object]]) -> list[dict[str, object]]:
        if len({item[key] for item in items}) < len(items):
            raise ValueError(f"each {key} must be different")
        return items

    return AfterValidator(check)


class Option(TypedDict):
    label: _Text
    description: NotRequired[str | None]


class Question(TypedDict):
    question: _Text
    header: NotRequired[str | None]
    options: Annotated[list[Option], Field(min_length=1, max_length=100), _distinct("label")]
    multi_select: NotRequired[bool | None]


def _ask_user(
    questions: Annotated[list[Question], Field(min_length=1, max_length=20), _distinct("question")],
) -> str:
    """Ask the user to choose among options. Use it when you need a decision that only they can make."""
    raise ToolError("ask_user is answered by a person, and has no function to call.")


ask_user = FunctionTool(_ask_user, ToolOptions(kind=Kind.USER_FEEDBACK), name="ask_user")
"""Put it in an agent's `tools` to let the model ask multiple-choice questions. The run pauses for the answer."""
