"""Whatever passes `check_recordable` can be recorded, and is read back as it was."""

import pytest
from chap_coordinator import canonicalize
from hypothesis import given, settings
from hypothesis import strategies as st

from pausepoint import jsonvalue
from pausepoint.audit import artefacts, canonical
from pausepoint.core.call import Kind, Verdict
from pausepoint.core.recordable import MAX_DEPTH, check_recordable
from pausepoint.errors import InvalidValue
from tests.audit.scribe import FINANCE
from tests.support.replay import replay

names = st.sampled_from(
    ["a", "b", "", "__proto__", "constructor", "a/b", "~0", "numbers", "message", "0", "-", "\uffff", "😀"]
)
scalars = (
    st.sampled_from([None, True, False, 0, 1, 1.0, "1.0", 19.99, "19.99", 2**53 - 1, 2**53, -(10**30), -0.0])
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5)
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)
arguments = st.dictionaries(names, values, max_size=3)


@settings(max_examples=200)
@given(arguments)
def test_packing_loses_nothing_and_hashes_as_the_coordinator_does(value):
    packed = artefacts.pack({"arguments": value})
    assert jsonvalue.dumps(artefacts.unpack(packed)) == jsonvalue.dumps({"arguments": value})
    assert canonical.encode(packed) == canonicalize(packed)


def test_a_number_and_its_text_have_different_digests():
    forms = [10.0, "10.0", 10, "10", 2**60, str(2**60)]
    assert len({canonical.digest(artefacts.pack({"n": form})) for form in forms}) == len(forms)


def test_any_edit_of_any_arguments_is_recorded(scribe):
    @settings(max_examples=60)
    @given(arguments, arguments, st.booleans())
    def edit(before, after, as_turn):
        if as_turn:
            before, after = {"message": before.get("a", before)}, {"message": after.get("a", after)}
        call = scribe.open(before, kind=Kind.TURN if as_turn else Kind.CONFIRMATION, rules=FINANCE)
        scribe.decide(call, Verdict.OVERRIDE, by="grace", edited=after)

    edit()
    # Verifying compares each stored call with what the log says was shown and edited.
    result = scribe.verify()
    assert (result.problem, result.pauses) == (None, 60)
    assert replay(scribe.entries) == result.head


def nested(depth, leaf):
    return leaf if depth == 0 else {"k": nested(depth - 1, leaf)}


def largest(shape):
    """The largest size at which both sides of an edit pass the check."""
    low, high = 1, 500_000
    while low < high:
        size = (low + high + 1) // 2
        try:
            for side in (0, 1):
                check_recordable(shape(size, side), "it")
            low = size
        except InvalidValue:
            high = size - 1
    return low


SHAPES = {
    "long text": lambda size, side: {"text": "\x01\x02"[side] * size},
    "many prices": lambda size, side: {"prices": [0.5 + side] * min(size, 21_000)},
    "many integers": lambda size, side: {"items": [side] * min(size, 21_000)},
    "prices under a long key": lambda size, side: {"~" * size: [0.5 + side] * 20},
    "changes under a long key": lambda size, side: {"/" * size: [side] * 40},
    "other keys": lambda size, side: {f"{side}{key}": 0.5 for key in range(min(size, 21_000))},
    "deep": lambda size, side: nested(min(size, MAX_DEPTH + 5), 0.5 + side),
}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_largest_values_that_pass_the_check_are_recorded(scribe, signing_key, shape):
    scribe = scribe.carry_on(signing_key)
    size = largest(SHAPES[shape])
    before, after = SHAPES[shape](size, 0), SHAPES[shape](size, 1)
    remarks = {"note": "\x01" * 10_000, "tags": ("\x01" * 100,) * 32}

    scribe.decide(scribe.open(before, message="\x01" * 500_000), Verdict.OVERRIDE, edited=after, **remarks)
    assert (scribe.latest.arguments, scribe.latest.edited) == (before, after)
    scribe.decide(scribe.open(before, kind=Kind.USER_INPUT), Verdict.ANSWER, values=after)
    assert scribe.latest.values == after


def test_infinity_is_recorded_as_it_is_stored(scribe):
    scribe.decide(scribe.open({"n": float("inf")}))
    assert scribe.latest.arguments == {"n": None}
    assert scribe.verify().ok
