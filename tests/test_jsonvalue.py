import json

import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pausepoint import jsonvalue

KEYS = st.sampled_from(["a", "b", "0", "-", "", "a/b", "~"])
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.5, "a", ""]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=300)
@given(VALUES, VALUES)
def test_a_diff_gives_exactly_the_new_value(before, after):
    patched = jsonpatch.apply_patch(before, jsonvalue.diff(before, after))
    assert json.dumps(patched, sort_keys=True) == json.dumps(after, sort_keys=True)


@pytest.mark.parametrize(
    "text", ["NaN", '["\\ud800", NaN]', '["\\ud800",' + "[" * 100_000, b"\xff"], ids=range(4)
)
def test_what_is_not_json_raises_value_error(text):
    with pytest.raises(ValueError):
        jsonvalue.loads(text)


@given(st.lists(st.sampled_from([r"\ud83d", r"\uDE00", r"\udbff", "\\\\", "ud83d", "é", r"\n", r"\u00e9"])))
def test_half_an_emoji_becomes_the_replacement_character_and_nothing_else_changes(pieces):
    text = f'["\\ud800 {"".join(pieces)}"]'
    assert jsonvalue.loads(text.encode()) == [jsonvalue.well_formed(json.loads(text)[0])]
