"""Policies on the calls in an AG2 turn."""

from decimal import Decimal

import pytest

from pausepoint import Allow, Ask, Deny
from tests.engines.ag2.office import APPROVE, Office, override, proposal
from tests.support.refunds import SIGNED_IN, person, records, settled
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def begin(serve, office, facts=(), **options):
    def rules(ctx, args):
        if args["amount"] > 1000:
            return Deny("Too much.")
        if args["amount"] < 20:
            return Allow("Under 20.")
        return Ask(["lead"] if args["amount"] > 500 else (), details={"paid": 1000}, basis=len(facts))

    server = serve(office.agent(policies={"refund": rules}, **options), **SIGNED_IN)
    page = server.page()
    page.stream = page.say("Refund me.")
    return server, page


def test_a_turn_is_allowed_denied_or_asked_about(serve):
    office = Office(proposal(5), proposal(9000), proposal(5, 5), proposal("9000"), proposal(900))
    server, page = begin(serve, office)
    assert office.effects == [5]
    assert "Too much." in office.heard[4] and "one at a time" in office.heard[6]
    assert "invalid call" in office.heard[8]

    assert page.resume(APPROVE).error == "not_an_approver"
    url = f"/api/pauses/{page.interrupts[0]['id']}/answer"
    person(server, "lee").post(url, json={"status": "resolved", "payload": APPROVE}).raise_for_status()
    settled(page)
    assert office.effects == [5, 900]
    assert [r["status"] for r in records(server)] == ["allowed", "denied", "denied", "approved"]
    assert server.verify()["ok"]


def test_an_edit_and_changed_facts_are_put_to_the_policy(serve):
    office, facts = Office(proposal(50), proposal(60)), []
    server, page = begin(serve, office, facts)
    assert page.resume(override({"amount": 900})).error == "invalid_answer"
    facts.append("changed")

    assert page.resume(APPROVE).error == "stale" and "propose it again" in office.heard[-1]
    page.resume(APPROVE)
    assert office.effects == [60] and server.verify()["ok"]


def test_allowed_turns_count_as_replies_with_no_person(serve):
    office = Office(*[proposal(1)] * 50)
    assert begin(serve, office, max_steps=6)[1].stream.error == "step_limit" and len(office.effects) == 3


def test_a_policy_for_a_tool_that_would_run_unasked_is_refused(serve):
    office = Office(proposal(9000), mode="NEVER")
    assert "ALWAYS" in begin(serve, office)[1].stream.error_message and office.effects == []


def test_a_halt_of_one_tool_covers_the_turns_that_would_run_it(serve):
    office = Office(proposal(50))
    server, page = begin(serve, office)
    person(server, "root").put("/api/agents/office/halt", json={"reason": "Wait.", "tool": "refund"})
    assert page.resume(APPROVE).error == "halted" and office.effects == []


def test_a_halt_stops_a_tool_that_would_run_with_nobody_asked(serve):
    office = Office(proposal(50), mode="NEVER")
    server = serve(office.agent())
    server.http.put("/api/agents/office/halt", json={"reason": "Wait.", "tool": "refund"})
    server.page().say("Refund me.")
    assert office.effects == [] and "halted" in office.heard[-1]


def test_a_decimal_keeps_its_digits_and_reaches_the_policy_as_one(serve):
    paid, seen, long = [], [], "1.234567890123456789"

    def pay(amount: Decimal, tip: Decimal = Decimal("0.50")) -> str:
        paid.append(amount)
        return "Paid."

    def rules(ctx, args):
        seen.append(args["amount"] + args["tip"])
        return Ask()

    function = {"name": "pay", "arguments": f'{{"amount": {long}}}'}
    line = {"tool_calls": [{"id": "c", "type": "function", "function": function}]}
    office = Office(line, adjust=lambda proxy, _: proxy.register_for_execution()(pay))
    page = serve(office.agent(policies={"pay": rules})).page()
    page.say("Pay.")
    page.resume(override(f'{{"amount": {long}1}}'))
    assert paid == [Decimal(f"{long}1")] and seen[0] == Decimal(long) + Decimal("0.5")


def test_two_threads_turns_with_one_basis_run_one_at_a_time(serve):
    office, refunded = Office(proposal(50)), []
    office.gate.clear()
    server = serve(office.agent(policies={"refund": lambda ctx, args: Ask(basis=len(refunded))}))
    pages = [server.page(), server.page()]
    urls = [f"/api/pauses/{page.say('Refund me.').interrupts[0]['id']}" for page in pages]
    for url in urls:
        server.http.post(f"{url}/answer", json={"status": "resolved", "payload": APPROVE}).raise_for_status()
        eventually(lambda: office.effects)
    refunded.append(50)
    office.gate.set()
    for page in pages:
        settled(page)

    assert office.effects == [50] and server.http.get(urls[1]).json()["cancelReason"] == "stale"


def test_an_allowed_turn_asks_while_an_identical_one_is_unknown(serve):
    office = Office(proposal(13), proposal(13))
    _, page = begin(serve, office)
    assert office.effects == [13] and len(page.stream.interrupts) == 1
