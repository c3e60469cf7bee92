"""A server's schemas and results, read without a server."""

import pytest

from pausepoint.agents.mcp.tool import Schema, read_result
from pausepoint.agents.results import structured, to_content
from pausepoint.errors import InvalidValue


def check(schema, value):
    whole = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": schema}}
    Schema(whole).check({"a": value})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": r"^[\p{L} ]+$"}, "Zoë 李", "R2"),
        ({"pattern": r"^(?<twice>.)\k<twice>$"}, "aa", "ab"),
        ({"pattern": r"^\u{1F600}[^]$"}, "\U0001f600\n", "u\n"),
        ({"pattern": r"^\\u{2}$"}, r"\uu", "\x02"),
        ({"patternProperties": {r"^\p{Lu}": {"type": "integer"}}}, {"É": 1, "é": ""}, {"É": ""}),
        ({"patternProperties": {r"^\p{Lu}": {}}, "additionalProperties": False}, {"É": 1}, {"é": 1}),
        (
            {
                "anyOf": [
                    {"type": "string", "pattern": r"\p{L}"},
                    {"type": "object", "allOf": [{"$ref": "#"}]},
                ]
            },
            {"a": "é"},
            {"a": 1},
        ),
        ({"uniqueItems": True}, [1, True, "1", [1], {"a": 1}], [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}]),
    ],
)
def test_a_schema_written_for_javascript_is_enforced(schema, good, bad):
    check(schema, good)
    with pytest.raises(InvalidValue, match=r"^a"):
        check(schema, bad)


def test_a_pattern_that_backtracks_for_ever_is_given_up():
    with pytest.raises(InvalidValue, match="cannot be checked"):
        check({"items": {"pattern": "^(a|a)+$"}}, ["a" * 60 + "!"] * 1000)


def test_a_long_list_of_objects_is_checked_for_repeats():
    with pytest.raises(InvalidValue, match="non-unique"):
        check({"uniqueItems": True}, [{"n": n} for n in range(50_000)] + [{"n": 49_999}])


@pytest.mark.parametrize(
    ("texts", "data", "told"),
    [
        (["Found 2."], {"ids": [4, 5]}, 'Found 2.\n{"ids":[4,5]}'),
        (["Found none."], {"ids": []}, 'Found none.\n{"ids":[]}'),
        (['{\n "b": 2, "a": 1}'], {"a": 1, "b": 2}, '{\n "b": 2, "a": 1}'),
        (["hello"], {"content": "hello"}, "hello"),
        (["3"], {"result": 3}, "3"),
        (['[{"a": 1}]'], {"entities": [{"a": 1}]}, '[{"a": 1}]'),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}, '{"a": 1}\n{"a": 2}'),
        (["Saved."], {"message": "Saved.", "id": 7}, 'Saved.\n{"id":7}'),
        (["2"], {"count": 2, "page": 1}, '2\n{"count":2,"page":1}'),
        ([], {"result": []}, '{"result":[]}'),
    ],
)
def test_a_structured_result_is_told_without_repeats(texts, data, told):
    result = read_result(
        {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": data}
    )

    assert (to_content(result), structured(result)) == (told, data)


def test_an_image_is_not_repeated_as_text():
    blocks = [{"type": "image", "data": "aGk=", "mimeType": "image/png"}]
    content = to_content(read_result({"content": blocks, "structuredContent": {"content": blocks}}))

    assert [part["type"] for part in content] == ["image"]
