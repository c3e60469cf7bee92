import re

import pytest
from jsonschema import Draft202012Validator

from pausepoint.models.tools import legal_name, legal_parameters

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
CARD = {"properties": {"kind": {"const": "card"}, "last4": TEXT}, "required": ["kind", "last4"]}
BANK = {"properties": {"kind": {"const": "bank"}, "iban": TEXT}, "required": ["kind", "iban"]}


def test_names_become_legal_and_stay_distinct():
    names = ["a_b", "a.b", "a b", "2fa", "-x", "退款", "订单", "", "x" * 64, "x" * 65, "x" * 66, "a\n"]
    legal = [legal_name(name) for name in names]
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in legal)
    assert (len(set(legal)), legal[0], legal[8]) == (len(names), "a_b", "x" * 64)


@pytest.mark.parametrize(
    ("schema", "required"),
    [
        ({"oneOf": [CARD, BANK]}, ["kind"]),
        (
            {"anyOf": [{"$ref": "#/$defs/c"}, {"$ref": "#/$defs/b"}], "$defs": {"c": CARD, "b": BANK}},
            ["kind"],
        ),
        ({"allOf": [{"oneOf": [CARD, BANK]}, {"required": ["amount"]}]}, ["kind", "amount"]),
        (
            {
                "$ref": "#/definitions/a",
                "definitions": {"a": {"oneOf": [CARD, BANK, {"$ref": "#/definitions/a"}]}},
            },
            [],
        ),
    ],
)
def test_alternatives_at_the_top_become_one_object_that_takes_each(schema, required):
    legal = legal_parameters(schema)
    assert not {"oneOf", "anyOf", "allOf", "$ref"} & set(legal)
    assert (legal["type"], legal["required"], set(legal["properties"])) == (
        "object",
        required,
        {"kind", "last4", "iban"},
    )
    for arguments in ({"kind": "card", "last4": "4242"}, {"kind": "bank", "iban": "DE1"}):
        Draft202012Validator(legal).validate({"amount": 1, **arguments})


def test_the_model_is_told_which_fields_go_together():
    assert "(kind, last4) or (kind, iban)" in legal_parameters({"oneOf": [CARD, BANK]})["description"]


def test_every_array_gets_items_and_nothing_else_changes():
    pair = {"type": "array", "prefixItems": [TEXT, NUMBER]}
    plain = {
        "items": {"type": "array", "items": TEXT, "default": [{"type": "array"}]},
        "either": {"oneOf": [TEXT]},
    }
    schema = {"type": "object", "properties": {"pair": pair, **plain}}
    assert legal_parameters(schema) == {
        "type": "object",
        "properties": {"pair": pair | {"items": {}}, **plain},
    }
    assert "items" not in pair


@pytest.mark.parametrize("junk", [None, 1, "x", [], [True], {"$ref": 1}])
def test_a_page_s_malformed_schema_raises_nothing(junk):
    keywords = ["oneOf", "allOf", "$ref", "properties", "required", "$defs", "items", "description"]
    assert legal_parameters(dict.fromkeys(keywords, junk))["type"] == "object"
