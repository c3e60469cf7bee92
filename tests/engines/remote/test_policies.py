"""Policies, stages and grants on a remote agent's pauses."""

import pytest

from pausepoint import Allow, Ask, Deny
from tests.engines.remote.upstream import ASKS, REFUNDS, YES, call, finished, interrupt, result, text
from tests.support.refunds import records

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
