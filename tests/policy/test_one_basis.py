"""Calls that rest on the same facts run one at a time, whichever tool, thread or replica they come from."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from sqlalchemy import update

from pausepoint import Agent, Allow, Ask, Deny, OutcomeUnknown, RunContext, Toolbox, tool
from pausepoint.core import schedule
from pausepoint.core.call import PolicyResult
from pausepoint.store import bases
from pausepoint.store.database import Database
from pausepoint.store.tables import basis_turns
from pausepoint.testing import ScriptedModel, call
from tests.support import build
from tests.support.refunds import SIGNED_IN, answer, person, propose, records, respond, settled
from tests.support.waiting import eventually


class Till:
    """Each order was paid 100. Only the end of a payment changes the facts, as with a slow bank."""

    def __init__(self, verdict="ask", *, name="shop", **options):
        self.refunded = {}
        self.began = []
        self.bases = []
        self.overlaps = 0
        self.failure = None
        self.may_finish = threading.Event()
        self.may_finish.set()
        self._verdict = verdict
        self._running = []

        def pay(ctx: RunContext, order: str, amount: int) -> str:
            return self._pay(order, amount, ctx.basis)

        def pay_plainly(order: str, amount: int) -> str:
            return self._pay(order, amount, None)

        function = pay_plainly if options.get("concurrent") else pay
        self.tools = [
            tool(name=each, policy=self._rules, **options)(function) for each in ("refund", "credit")
        ]
        self.agent = Agent(name=name, model=ScriptedModel(then=respond), tools=self.tools)

    def _rules(self, ctx, args):
        refunded = self.refunded.get(args["order"], 0)
        if refunded + args["amount"] > 100:
            return Deny("More than was paid.")
        basis = [args["order"], refunded]
        return Allow(basis=basis) if self._verdict == "allow" else Ask(["lead"], basis=basis, grantable=True)

    def _pay(self, order, amount, basis):
        self.overlaps += order in self._running
        self._running.append(order)
        self.began.append((order, amount))
        self.bases.append(basis)
        assert self.may_finish.wait(120)
        time.sleep(0.05)
        self._running.remove(order)
        if self.failure:
            raise self.failure
        self.refunded[order] = self.refunded.get(order, 0) + amount
        return "Paid."


def pay(amount=100, order="A1", name="refund"):
    return [name, {"order": order, "amount": amount}]


def pause_of(page, n=0):
    return page.interrupts[n]


def read(server, pause):
    return server.http.get(f"/api/pauses/{pause['id']}").json()


@pytest.mark.parametrize("second_tool", ["refund", "credit"])
def test_two_threads_full_refunds_approved_together_pay_once(serve, second_tool):
    till = Till()
    server = serve(till.agent, **SIGNED_IN)
    pages = [propose(server, pay()), propose(server, pay(name=second_tool))]
    till.may_finish.clear()
    answers = [
        {"id": pause_of(page)["id"], "status": "resolved", "payload": {"approved": True}} for page in pages
    ]
    reports = person(server, "lee").post("/api/pauses/answers", json={"answers": answers}).json()["answers"]
    assert [report["pause"]["status"] for report in reports] == ["running", "claimed"]
    assert [record["outcome"] for record in records(server)] == ["running", "waiting"]

    till.may_finish.set()
    assert settled(pages[0]) == ["Paid."] and settled(pages[1])[0].startswith("Cancelled (stale)")
    assert till.began == [("A1", 100)]
    assert [record["outcome"] for record in records(server)] == ["succeeded", "cancelled"]
    assert server.verify()["ok"]


def test_replicas_that_race_for_one_basis_pay_once(serve):
    till = Till()
    servers = [serve(till.agent, **SIGNED_IN) for _ in range(2)]
    pages = [propose(servers[0], pay()) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: answer(servers[n % 2], "lee", pause_of(pages[n])), range(8)))
    results = [settled(page)[0] for page in pages]
    assert till.began == [("A1", 100)]
    assert sum(result.startswith("Cancelled (stale)") for result in results) == 7
    assert servers[0].verify()["ok"]


def test_allowed_calls_take_turns_and_each_meets_the_facts_that_the_last_left(serve):
    till = Till("allow")
    servers = [serve(till.agent, **SIGNED_IN) for _ in range(2)]
    with ThreadPoolExecutor(6) as pool:
        pages = list(pool.map(lambda n: propose(servers[n % 2], pay(30)), range(6)))
    assert sum(settled(page) == ["Paid."] for page in pages) == 3
    assert (till.refunded, till.overlaps) == ({"A1": 90}, 0)
    assert till.bases == [["A1", 0], ["A1", 30], ["A1", 60]]
    assert servers[0].verify()["ok"]


def test_granted_calls_take_turns_too(serve):
    till = Till()
    server = serve(till.agent, **SIGNED_IN)
    first = propose(server, pay(order="B2"))
    answer(server, "lee", pause_of(first), grant={"expiresIn": 600})
    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(lambda _: propose(server, pay()), range(4)))
    assert sum(settled(page) == ["Paid."] for page in pages) == 1 and till.refunded["A1"] == 100


def test_a_toolboxs_calls_take_turns_too(serve):
    till = Till("allow")
    server = serve(Toolbox("box", till.tools))
    client = server.client()
    with ThreadPoolExecutor(4) as pool:
        calls = list(pool.map(lambda n: client.call("refund", pay()[1], key=f"k{n}").wait(), range(4)))
    assert [each.status for each in calls].count("succeeded") == 1 and till.began == [("A1", 100)]


def test_concurrent_calls_of_one_response_wait_only_for_an_equal_basis(serve):
    till = Till("allow", concurrent=True)
    server = serve(till.agent)
    till.may_finish.clear()
    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(propose, server, pay(), pay(name="credit"), pay(order="B2"))
        eventually(lambda: len(till.began) == 2)
        till.may_finish.set()
    assert sorted(till.began) == [("A1", 100), ("B2", 100)]
    assert settled(page.result())[1].startswith("Cancelled (stale)")


def test_other_orders_and_other_agents_do_not_wait(serve):
    till, other = Till(), Till(name="outlet")
    server = serve(till.agent, other.agent, **SIGNED_IN)
    till.may_finish.clear()
    pages = [propose(server, pay()), propose(server, pay(order="B2")), propose(server, pay(), agent="outlet")]
    for page in pages:
        answer(server, "lee", pause_of(page))
    assert settled(pages[2]) == ["Paid."]
    eventually(lambda: len(till.began) == 2)
    till.may_finish.set()


@pytest.mark.parametrize("when", ["while it waits", "before its approval"])
def test_an_unknown_holder_cancels_the_next_by_name_until_it_is_settled(serve, when):
    till = Till()
    server = serve(till.agent, **SIGNED_IN)
    first, second, third = (propose(server, pay(amount)) for amount in (100, 90, 80))
    till.failure = OutcomeUnknown()
    till.may_finish.clear()
    answer(server, "lee", pause_of(first))
    if when == "while it waits":
        answer(server, "lee", pause_of(second))
    till.may_finish.set()
    settled(first)
    answer(server, "lee", pause_of(second))

    holder = pause_of(first)["toolCallId"]
    assert holder in settled(second)[0]
    blocked = read(server, pause_of(second))
    assert (blocked["status"], blocked["cancelReason"], blocked["blockedBy"]) == (
        "cancelled",
        "unchecked",
        holder,
    )
    assert records(server)[1]["blockedBy"] == holder

    # Deleting the thread does not let go of the basis. Settling the call does.
    till.failure = None
    assert server.http.delete(first.thread_url).is_success
    fourth = propose(server, pay(70))
    answer(server, "lee", pause_of(fourth))
    assert holder in settled(fourth)[0]
    person(server, "lee").post(f"/api/pauses/{holder}/outcome", json={"outcome": "failed"}).raise_for_status()
    answer(server, "lee", pause_of(third))
    assert settled(third) == ["Paid."] and till.began == [("A1", 100), ("A1", 80)]
    assert server.verify()["ok"]


def test_an_edit_that_the_policy_allows_waits_for_the_basis_of_what_will_run(serve):
    till = Till()
    till._rules = lambda ctx, args: (
        Allow(basis=args["order"]) if args["amount"] < 20 else Ask(["lead"], basis="x")
    )
    tools = [tool(name="refund", policy=till._rules)(till.tools[0].function)]
    server = serve(Agent("shop", model=till.agent.model, tools=tools), **SIGNED_IN)
    edited = propose(server, pay(order="B2"))
    till.may_finish.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(propose, server, pay(5))
        eventually(lambda: till.began)
        answer(server, "lee", pause_of(edited), editedArgs=pay(6)[1])
        assert answer.last["status"] == "claimed"
        till.may_finish.set()
    assert settled(edited) == ["Paid."] and (till.overlaps, till.bases) == (0, ["A1", "A1"])
    assert records(server)[0]["startedBasis"] == "A1" and server.verify()["ok"]


def test_stop_and_a_halt_reach_a_call_that_waits_for_its_basis(serve):
    till = Till("allow")
    server = serve(till.agent, **SIGNED_IN)
    till.may_finish.clear()
    with ThreadPoolExecutor(3) as pool:
        pool.submit(propose, server, pay(10))
        eventually(lambda: till.began)
        stopped, halted = (pool.submit(propose, server, pay(n), thread_id=f"t{n}") for n in (20, 30))
        eventually(lambda: len(records(server)) == 3)
        server.http.post("/api/agents/shop/threads/t20/cancel").raise_for_status()
        assert settled(stopped.result())[0].startswith("Cancelled: ")
        person(server, "root").put("/api/agents/shop/halt", json={"reason": "No.", "tool": "refund"})
        till.may_finish.set()
    assert settled(halted.result())[0].startswith("Cancelled (halted)") and till.began == [("A1", 10)]


def test_a_basis_is_compared_by_value(serve):
    totals = iter([Decimal("10"), Decimal("10.00")])

    @tool(policy=lambda ctx, args: Ask(basis={"total": next(totals)}))
    def refund() -> str:
        return "Paid."

    page = serve(Agent("shop", model=ScriptedModel(call("refund"), "Done."), tools=[refund])).page()
    page.say("Refund.")
    assert page.resume({"approved": True}).results == ["Paid."]


def test_a_basis_that_never_stands_still_runs_nothing(serve):
    @tool(policy=lambda ctx, args: Allow(basis=time.perf_counter_ns()))
    def refund() -> str:
        raise AssertionError("it ran")

    page = serve(Agent("shop", model=ScriptedModel(call("refund"), "Done."), tools=[refund])).page()
    assert page.say("Refund.").results[0].startswith("Cancelled (stale)")


@pytest.mark.parametrize("pruned", ["between turns", "with the basis unused for a day"])
def test_a_turn_that_was_read_before_a_pruning_is_not_taken_after_others(serve, database_url, pruned):
    till, reading, may_answer = Till("allow"), threading.Event(), threading.Event()

    def slow_rules(ctx, args):
        said = Allow(basis="A1") if till.refunded.get("A1", 0) + args["amount"] <= 100 else Deny()
        asked.append(args["amount"])
        # Its second asking is the one after it has read the turns.
        if args["amount"] == 90 and asked.count(90) == 2:
            reading.set()
            assert may_answer.wait(120)
        return said

    asked, tools = [], [tool(name="refund", policy=slow_rules)(till.tools[0].function)]
    server = serve(Agent("shop", model=till.agent.model, tools=tools), policy_timeout=120)

    def prune(age=0):
        with closing(Database(database_url)) as database, database.writing() as connection:
            connection.execute(update(basis_turns).values(at=basis_turns.c.at - age))
            bases.prune(connection)

    if pruned != "between turns":
        propose(server, pay(5))
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(propose, server, pay(90))
        assert reading.wait(120)
        prune(age=90_000)
        propose(server, pay(40))
        if pruned == "between turns":
            propose(server, pay(50))
            prune()
        may_answer.set()
    assert settled(late.result())[0].startswith("Cancelled (stale)")


def test_the_owner_cannot_free_the_basis_of_an_allowed_call(serve):
    till = Till("allow")
    till.failure = TimeoutError()
    server = serve(till.agent, **SIGNED_IN)
    propose(server, pay())
    [lost] = server.http.get("/api/pauses", params={"status": "unknown"}).json()["pauses"]
    url = f"/api/pauses/{lost['id']}/outcome"
    assert not lost["maySettle"] and server.http.post(url, json={"outcome": "failed"}).status_code == 403
    assert person(server, "root").post(url, json={"outcome": "failed"}).is_success


def test_a_retry_goes_before_an_earlier_call_that_waits_for_its_basis():
    allowed = {"policy": PolicyResult(outcome="allowed", basis="A1")}
    waiting, retried = (
        build.call("w", "claimed", **allowed),
        build.call("r", "claimed", attempts=1, **allowed),
    )
    assert retried.holds_basis and not waiting.holds_basis
    assert schedule.next_calls(build.thread(waiting, retried)) == [retried]
