"""Values on their way to an MCP server and back."""

import json
from uuid import UUID

import pytest

from pausepoint import jsonvalue
from pausepoint.agents.json_text import leniently
from pausepoint.agents.mcp.connection import _Lines
from pausepoint.agents.mcp.tool import Schema
from pausepoint.errors import InvalidValue
from pausepoint.policy import values
from pausepoint.policy.conditions import Comparison
from tests.agents.mcp.fake import listed
from tests.agents.mcp.proposing import YES, proposing

LONG = "1.234567890123456789"
EITHER = {"anyOf": [{"type": "number"}, {"type": "string"}]}
INTEGER, TEXT = {"type": "integer"}, {"type": "string"}


def read(schema, value):
    checked = Schema({"type": "object", "properties": {"x": schema}})
    return leniently(checked.check, {"x": value}, checked.json)[0]


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        (INTEGER, "1", '{"x":1}'),
        ({"type": "number"}, LONG, f'{{"x":{LONG}}}'),
        ({"type": "boolean"}, "true", '{"x":true}'),
        ({"type": "boolean"}, "False", '{"x":false}'),
        ({"enum": [1, 2]}, "2", '{"x":2}'),
        ({"type": ["integer", "null"]}, "null", '{"x":null}'),
        ({"type": "array", "items": INTEGER}, '["1", 2]', '{"x":[1,2]}'),
        ({"type": "object", "additionalProperties": INTEGER}, {"a": "1"}, '{"x":{"a":1}}'),
        (EITHER, "1", '{"x":"1"}'),
        (TEXT, None, "{}"),
        ({"enum": ["a"]}, None, "{}"),
        ({"type": "object", "properties": {"note": TEXT}}, {"note": None}, '{"x":{}}'),
        ({"type": ["string", "null"]}, None, '{"x":null}'),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, '{"x":null}'),
        ({"multipleOf": 0.1}, 0.1 + 0.2, '{"x":0.30000000000000004}'),
        ({"multipleOf": 0.01}, 123456789012.34, '{"x":123456789012.34}'),
    ],
)
def test_arguments_are_read_as_the_schema_means_them(schema, sent, meant):
    assert jsonvalue.dumps(read(schema, sent)) == meant


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        *((INTEGER, text) for text in ("1.5", "007", "1,000", "true", "", "1e999")),
        *(({"type": "boolean"}, text) for text in ("1", "yes")),
        ({"type": "object", "properties": {"note": TEXT}, "required": ["note"]}, {"note": None}),
        ({"multipleOf": 0.01}, 19.995),
        ({"multipleOf": 0.01}, 10**400),
        ({"multipleOf": 5}, 10**30 + 1),
    ],
)
def test_what_has_no_one_meaning_is_refused(schema, sent):
    with pytest.raises(InvalidValue):
        read(schema, sent)


def test_every_price_is_a_multiple_of_a_cent():
    prices = [cents / 100 for cents in range(10_000)]
    assert read({"items": {"multipleOf": 0.01}}, prices) == {"x": prices}


@pytest.mark.parametrize(
    ("schema", "sent", "holds"),
    [
        (EITHER, "1000", True),
        (EITHER, "99.5", False),
        (EITHER, 1000, True),
        (EITHER, "1_000", None),
        (TEXT, "5", None),
    ],
)
def test_a_condition_goes_by_value_where_the_schema_allows_a_number(schema, sent, holds):
    whole = {
        "properties": {"line": {"$ref": "#/$defs/Line"}},
        "$defs": {"Line": {"properties": {"x": schema}}},
    }
    arguments = values.by_schema(whole, {"line": {"x": sent}})
    assert Comparison(("line", "x"), "above", 900).holds(arguments) is holds


def test_a_rule_orders_amounts_by_value_and_cannot_mistake_an_id():
    arguments = values.by_schema(
        {"additionalProperties": EITHER}, {"a": "1000", "b": "900", "id": str(UUID(int=1))}
    )
    assert arguments["a"] > arguments["b"] and arguments["a"] == "1000"
    with pytest.raises(TypeError):
        assert arguments["id"] == UUID(int=1)


def test_a_number_reaches_the_card_the_record_and_the_server_with_its_digits(serve, fake):
    agent = proposing(
        "refund", jsonvalue.loads(f'{{"amount": {LONG}, "act": {{"echo": true}}}}'), fake.server()
    )
    page = serve(agent).page()
    [interrupt] = page.say("go").interrupts
    other = serve(proposing("refund", {}, fake.server()))
    assert f'"amount":{LONG}' in other.http.get(f"/api/pauses/{interrupt['id']}").text
    assert page.clone(other).resume(YES).results == [LONG]
    assert f'"amount":{LONG}' in other.http.get("/api/audit/records").text and other.verify()["ok"]


def test_half_an_emoji_in_a_description_or_a_result_is_replaced(serve, fake):
    fake.offer(listed("refund", description="Pays \ud83d"))
    agent = proposing("refund", {"act": {"cut": True}}, fake.server())
    page = serve(agent).page()
    page.say("go")
    assert page.resume(YES).results == ["\ufffd😀 \\ud83d \ufffd"]
    assert agent.model.prompts[0].tools[0].description == "Pays \ufffd"


@pytest.mark.parametrize("ascii_only", [True, False])
def test_a_chunk_may_end_anywhere(ascii_only):
    data = (json.dumps("é😀\\", ensure_ascii=ascii_only) + "\r\n").encode() * 2
    for cut in range(len(data)):
        lines = _Lines()
        assert (lines.decode(data[:cut]) + lines.decode(data[cut:])).encode() == data
