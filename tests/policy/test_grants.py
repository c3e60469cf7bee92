"""Standing approvals: what they cover, and that a budget is never passed."""

from dataclasses import replace
from functools import partial

import pytest

from pausepoint.core.call import GrantTerms
from pausepoint.errors import InvalidValue
from pausepoint.policy import grants
from pausepoint.policy.grants import Grant
from tests.support import build
from tests.support.refunds import SIGNED_IN, Refunds, answer, person, propose, records, refund, settled
from tests.support.waiting import together

sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def grant(**terms):
    given = GrantTerms(id="g", expires_in=60, **terms)
    whose = {"agent": "shop", "owner": "ada", "by": "lee", "approvers": ("lead",)}
    return Grant(terms=given, member_path=(), tool="refund", fingerprint=None, created_at=0, **whose)


def asked(arguments, **fields):
    return build.pause(**{"arguments": arguments, "approvers": ("lead",), "grantable": True} | fields)


@pytest.mark.parametrize(
    ("terms", "amounts", "covered"),
    [
        ({}, [1, "x", None], [True, True, True]),
        ({"uses": 2}, [1, 1, 1], [True, True, False]),
        (
            {"when": {"amount": {"at_most": 50}}},
            [50, 50.01, "5", None, True],
            [True, False, False, False, False],
        ),
        ({"when": {"amount": {"above": 1, "not_equals": 3}}}, [1, 2, 3, "2"], [False, True, False, False]),
        ({"when": {"amount": {"at_most": 50}}}, [0, -0.01, -5000], [True, False, False]),
        ({"when": {"amount": {"below": 50, "not_equals": 3}}}, [1, -1], [True, False]),
        ({"when": {"amount": {"at_most": 50, "at_least": -10}}}, [-10, -11], [True, False]),
        ({"when": {"amount": {"at_most": 50, "one_of": [-5, 5]}}}, [-5, -6], [True, False]),
        (
            {"when": {"amount": {"equals": [1, "a"]}}},
            [[1.0, "a"], [True, "a"], ["a", 1], None],
            [True, False, False, False],
        ),
        ({"when": {"amount": {"equals": None}}}, [None, 0, "", []], [True, False, False, False]),
        (
            {"when": {"amount": {"tip": {"equals": None}}}},
            [{}, {"tip": None}, {"tip": 1}, 5],
            [True, True, False, False],
        ),
        (
            {"when": {"amount": {"one_of": [{}, {"a": 1}]}}},
            [{}, {"a": 1}, {"a": 1, "b": 1}],
            [True, True, False],
        ),
        ({"budget": {"amount": 0.3}}, [0.1, 0.1, 0.1, 1e-9, 0], [True, True, True, False, True]),
        ({"budget": {"amount": 100}}, [60, 60, 40], [True, False, True]),
        ({"budget": {"amount": 100}}, [-1, "1", None, True, float("nan"), 10**400], [False] * 6),
    ],
)
def test_which_calls_a_grant_covers_one_after_another(terms, amounts, covered):
    calls = [asked({} if amount is None else {"amount": amount}) for amount in amounts]
    assert [call.status == "claimed" for call in grants.use([grant(**terms)], calls, now=1)] == covered


@pytest.mark.parametrize(
    ("terms", "amounts", "covered"),
    [
        (
            {"when": {"amount": {"at_most": 900}}},
            ["900.00", "1000", "-1", " 5", 5],
            [True, False, False, False, True],
        ),
        ({"when": {"amount": {"at_most": "0.1"}}}, ["0.1", "0.10000000000000000001"], [True, False]),
        (
            {"when": {"amount": {"equals": "10.00"}}},
            ["10", "1E+1", "10.01", "NaN"],
            [True, True, False, False],
        ),
        ({"when": {"amount": {"not_one_of": [0, 13]}}}, ["0.00", "13.0", "1"], [False, False, True]),
        ({"budget": {"amount": "0.30"}}, ["0.1", "0.20", "1E-30", "0"], [True, True, False, True]),
        ({"budget": {"amount": 5}}, ["1E+999999999", "1E-999999999", "0E+999999999", "-1", "x"], [False] * 5),
    ],
)
def test_a_decimal_is_covered_by_its_value(terms, amounts, covered):
    given = replace(grant(**terms), numeric=(("amount",),))
    calls = [asked({"amount": amount}) for amount in amounts]
    assert [call.status == "claimed" for call in grants.use([given], calls, now=1)] == covered


@pytest.mark.parametrize(
    "other",
    [
        {"name": "pay"},
        {"member_path": ("billing",)},
        {"approvers": ("finance",)},
        {"approvers": ("lead", "finance")},
        {"approvers": ()},
        {"quorum": 2},
        {"grantable": False},
    ],
)
def test_a_grant_covers_only_calls_like_the_one_that_it_came_with(other):
    assert grant().covers(asked({}), now=59) and not grant().covers(asked({}, **other), now=59)


def test_a_grant_ends_at_its_time_and_with_its_tool():
    assert not grant().covers(asked({}), now=60)
    assert not replace(grant(), fingerprint="before").covers(asked({}), now=1)


@pytest.mark.parametrize(
    ("terms", "named"),
    [
        ({"budget": {"total": 5}}, "grant.budget.total: refund has no such argument"),
        ({"budget": {"order": 5}}, "grant.budget.order: this argument is not a number"),
        ({"budget": {"amount": "5"}}, "grant.budget.amount: must be a number"),
        ({"budget": {"amount": -5}}, "grant.budget.amount: must be a number above 0"),
        ({"budget": {"amount": {}}}, "grant.budget.amount: must be a number"),
        ({"budget": {"amount": 10**400}}, "below 1e18"),
        ({"when": {"order": {"at_most": 5}}}, "of another JSON type"),
        ({"when": {"amount": {"below": 0}}}, "covers no negative value"),
        ({"when": {"amount": 5}}, "grant.when.amount: write"),
        ({"when": {"amount": {}}}, "grant.when.amount: write"),
        ({"when": {"amount": {"under": 5}}}, "grant.when.amount.under: write"),
        ({"when": {"amount": {"at_most": "5"}}}, "must be a number"),
        ({"when": {"total": {"at_most": 5}}}, "refund has no such argument"),
        ({"when": {"order": {"one_of": ["x"] * 9000}}}, "must fit in"),
    ],
)
def test_terms_that_could_not_work_are_named(terms, named):
    with pytest.raises(InvalidValue, match=named):
        grants.check_terms(grant(**terms).terms, asked({"order": "A1", "amount": 5}), max_seconds=60)


def test_terms_may_fix_a_list_an_object_and_null():
    arguments = {"tags": ["a"], "note": None, "to": {"city": "Oslo"}}
    when = {"tags": {"equals": ["a"]}, "note": {"equals": None}, "to": {"one_of": [{"city": "Oslo"}]}}
    grants.check_terms(grant(when=when).terms, asked(arguments), max_seconds=60)
    assert grant(when=when).covers(asked(arguments), now=1)
    assert not grant(when=when).covers(asked(arguments | {"note": "x"}), now=1)


@pytest.fixture
def shop():
    return Refunds()


@pytest.fixture
def server(serve, shop):
    return serve(shop.agent, **SIGNED_IN)


def give(server, **terms):
    page = propose(server, refund(25, "first"))
    for _ in range(2):
        assert answer(server, "lee", page.interrupts[0], grant={"expiresIn": 3600, **terms}) == "closed"
    settled(page)
    [given] = listed(server, "lee")
    return given


def listed(server, name):
    return person(server, name).get("/api/grants").raise_for_status().json()["grants"]


def test_forty_calls_at_once_on_two_replicas_stay_within_the_budget(serve, shop, server):
    replicas = [server, serve(shop.agent, **SIGNED_IN)]
    given = give(server, budget={"amount": 100})
    pages = together(*(partial(propose, replicas[n % 2], refund(30, f"order{n}")) for n in range(40)))

    assert [amount for _, amount in shop.paid] == [25, 30, 30, 30]
    assert sum(bool(page.interrupts) for page in pages) == 37
    assert [(g["budgetLeft"], g["used"]) for g in listed(server, "ada")] == [({"amount": 10}, 3)]
    assert [r["grant"] for r in records(server, status="granted")] == [{"id": given["id"], "by": "lee"}] * 3
    assert shop.seen[-1].approved_by == ["lee"] and server.verify()["ok"]


@sqlite_only
def test_a_grant_is_for_one_owner_and_never_for_a_call_that_needs_more(shop, server):
    give(server)
    assert propose(server, refund(30), user="bob").interrupts and propose(server, refund(900)).interrupts
    assert propose(server, refund(30)).results == ["Refunded 30."]


@pytest.mark.parametrize("who", ["lee", "ada", "root"])
@sqlite_only
def test_its_giver_its_owner_or_an_admin_ends_a_grant_on_record(shop, server, who):
    url = f"/api/grants/{give(server)['id']}"
    assert listed(server, "lou") == [] and person(server, "lou").delete(url).status_code == 404
    assert person(server, who).delete(url).is_success

    assert propose(server, refund(30)).interrupts and listed(server, "lee") == []
    assert [r["by"] for r in records(server, type="grant_ended")] == [who] and server.verify()["ok"]


@sqlite_only
@pytest.mark.parametrize(
    ("amount", "payload", "named"),
    [
        (30, {"grant": {"uses": 3}}, "grant.expiresIn"),
        (30, {"grant": {"expiresIn": 10**9}}, "PAUSEPOINT_MAX_GRANT_SECONDS"),
        (30, {"grant": {"expiresIn": 60, "budget": {"total": 5}}}, "grant.budget.total"),
        (30, {"grant": {"expiresIn": 60}, "approved": False}, "only an approval"),
        (900, {"grant": {"expiresIn": 60}}, "only a grantable pause"),
    ],
)
def test_a_bad_grant_approves_nothing(shop, server, amount, payload, named):
    page = propose(server, refund(amount))
    assert answer(server, "lee", page.interrupts[0], **payload) == "invalid_answer"
    assert named in answer.last["message"]
    assert [pause["decisions"] for pause in page.stored()["pauses"]] == [[]] and listed(server, "lee") == []


def test_a_preview_says_what_the_grant_would_have_done(shop, server):
    for amount, approved in [(30, True), (40, False), (400, True), (900, False)]:
        answer(server, "lee", propose(server, refund(amount)).interrupts[0], approved=approved)
    url = f"/api/pauses/{propose(server, refund(35)).interrupts[0]['id']}/grant-preview"
    terms = {"expiresIn": 60, "when": {"amount": {"at_most": 50}}}

    assert person(server, "lee").post(url, json=terms).json() == {"calls": 3, "covered": 2, "rejected": 1}
    assert person(server, "ada").post(url, json=terms).status_code == 422
