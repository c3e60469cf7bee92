import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from pausepoint import OutcomeUnknown, tool
from pausepoint.testing import call
from tests.e2e.console.window import ask, decide, field, press
from tests.support.server import SECRET
from tests.support.shop import NO, REFUND, UNLOCK, YES, Shop


def test_a_pause_moves_from_waiting_for_me_to_waiting_for_others_to_closed(serve, visit):
    shop = Shop(REFUND, approvers=["finance"], quorum=2)
    server = serve(shop.agent, jwt_secret=SECRET)
    window = visit(server, "grace", "finance", at="/#/inbox")
    window.sees("Nothing is waiting")
    [pause_id] = ask(server)
    window.sees("Waiting for you")
    expect(window.page).to_have_title("(1) Inbox · Pausepoint")

    window.pauses.click()
    card = window.card("Approval: refund")
    expect(card.get_by_role("button")).to_have_text(["Approve", "Reject"])
    press(card, "Approve")
    window.sees("Waiting for others")
    expect(card).to_contain_text("1 of 2 approvals")
    expect(card.get_by_role("button")).to_have_count(0)
    assert shop.effects == []

    decide(server.http_as("alan", "finance"), pause_id, YES)
    expect(window.card("Succeeded: refund")).to_contain_text("alan approved")
    window.sees("Nothing is waiting")
    window.follow("Closed")
    expect(window.pauses).to_contain_text("Succeeded")


def test_an_answer_that_comes_second_is_said_to_be_refused(serve, visit):
    shop = Shop(REFUND, approvers=["finance"])
    server = serve(shop.agent, jwt_secret=SECRET)
    [pause_id] = ask(server)
    window = visit(server, "grace", "finance", at=f"/#/inbox/{pause_id}")

    def overtake(route):
        decide(server.http_as("alan", "finance"), pause_id, NO)
        route.continue_()

    window.page.route("**/answer", overtake)
    press(window.page, "Approve")
    expect(window.alert).to_contain_text("Your answer was not taken")
    expect(window.card("Rejected: refund")).to_contain_text("alan rejected")
    assert shop.effects == []


def test_someone_without_the_role_sees_neither_the_pause_nor_the_records(serve, visit):
    server = serve(Shop(REFUND, approvers=["finance"]).agent, jwt_secret=SECRET)
    window = visit(server, "eve", at=f"/#/inbox/{ask(server)[0]}")
    window.sees("No such pause")
    expect(window.page.get_by_role("link", name="Audit")).to_have_count(0)
    window.page.goto(f"{server.url}/#/audit")
    window.sees("The records need the role auditor")


def test_an_unknown_outcome_is_settled(serve, visit):
    @tool(requires_confirmation=True)
    def wire() -> None:
        raise OutcomeUnknown("The bank hung up.")

    server = serve(Shop(call("wire"), agent={"tools": [wire]}).agent)
    decide(server.http, ask(server)[0], YES)
    window = visit(server, at="/#/inbox")
    window.follow("Unknown 1")
    window.pauses.click()
    card = window.card("Outcome unknown: wire")
    press(card, "Record outcome")
    expect(window.alert).to_contain_text("Say whether the call took effect")
    field(card, "It did not take effect").check()
    field(card, "How do you know?").fill("Not on the statement.")
    press(card, "Record outcome")
    expect(window.card("Failed: wire")).to_contain_text("Not on the statement.")
    window.sees("No unknown outcomes")
    window.follow("Audit")
    expect(window.records).to_contain_text("local checked: it failed")


def test_the_inbox_and_the_timeline_are_paged(serve, visit):
    server = serve(
        Shop(*[[call("refund", order=f"{a}{n}", amount=1) for n in range(28)] for a in "AB"]).agent
    )
    assert len(ask(server) + ask(server)) == 56
    window = visit(server)
    for view, rows in [("Inbox", window.pauses), ("Audit", window.records)]:
        window.follow(view)
        expect(rows).to_have_count(50)
        press(window.page, "Show older")
        expect(rows).to_have_count(56)
        expect(window.page.get_by_role("button", name="Show older")).to_have_count(0)


def test_a_page_of_newer_pauses_for_others_does_not_hide_mine(serve, visit):
    batches = [[call("refund", order=f"{a}{n}", amount=1) for n in range(28)] for a in "AB"]
    server = serve(Shop(REFUND, *batches, approvers=["finance"]).agent, jwt_secret=SECRET)
    assert len(ask(server) + ask(server, "grace") + ask(server, "grace")) == 57
    window = visit(server, "grace", "finance", at="/#/inbox")
    expect(window.page).to_have_title("(1) Inbox · Pausepoint")
    expect(window.pauses).to_have_count(51)
    expect(window.pauses.first).to_contain_text("ada")


def test_rates_filters_and_a_broken_chain(serve, visit, tmp_path):
    server = serve(Shop([*[call("refund", order="A1", amount=n) for n in range(4)], UNLOCK]).agent)
    edit = {**YES, "editedArgs": {"order": "A1", "amount": 0.5}}
    answers = [YES, YES, edit, {**NO, "note": "Not this one."}, {"code": "4321"}]
    for pause_id, payload in zip(ask(server), answers, strict=True):
        decide(server.http, pause_id, payload)
    window = visit(server, at="/#/audit")
    chart = window.page.get_by_role("table", name="Decisions by tool")
    expect(chart.get_by_role("cell")).to_have_text(["50%", "25%", "25%", "4"])
    window.sees("The chain verifies")
    expect(window.records).to_have_count(5)
    field(window.page, "Status").select_option("rejected")
    expect(window.records).to_have_count(1)
    expect(window.records).to_contain_text("Not this one.")
    field(window.page, "Status").select_option("")
    field(window.page, "Tool").fill("unlock")
    press(window.page, "Filter")
    expect(window.records).to_have_count(1)
    expect(window.records.first).to_contain_text("4321")

    with closing(sqlite3.connect(tmp_path / "pausepoint.db")) as database, database:
        database.execute("UPDATE chap_entries SET data = replace(data, 'Not this one.', 'Why not.')")
    press(window.page, "Verify again")
    expect(window.card("Verification")).to_contain_text("The chain is broken")
