"""Policies, stages and grants on a remote agent's pauses."""

import pytest

from pausepoint import Allow, Ask, Deny
from tests.engines.remote.upstream import ASKS, REFUNDS, YES, call, finished, interrupt, result, text
from tests.support.refunds import records, settled
from tests.support.waiting import eventually

DECLINES = [*text("Sorry"), finished()]


@pytest.mark.parametrize(
    ("said", "then", "status"), [(Allow(), REFUNDS, "allowed"), (Deny("No."), DECLINES, "denied")]
)
def test_a_policy_answers_the_remote_with_nobody_asked(front, remote, said, then, status):
    remote.will(ASKS, then)
    server = front(rules={"refund": {"policy": lambda ctx, args: said}})

    assert server.page().say("refund").interrupts == []
    assert [entry["payload"]["approved"] for entry in remote.resumes] == [status == "allowed"]
    assert [record["status"] for record in records(server)] == [status] and server.verify()["ok"]


def test_an_approval_on_changed_facts_is_never_forwarded(front, remote):
    remote.will(ASKS, DECLINES)
    versions = iter(range(9))
    page = front(rules={"*": {"policy": lambda ctx, args: Ask(basis=next(versions))}}).page()
    page.say("refund")

    assert page.resume(YES).error == "stale"
    assert [entry["status"] for entry in remote.resumes] == ["cancelled"]


def test_a_grant_answers_the_next_such_pause(front, remote):
    remote.will(ASKS, REFUNDS, ASKS, REFUNDS)
    server = front(rules={"refund": {"grantable": True}})
    page = server.page()
    page.say("refund")
    page.resume(YES | {"grant": {"expiresIn": 60, "budget": {"amount": 10}}})

    assert server.page().say("refund").text == "Done"
    assert [entry["payload"] for entry in remote.resumes] == [YES, YES] and server.verify()["ok"]


def test_a_run_goes_on_through_many_allowed_calls(front, remote):
    def asks(n):
        return [*call(call_id=f"c{n}", parent=f"m{n}"), finished(interrupt(id=f"i{n}", toolCallId=f"c{n}"))]

    remote.will(asks(0), *([result(call_id=f"c{n}"), *asks(n + 1)] for n in range(11)))
    remote.will([result(call_id="c11"), finished()])
    stream = front(rules={"*": {"policy": lambda ctx, args: Allow()}}).page().say("refund")
    assert (stream.error, stream.results) == (None, ["Refunded"] * 12)


def test_a_batch_forwards_only_the_first_of_equal_bases(front, remote):
    both = [*call(), *call(call_id="c2"), finished(interrupt(), interrupt(id="i2", toolCallId="c2"))]
    remote.will(both, REFUNDS)
    server = front(rules={"refund": {"policy": lambda ctx, args: Ask(basis=args["order"])}})
    page = server.page()
    first, second = page.say("refund twice").interrupts
    page.resume(YES, YES)

    assert [entry["status"] for entry in remote.resumes] == ["resolved", "cancelled"]
    held = server.http.get(f"/api/pauses/{second['id']}").json()
    assert held["cancelReason"] == "unchecked" and first["toolCallId"] in held["result"]
    assert server.verify()["ok"]


def test_two_threads_calls_with_one_basis_are_forwarded_one_at_a_time(front, remote):
    paying, refunded = remote.gate(), []
    remote.will(ASKS, ASKS, [paying, *REFUNDS], DECLINES)
    rules = {"refund": {"policy": lambda ctx, args: Ask(basis=[args["order"], len(refunded)])}}
    replicas = [front(rules=rules) for _ in range(2)]
    pages = [server.page() for server in replicas]
    urls = [f"/api/pauses/{page.say('refund').interrupts[0]['id']}" for page in pages]
    for server, url in zip(replicas, urls, strict=True):
        server.http.post(f"{url}/answer", json={"status": "resolved", "payload": YES})
        eventually(lambda: remote.resumes)
    refunded.append("A1")
    paying.set()
    for page in pages:
        settled(page)

    assert [entry["status"] for entry in remote.resumes] == ["resolved", "cancelled"]
    assert replicas[0].http.get(urls[1]).json()["cancelReason"] == "stale"


def test_an_allowed_call_asks_while_an_identical_one_is_unknown(front, remote):
    remote.will(ASKS, 500, ASKS)
    server = front(rules={"refund": {"policy": lambda ctx, args: Allow()}})
    assert server.page().say("refund").error == "model_error"

    [asked] = server.page().say("refund").interrupts
    repeats = server.http.get(f"/api/pauses/{asked['id']}").json()["repeats"]
    assert [each["status"] for each in repeats] == ["unknown"] and len(remote.resumes) == 1
