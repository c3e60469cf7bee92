"""A list or an object that a model wrote as JSON text."""

from typing import Annotated, Any

import pytest
from pydantic import BaseModel, BeforeValidator

from pausepoint import Agent, testing, tool
from pausepoint.errors import InvalidValue
from pausepoint.testing import ScriptedModel, call


class Line(BaseModel):
    sku: str
    sizes: list[int] = []


def taking(annotation):
    def act(value, lines: list[int] = ()): ...

    act.__annotations__["value"] = annotation
    return tool(requires_confirmation=True)(act)


@pytest.mark.parametrize(
    ("annotation", "sent", "meant"),
    [
        (list[Line], '[{"sku": "A"}]', [{"sku": "A"}]),
        (list[Line] | None, ['{"sku": "[1]", "sizes": " [2]"}'], [{"sku": "[1]", "sizes": [2]}]),
        (dict[str, set[int]], '{"a": "[1]"}', {"a": [1]}),
        (tuple[str, list[int]], '["[1]", "[1]"]', ["[1]", [1]]),
        (str, "[1]", "[1]"),
        (list[int] | str, "[1]", "[1]"),
        (Any, "[1]", "[1]"),
    ],
)
def test_text_is_decoded_only_where_text_cannot_be_meant(annotation, sent, meant):
    assert taking(annotation).validate({"value": sent, "lines": "[7]"}) == {"value": meant, "lines": [7]}


@pytest.mark.parametrize("sent", ["[1", "1", "a, b", '{"a": 1}', '["a"]', "[" * 150 + "]" * 150])
def test_other_text_is_still_refused(sent):
    with pytest.raises(InvalidValue, match=r"^value"):
        taking(list[int]).validate({"value": sent})


def test_a_validator_that_reads_the_text_itself_still_gets_it():
    words = Annotated[list[str], BeforeValidator(lambda text: text.split())]
    assert taking(words).validate({"value": "[1, 2]"})["value"] == ["[1,", "2]"]


@pytest.mark.parametrize("gated", [True, False])
def test_the_card_and_the_function_get_the_decoded_value(gated):
    received = []

    @tool(requires_confirmation=gated)
    def order(lines: list[Line]):
        received.append(lines)

    model = ScriptedModel(call("order", lines='[{"sku": "A"}]'), then="Done.")
    with testing.serve(Agent("a", model=model, tools=[order])) as client:
        pauses = client.send("go").pauses
        assert [pause.arguments for pause in pauses] == [{"lines": [{"sku": "A"}]}] * gated
        for pause in pauses:
            client.resume(pause.approve())
    assert received == [[Line(sku="A")]]
