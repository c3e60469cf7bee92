"""A pause lists the identical calls, and nothing repeats unasked a call whose outcome is unknown."""

import json
from decimal import Decimal

import httpx
import pytest

from pausepoint import Agent, Allow, Ask, Toolbox, ToolError, testing, tool
from pausepoint.core import digests
from pausepoint.core.call import Gating, ToolTraits
from pausepoint.testing import ScriptedModel
from tests.support import build
from tests.support.refunds import SIGNED_IN, answer, person, propose, records, refund, respond, settled
from tests.support.storage import everything_stored

LEADS = {"requires_confirmation": True, "approvers": ["lead"]}
UNASKED = {
    "a grant": LEADS | {"grantable": True},
    "an Allow": {"policy": lambda ctx, args: Allow("Fine.")},
    "a predicate": LEADS | {"requires_confirmation": lambda ctx, args: False},
}


class Bank:
    def __init__(self, erasable=False, **options):
        self.paid = []
        self.failure = None

        @tool(**options)
        def refund(order: str, amount: Decimal) -> str:
            self.paid.append((order, amount))
            if self.failure:
                raise self.failure
            return "Paid."

        self.tool = refund
        self.agent = Agent("shop", model=ScriptedModel(then=respond), tools=[refund], erasable=erasable)


def repeats(http, interrupt):
    pause = http.get(f"/api/pauses/{interrupt['id']}").raise_for_status().json()
    return [(each["id"], each["status"]) for each in pause["repeats"]]


def start_unasked(server, how):
    if how == "a grant":
        page = propose(server, refund(1, "other"))
        answer(server, "lee", page.interrupts[0], grant={"expiresIn": 600})
        settled(page)


@pytest.mark.parametrize(
    ("left", "right", "has_amounts", "identical"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, False, True),
        ({"a": 10}, {"a": 10.0}, False, True),
        ({"a": [{"b": "10.00"}]}, {"a": [{"b": "10"}]}, True, True),
        ({"version": "1.10"}, {"version": "1.1"}, False, False),
        ({"a": "10.00"}, {"a": 10}, None, True),
        ({"order": "007"}, {"order": "7"}, True, False),
        ({"a": 1}, {"a": True}, True, False),
        ({"a": [1, 2]}, {"a": [2, 1]}, True, False),
    ],
)
def test_which_arguments_are_identical(left, right, has_amounts, identical):
    gated = {"tool": ToolTraits(gate=Gating.ALWAYS), "has_amounts": has_amounts}
    ours, theirs = (digests.of_actions("shop", build.call(arguments=each, **gated)) for each in (left, right))
    assert bool(set(ours) & set(theirs)) is identical
    from_before_an_upgrade = digests.of_actions("shop", build.call(arguments=left, tool=gated["tool"]))
    assert set(ours) <= set(from_before_an_upgrade)
    assert ours != digests.of_actions("outlet", build.call(arguments=left, **gated))


def test_every_view_of_a_pause_lists_a_refund_that_has_just_succeeded(serve):
    bank = Bank(**LEADS)
    server, replica = (serve(bank.agent, **SIGNED_IN) for _ in range(2))
    first = propose(server, refund("10.00"))
    assert "repeats" not in first.interrupts[0]["metadata"]["pausepoint"]
    answer(server, "lee", first.interrupts[0])
    settled(first)
    server.http.delete(first.thread_url).raise_for_status()

    again = propose(replica, refund(10))
    [interrupt], lee = again.interrupts, person(replica, "lee")
    [listed] = interrupt["metadata"]["pausepoint"]["repeats"]
    assert listed.keys() == {"id", "status", "at"}
    assert (listed["id"], listed["status"]) == (first.interrupts[0]["toolCallId"], "succeeded")
    assert again.stored()["pauses"][0]["repeats"] == [listed]
    assert lee.get("/api/pauses").json()["pauses"][0]["repeats"] == [listed]
    assert replica.client("lee", "lead").pause(interrupt["id"]).repeats == [listed]


def test_repeats_go_by_the_final_arguments_and_leave_out_what_never_ran(serve):
    server = serve(Bank(**LEADS).agent, **SIGNED_IN)
    edited, declined, waiting, other = (propose(server, refund(n)) for n in (50, 10, 10, 11))
    answer(server, "lee", edited.interrupts[0], editedArgs=refund(10)[1])
    answer(server, "lee", declined.interrupts[0], approved=False)
    settled(edited)
    assert repeats(server.http, propose(server, refund(50)).interrupts[0]) == []
    assert repeats(server.http, other.interrupts[0]) == []
    assert repeats(server.http, propose(server, refund(10)).interrupts[0]) == [
        (waiting.interrupts[0]["toolCallId"], "open"),
        (edited.interrupts[0]["toolCallId"], "succeeded"),
    ]
    # A page that reloads is told how things stand now, and not how they stood when the pause opened.
    reloaded = server.page(waiting.thread_id).run().interrupts[0]["metadata"]["pausepoint"]["repeats"]
    assert [each["status"] for each in reloaded] == ["open", "succeeded"]


def test_twins_in_one_response_list_each_other(serve):
    first, second = propose(serve(Bank(**LEADS).agent, **SIGNED_IN), refund(10), refund(10)).interrupts
    assert [each["id"] for each in first["metadata"]["pausepoint"]["repeats"]] == [second["toolCallId"]]


def test_each_reader_gets_the_repeats_that_they_may_see_however_many_others_there_are(serve):
    server = serve(Bank(**LEADS).agent, **SIGNED_IN)
    own = propose(server, refund(10))
    for _ in range(21):
        propose(server, refund(10), user="bob")
    [mine] = propose(server, refund(10)).interrupts
    assert repeats(server.http, mine) == [(own.interrupts[0]["toolCallId"], "open")]
    assert len(mine["metadata"]["pausepoint"]["repeats"]) == 1
    assert len(repeats(person(server, "lee"), mine)) == len(repeats(person(server, "root"), mine)) == 20


def test_one_page_of_the_inbox_gives_each_pause_its_own_repeats(serve):
    server = serve(Bank(**LEADS).agent, **SIGNED_IN)
    orders = ["many"] * 22 + ["pair", "alone", "pair"]
    ids = [propose(server, refund(1, order)).interrupts[0]["toolCallId"] for order in orders]
    listed = person(server, "lee").get("/api/pauses").raise_for_status().json()["pauses"]
    found = {pause["toolCallId"]: [each["id"] for each in pause["repeats"]] for pause in listed}
    for own, order in zip(ids, orders, strict=True):
        others = [other for other, its in zip(ids, orders, strict=True) if its == order and other != own]
        assert found[own] == others[::-1][:20]


def test_a_call_that_ended_is_a_repeat_for_a_day_and_an_unknown_one_until_it_is_settled():
    bank = Bank(requires_confirmation=True)
    with testing.serve(bank.agent) as client:

        def ask():
            return client.send(json.dumps([refund(10)])).pauses[0]

        client.resume(ask().approve())
        bank.failure = TimeoutError()
        client.resume((lost := ask()).approve())
        client.advance(hours=23)
        waiting = ask()
        assert [each["status"] for each in waiting.repeats] == ["unknown", "succeeded"]
        client.advance(hours=2)
        assert [each["status"] for each in client.pause(waiting.id).repeats] == ["unknown"]
        client.settle(lost, "failed")
        assert client.pause(waiting.id).repeats == []


@pytest.mark.parametrize("how", UNASKED)
def test_while_an_identical_call_is_unknown_a_person_is_asked(serve, how):
    bank = Bank(**UNASKED[how])
    server, replica = (serve(bank.agent, **SIGNED_IN) for _ in range(2))
    start_unasked(server, how)
    bank.paid.clear()
    bank.failure = httpx.ReadTimeout("https://bank.example/?key=hunter2")
    told = propose(server, refund(10)).stream.results[0]
    assert told.startswith("Outcome unknown") and "hunter2" not in told
    [lost] = server.http.get("/api/pauses", params={"status": "unknown"}).json()["pauses"]
    assert lost["raised"] == records(server)[-1]["raised"] == "ReadTimeout"

    bank.failure = None
    again = propose(replica, refund("10.0"))
    [interrupt] = again.interrupts
    assert interrupt["metadata"]["pausepoint"]["doubt"] == "unknown_repeat"
    decider = "ada" if how == "an Allow" else "lee"
    assert repeats(person(server, decider), interrupt) == [(lost["toolCallId"], "unknown")]
    assert propose(server, refund(11)).stream.results == ["Paid."]
    assert answer(server, decider, interrupt) == "closed" and settled(again) == ["Paid."]

    # An admin, who decides none of this, may settle it, and then the rule lets such calls through again.
    url = f"/api/pauses/{lost['id']}/outcome"
    assert person(server, "fay").post(url, json={"outcome": "failed"}).status_code == 403
    assert person(server, "root").get(f"/api/pauses/{lost['id']}").json()["maySettle"]
    assert person(server, "root").post(url, json={"outcome": "failed"}).json()["status"] == "failed"
    assert propose(server, refund(10)).stream.results == ["Paid."]
    assert [amount for _, amount in bank.paid] == [10, 11, 10, 10] and server.verify()["ok"]


def test_someone_elses_unknown_call_counts_though_it_is_not_shown(serve):
    bank = Bank(**UNASKED["an Allow"])
    server = serve(bank.agent, **SIGNED_IN)
    bank.failure = TimeoutError()
    propose(server, refund(10), user="bob")
    [pause] = propose(server, refund(10)).stored()["pauses"]
    assert (pause["doubt"], pause["repeats"], len(bank.paid)) == ("unknown_repeat", [], 1)


@pytest.mark.parametrize("how", ["a grant", "an Allow"])
def test_a_twin_that_waits_its_turn_is_cancelled_once_the_first_is_unknown(serve, how):
    bank = Bank(**UNASKED[how])
    server = serve(bank.agent, **SIGNED_IN)
    start_unasked(server, how)
    bank.paid.clear()
    bank.failure = TimeoutError()
    page = propose(server, refund(10), refund(10))
    first, second = page.stream.results
    assert first.startswith("Outcome unknown") and second.startswith("Cancelled (unchecked)")
    assert next(iter(page.stream.calls)) in second and len(bank.paid) == 1


def test_a_toolboxs_repeat_under_a_new_key_waits_for_an_approver(serve):
    bank = Bank(**UNASKED["an Allow"])
    server = serve(Toolbox("box", [bank.tool]), **SIGNED_IN)
    bank.failure = TimeoutError()
    script = server.client("robot")
    assert script.call("refund", refund(10)[1], key="monday").wait().status == "unknown"
    again = script.call("refund", refund(10)[1], key="tuesday")
    pause = server.client("amy", "approver").pause(again.pause_id)
    assert (again.status, pause.approvers, pause.repeats[0]["status"]) == ("open", ["approver"], "unknown")


@pytest.mark.parametrize(
    ("options", "failure", "told"),
    [
        *((options, KeyError("x"), "Outcome unknown") for options in UNASKED.values()),
        (UNASKED["an Allow"], ToolError("No such card."), "Error: the call failed. No such card."),
        ({}, KeyError("x"), "Error: the call failed. It raised KeyError."),
    ],
)
def test_only_a_tool_error_means_that_a_gated_call_did_nothing(serve, options, failure, told):
    bank = Bank(**options)
    server = serve(bank.agent, **SIGNED_IN)
    start_unasked(server, "a grant" if options.get("grantable") else None)
    bank.failure = failure
    assert propose(server, refund(10)).stream.results[0].startswith(told)
    assert bool(propose(server, refund(10)).interrupts) is told.startswith("Outcome unknown")


@pytest.mark.parametrize("erasable", [False, True])
def test_a_call_that_a_predicate_lets_through_is_on_record_with_values_only_if_they_can_be_erased(
    serve, database_url, erasable
):
    server = serve(Bank(erasable, **UNASKED["a predicate"]).agent, **SIGNED_IN)
    pages = [propose(server, refund(10, "ann@example.com")) for _ in range(2)]
    first, second = records(server)
    assert (first["status"], first["outcome"], first["tool"]) == ("allowed", "succeeded", "refund")
    assert first["argumentsDigest"].startswith("hmac-sha256:")
    assert first["argumentsDigest"] != second["argumentsDigest"]
    assert first.get("arguments") == ({"order": "ann@example.com", "amount": "10"} if erasable else None)
    assert server.verify()["ok"]
    for page in pages:
        server.http.delete(page.thread_url).raise_for_status()
    assert ("ann@example.com" in everything_stored(database_url)) is erasable and server.verify()["ok"]


def test_a_policy_that_asks_whom_it_likes_is_not_overruled_by_an_unknown_repeat(serve):
    bank = Bank(policy=lambda ctx, args: Ask(["finance"], message="Sure?"))
    server = serve(bank.agent, **SIGNED_IN)
    bank.failure = TimeoutError()
    first = propose(server, refund(10))
    answer(server, "fay", first.interrupts[0])
    settled(first)
    [pause] = propose(server, refund(10)).stored()["pauses"]
    assert (pause["approvers"], pause["message"]) == (["finance"], "Sure?")
