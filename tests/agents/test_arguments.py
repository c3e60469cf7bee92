"""The function gets what the card showed, as the types that it declared."""

import enum
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    Base64Str,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    RootModel,
    field_validator,
)

from pausepoint import Agent, ClientError, testing, tool
from pausepoint.testing import ScriptedModel, call
from tests.support.shop import YES

Cents = Annotated[int, Field(le=100), AfterValidator(lambda euros: euros * 100)]


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    sku: str = Field(alias="SKU")
    price: int

    @field_validator("price")
    @classmethod
    def to_cents(cls, euros):
        return euros * 100


class Card(BaseModel):
    method: Literal["card"]


class Cash(BaseModel):
    method: Literal["cash"]


@dataclass
class Fee:
    amount: Cents


def paused(client):
    return client.send("go").pauses[0]


def serving(annotation, proposed, received):
    def act(value, note: str = "none"):
        received.append((value, note))

    act.__annotations__["value"] = annotation
    model = ScriptedModel(call("act", value=proposed), then="Done.")
    return testing.serve(Agent("a", model=model, tools=[tool(requires_confirmation=True)(act)]))


@pytest.mark.parametrize(
    ("annotation", "proposed", "shown", "expected"),
    [
        (Cents, 10, 1000, 1000),
        (list[Cents] | None, [1], [100], [100]),
        (dict[int, Cents], {"1": 2}, {"1": 200}, {1: 200}),
        (Line, {"SKU": "a", "price": 3}, {"SKU": "a", "price": 300}, Line(SKU="a", price=3)),
        (RootModel[Cents], 2, 200, RootModel[Cents](2)),
        (Fee, {"amount": 4}, {"amount": 400}, Fee(400)),
        (Card | Cash, {"method": "cash"}, {"method": "cash"}, Cash(method="cash")),
        (int | str, "10", "10", "10"),
        (Decimal, "19.90", "19.90", Decimal("19.90")),
        (
            datetime,
            "2026-01-02T03:04:05+00:00",
            "2026-01-02T03:04:05Z",
            datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
        ),
        (
            tuple[Colour, Path, UUID],
            ["red", "a/b", "0" * 32],
            ["red", "a/b", str(UUID(int=0))],
            (Colour.RED, Path("a/b"), UUID(int=0)),
        ),
        (set[int], [1, 1], [1], {1}),
        (int, 2**70, 2**70, 2**70),
        (Any, {"__proto__": [1.5]}, {"__proto__": [1.5]}, {"__proto__": [1.5]}),
    ],
)
def test_a_value_is_validated_once(annotation, proposed, shown, expected):
    received = []
    with serving(annotation, proposed, received) as client:
        pause = paused(client)
        client.resume(pause.approve())
    assert pause.arguments == {"value": shown, "note": "none"}
    assert received == [(expected, "none")] and type(received[0][0]) is type(expected)


def test_an_edit_leaves_the_other_values_as_they_were_shown():
    received = []
    with serving(Cents, 10, received) as client:
        client.resume(paused(client).approve(edited_args={"value": 1000, "note": "checked"}))
    assert received == [(1000, "checked")]


def test_an_edit_is_tidied_and_what_it_leaves_out_takes_its_default():
    received = []
    with serving(Annotated[str, AfterValidator(str.strip)], "a", received) as client:
        client.resume(paused(client).approve(edited_args={"value": " b "}))
    assert received == [("b", "none")]


@pytest.mark.parametrize(
    ("annotation", "proposed", "edit"),
    [(Cents, 10, 9), (Line, {"SKU": "a", "price": 3}, {"SKU": "b", "price": 300})],
)
def test_an_edit_that_the_tool_would_convert_is_refused(annotation, proposed, edit):
    received = []
    with (
        serving(annotation, proposed, received) as client,
        pytest.raises(ClientError, match="converts this value"),
    ):
        client.resume(paused(client).approve(edited_args={"value": edit}))
    assert received == []


def test_a_value_that_cannot_be_shown_as_it_would_run_is_never_offered():
    received = []
    with serving(Annotated[int, PlainSerializer(lambda cents: cents // 100)], 1000, received) as client:
        assert client.send("go").pauses == []
    assert received == []


def test_parameters_may_have_names_that_pydantic_reserves():
    def find(json: str, _id: int, model_config: bool = False, schema: int = Field(3, ge=1)):
        return [json, _id, model_config, schema]

    with testing.serve(
        Agent("a", tools=[find]), model=ScriptedModel(call("find", json="j", _id=1), "Done.")
    ) as client:
        assert client.send("go").tool_results == ['["j",1,false,3]']


class Sms(BaseModel):
    to: Annotated[str, Field(pattern=r"^\+\d+$")]


class Email(BaseModel):
    to: str


class Seats(BaseModel):
    numbers: set[int]


class Bill(BaseModel):
    tip: Decimal = 0


class Size(enum.Enum):
    SMALL = "small"


class Cup(BaseModel):
    model_config = ConfigDict(use_enum_values=True)
    size: Size


@pytest.mark.parametrize(
    ("annotation", "sent", "wanted"),
    [
        (Sms | Email, {"to": "ada@example.com"}, Email(to="ada@example.com")),
        (Seats, {"numbers": [7, 15]}, Seats(numbers={7, 15})),
        (Bill, {}, Bill()),
        (Cup, {"size": "small"}, Cup(size="small")),
    ],
    ids=["union", "set", "decimal", "enum"],
)
def test_the_function_gets_what_pydantic_validated(serve, annotation, sent, wanted):
    got = []

    def act(value):
        got.append(value)

    act.__annotations__["value"] = annotation
    model = ScriptedModel(call("act", value=sent), then="Done.")
    page = serve(Agent("shop", model=model, tools=[tool(requires_confirmation=True)(act)])).page()
    assert page.say("Go").interrupts
    page.resume(YES)
    assert got == [wanted]


def test_a_tool_that_cannot_pause_takes_any_value_that_pydantic_can_make():
    def show(text: Base64Str, price: Cents, limit: float = math.inf) -> str:
        return f"{text} {price} {limit}"

    model = ScriptedModel(call("show", text="aGk=", price=1), "Done.")
    with testing.serve(Agent("a", tools=[show]), model=model) as client:
        assert client.send("go").tool_results == ["hi 100 inf"]


class Address(BaseModel):
    city: str | None = None
    country: str = "DE"


class Changes(BaseModel):
    model_config = ConfigDict(extra="allow")
    email: str | None = None
    phone: str | None = Field(None, alias="Phone")
    newsletter: bool = False
    tags: list[str] = Field(default_factory=list)
    home: Address = Field(default_factory=Address)
    others: dict[str, list[Address]] = {}


@pytest.mark.parametrize(
    "sent",
    [
        {"email": "ada@example.com"},
        {"Phone": None, "newsletter": False, "tags": [], "extra": 1},
        {"home": {"city": "Ulm"}, "others": {"work": [{}, {"country": "DE"}]}},
    ],
)
def test_a_field_that_was_not_set_is_neither_shown_nor_set(sent):
    received = []
    with serving(Changes | None, sent, received) as client:
        pause = paused(client)
        client.resume(pause.approve())
    [(changes, _)] = received
    assert pause.arguments["value"] == changes.model_dump(exclude_unset=True, by_alias=True) == sent
    assert changes == Changes(**sent) and changes.model_fields_set == Changes(**sent).model_fields_set


def test_an_edit_sets_only_what_it_names():
    received = []
    with serving(Changes, {"email": "a"}, received) as client:
        client.resume(paused(client).approve(edited_args={"value": {"Phone": "1"}}))
    assert received[0][0].model_dump(exclude_unset=True) == {"phone": "1"}


class Ticket(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    internal: bool = Field(False, exclude=True)


def test_a_default_that_is_made_afresh_is_shown_and_is_what_runs():
    received = []
    with serving(list[Ticket], [{}], received) as client:
        pause = paused(client)
        client.resume(pause.approve())
    assert pause.arguments["value"] == [{"id": str(received[0][0][0].id)}]


def test_a_field_that_the_card_would_hide_is_refused():
    with serving(Ticket, {"internal": True}, []) as client:
        assert client.send("go").pauses == []
