"""What is on record of an AG2 turn that did not simply succeed."""

import pytest

from pausepoint import ToolError
from tests.engines.ag2.office import APPROVE, REJECT, Office, proposal

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def first_turn(server):
    pauses = server.http.get("/api/pauses", params={"status": "all"}).json()["pauses"]
    return min(pauses, key=lambda pause: pause["createdAt"])


def paying(error, asynchronous):
    def refund(amount: float) -> str:
        raise error

    async def a_refund(amount: float) -> str:
        raise error

    return lambda proxy, _: proxy.register_for_execution(name="refund")(a_refund if asynchronous else refund)


@pytest.mark.filterwarnings("ignore:.*is being overridden")
@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(
    ("amount", "error", "status", "told"),
    [
        (5, TimeoutError("the bank's secret"), "unknown", "it raised TimeoutError"),
        (5, ToolError("No such order."), "failed", "No such order."),
        ("much", TimeoutError(), "cancelled", "valid number"),
    ],
)
def test_only_a_tool_error_means_that_an_approved_tool_did_nothing(
    serve, asynchronous, amount, error, status, told
):
    office = Office(proposal(amount), adjust=paying(error, asynchronous))
    server = serve(office.agent())
    page = server.page()
    page.say("Refund me.")
    page.resume(APPROVE)

    assert first_turn(server)["status"] == status and server.verify()["ok"]
    assert told in office.heard[-1] and "secret" not in office.heard[-1]


def test_a_turn_of_which_only_a_part_took_effect_has_not_failed(serve):
    server = serve(Office(proposal(5, "much")).agent())
    page = server.page()
    page.say("Refund me.")
    page.resume(APPROVE)
    assert first_turn(server)["status"] == "returned"


def test_a_tool_that_needed_nobody_just_fails(serve):
    office = Office(proposal(13), mode="NEVER")
    server = serve(office.agent())
    server.page().say("Refund me.")
    assert "unlucky" in office.heard[-1] and server.http.get("/api/pauses/counts").json()["unknown"] == 0


@pytest.mark.parametrize("halted", [{}, {"tool": "refund"}], ids=["agent", "tool"])
@pytest.mark.parametrize("route", ["run", "inbox"])
def test_a_turn_that_is_rejected_under_a_halt_is_rejected(serve, halted, route):
    office = Office(proposal(5))
    server = serve(office.agent())
    page = server.page()
    page.say("Refund me.")
    server.http.put("/api/agents/office/halt", json={"reason": "Wait."} | halted).raise_for_status()
    rejection = REJECT | {"note": "Not today."}
    if route == "run":
        assert page.resume(rejection).error is None
    else:
        url = f"/api/pauses/{first_turn(server)['id']}/answer"
        server.http.post(url, json={"status": "resolved", "payload": rejection}).raise_for_status()

    turn = first_turn(server)
    assert (turn["status"], turn["decisions"][0]["verdict"]) == ("declined", "reject")
    assert len(server.records("decide.reject")) == 1 and server.verify()["ok"] and office.effects == []


def test_the_assistant_hears_of_that_rejection_once_the_halt_is_lifted(serve):
    office = Office(proposal(5))
    server = serve(office.agent())
    page = server.page()
    page.say("Refund me.")
    server.http.put("/api/agents/office/halt", json={"reason": "Wait."})
    page.resume(REJECT | {"note": "Not today."})
    server.http.delete("/api/agents/office/halt").raise_for_status()

    assert page.say("And now?").error is None
    assert "Not today." in office.heard[-2] and office.effects == []


def test_words_are_passed_on_under_a_halt_of_the_tool(serve):
    office = Office(proposal(5))
    server = serve(office.agent())
    page = server.page()
    page.say("Refund me.")
    server.http.put("/api/agents/office/halt", json={"reason": "Wait.", "tool": "refund"})
    page.resume({"reply": "Why five?"})
    assert "Why five?" in office.heard[-1] and office.effects == []
