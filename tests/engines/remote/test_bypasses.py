"""A remote that runs a tool which has rules here, and does not ask."""

import pytest

from tests.engines.remote.upstream import ARGUMENTS, ASKS, REFUNDS, YES, call, event, finished, result
from tests.support.forked import pausepoint
from tests.support.replay import replay

RULES = {"rules": {"refund": {"expires_in": 60}}}


def bypasses(server):
    return server.http.get("/api/audit/records", params={"type": "bypass"}).json()["records"]


@pytest.mark.parametrize("declared", [RULES, {"confirm": ["refund"]}])
def test_it_is_warned_of_and_recorded_once_and_not_as_approved(front, remote, caplog, declared):
    remote.will([*call(), *REFUNDS], [finished()])
    server = front(**declared)
    page = server.page("t1")
    [warning] = page.say("refund").warnings
    page.say("thanks")

    assert "without pausing" in warning and warning in caplog.text
    [record] = bypasses(server)
    told = [record[name] for name in ("tool", "arguments", "outcome", "owner", "threadId", "by")]
    assert told == ["refund", ARGUMENTS, "returned", "local", "t1", None]
    assert server.methods() == ["task.create", "task.complete"]
    assert server.verify()["ok"] and replay(server.entries())


def test_it_is_recorded_though_the_run_then_fails_and_the_terminal_shows_it(front, remote, database_url):
    failure = result("No funds.") | {"error": "No funds."}
    remote.will([*call(arguments="{cut"), failure, event("RUN_ERROR", message="Down.")])
    server = front(**RULES)

    assert server.page().say("refund").error
    assert [(record["outcome"], record["arguments"]) for record in bypasses(server)] == [("failed", None)]
    shown = pausepoint("audit", PAUSEPOINT_DATABASE_URL=database_url).stdout
    assert "refund  not asked" in shown and "reported a failure without asking" in shown


def test_its_arguments_can_be_erased(front, remote):
    remote.will([*call(arguments={"to": "ada@example.com", "amount": 19.9}), *REFUNDS])
    server = front(erasable=True, **RULES)
    server.page().say("refund")
    assert "ada@example.com" not in str([entry["envelope"] for entry in server.entries()])

    server.client().erase("ada@example.com", "She asked.")
    assert bypasses(server)[0]["arguments"] == {"to": "[erased]", "amount": 19.9} and server.verify()["ok"]


def test_a_call_that_asked_or_that_no_rule_names_is_no_bypass(front, remote):
    remote.will(ASKS, [*call(), *call("look_up", call_id="c2"), result("Found", "c2"), *REFUNDS])
    server = front(rules={"*": {"expires_in": 60}, "refund": {}})
    page = server.page()
    page.say("refund")

    assert page.resume(YES).warnings == bypasses(server) == []
