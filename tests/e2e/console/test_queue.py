"""An approver's day: long lists, finding one pause, and deciding one after another."""

import re
import threading

from playwright.sync_api import expect

from pausepoint import OutcomeUnknown, ToolError, tool
from pausepoint.testing import call
from tests.e2e.console.window import ask, decide, field, pairs, press
from tests.support.server import SECRET
from tests.support.shop import NO, REFUND, YES, Shop
from tests.support.waiting import eventually


def refunds(letter, count):
    return [call("refund", order=f"{letter}{n}", amount=n + 1) for n in range(count)]


def test_counts_are_true_what_waits_for_me_comes_first_and_filters_live_in_the_address(serve, visit):
    @tool(requires_confirmation=True, approvers=["finance"])
    def wire() -> None:
        raise OutcomeUnknown("The bank hung up.")

    # A search also reads the random ids, which never contain a U.
    batches = [refunds(letter, 44) for letter in "AUC"] + [refunds(letter, 25) for letter in "DE"]
    shop = Shop(*batches, approvers=["finance"], quorum=2)
    bank = Shop(call("wire"), agent={"name": "bank", "tools": [wire]})
    server = serve(shop.agent, bank.agent, jwt_secret=SECRET)
    grace = server.http_as("grace", "finance")
    decide(grace, ask(server, agent="bank")[0], YES)
    for user in ("ada", "ada", "bob"):
        ask(server, user)
    answers = [{"id": each, "status": "resolved", "payload": YES} for each in ask(server) + ask(server)]
    grace.post("/api/pauses/answers", json={"answers": answers}).raise_for_status()

    window = visit(server, "grace", "finance", at="/#/inbox")
    page = window.page
    headings = page.get_by_role("list", name="Pauses").get_by_role("heading")
    expect(headings).to_have_text(["Waiting for you 132", "Waiting for others 50"])
    expect(page).to_have_title("(133) Inbox · Pausepoint")
    shelves = page.get_by_role("navigation", name="Pauses by status").get_by_role("link")
    expect(shelves).to_have_text(["Waiting132", "Unknown1", "Closed"])
    expect(window.pauses.first).to_contain_text("order: C0")

    window.keys("/")
    page.keyboard.type("u43")
    expect(window.pauses).to_have_text([re.compile("order: U43")])
    field(page, "Search pauses").fill("")
    press(page, "Filters")
    for name, value in {"Agent": "shop", "Tool": "refund", "Person": "bob"}.items():
        field(page, name).fill(value)
    expect(page).to_have_url(re.compile(r"#/inbox\?agent=shop&tool=refund&person=bob$"))
    page.reload()
    expect(headings).to_have_text(["Waiting for you 44"])
    expect(field(page, "Person")).to_have_value("bob")
    field(page, "Agent").fill("sho")
    window.sees("Nothing matches")


def test_the_keyboard_works_through_the_queue_and_no_stray_key_approves(serve, visit):
    shop = Shop(*refunds("A", 4))
    server = serve(shop.agent)
    for _ in range(4):
        ask(server)
    window = visit(server, at="/#/inbox")
    card = window.open_cards

    def reaches(order):
        expect(card).to_contain_text(order)
        expect(card).to_be_focused()
        window.ready(card)

    expect(window.pauses).to_have_count(4)
    for key, order in [("j", "A3"), ("j", "A2"), ("k", "A3")]:
        window.keys(key)
        reaches(order)
    window.keys(*"abcdfghilmnopqstuvwxyz1", "Enter", "Space", "Shift+Enter")
    window.keys("r", *"No", "Control+Enter")
    expect(window.receipts).to_contain_text("You rejected refund")
    reaches("A2")

    # The chord is held down, so it repeats into the next pause.
    window.page.keyboard.down("Control")
    window.page.keyboard.down("Enter")
    expect(window.receipts).to_contain_text(re.compile("You approved refund.*A2.*Succeeded"))
    reaches("A1")
    window.page.keyboard.down("Enter")
    for key in ("Enter", "Control"):
        window.page.keyboard.up(key)
    window.keys("?")
    expect(window.page.get_by_role("dialog", name="Keys")).to_be_visible()
    expect(window.pauses).to_have_count(2)
    assert shop.effects == [("refund", "A2", 3)]
    assert [params["comment"] for params in server.records("decide.reject")] == ["No"]


def test_a_rejection_that_lost_a_race_is_told_wherever_one_now_is(serve, visit):
    shop = Shop(*refunds("A", 2), approvers=["finance"])
    server = serve(shop.agent, jwt_secret=SECRET)
    [older], [newer] = ask(server), ask(server)
    window = visit(server, "grace", "finance", at=f"/#/inbox/{newer}")
    held = window.hold("**/answer")
    press(window.open_cards, "Reject")
    press(window.open_cards, "Reject")
    request = held()
    window.pauses.last.click()
    expect(window.open_cards).to_contain_text("A0")
    decide(server.http_as("alan", "finance"), newer, YES)
    request.continue_()

    expect(window.alert).to_contain_text(re.compile("Your answer was not taken.*A1.*already been decided"))
    assert window.page.url.endswith(older)
    window.alert.get_by_role("link").click()
    expect(window.card("Succeeded: refund")).to_contain_text("alan approved")


def test_a_failure_is_told_after_moving_on_and_reloading(serve, visit):
    gate = threading.Event()

    @tool(requires_confirmation=True)
    def wire() -> None:
        assert gate.wait(120)
        raise ToolError("No funds.")

    server = serve(Shop(call("wire"), agent={"tools": [wire]}).agent)
    window = visit(server, at=f"/#/inbox/{ask(server)[0]}")
    press(window.open_cards, "Approve")
    expect(window.receipts).to_contain_text("Running")
    window.follow("Chat")
    window.page.reload()
    gate.set()
    expect(window.receipts).to_contain_text(re.compile("You approved wire.*Failed"))


def test_one_responses_calls_are_a_table_in_the_models_order(serve, visit):
    shop = Shop(refunds("A", 30), approvers=["finance"])
    server = serve(shop.agent, jwt_secret=SECRET)
    ids = ask(server)
    window = visit(server, "grace", "finance", at="/#/inbox")
    expect(window.pauses).to_have_text([re.compile(f"order: A{n} ·") for n in range(30)])
    window.page.get_by_role("button", name="30 calls in one response").click()
    table = window.card("Calls of one response")
    expect(table.locator("tbody td:nth-child(3)")).to_have_text([f"A{n}" for n in range(30)])
    press(table, "Approve")
    expect(window.alert).to_contain_text("Choose the rows")

    for n in (2, 30):
        field(table, f"Choose call {n}").check()
    field(table, "Note").fill("Duplicates.")
    press(table, "Reject 2 calls")
    expect(table.get_by_text("Rejected")).to_have_count(2)

    field(table, "Choose all").check()
    held = window.hold("**/answers")
    press(table, "Approve 28 calls")
    request = held()
    decide(server.http_as("alan", "finance"), ids[0], NO)
    request.continue_()
    expect(table.get_by_text("Succeeded")).to_have_count(27)
    expect(table.get_by_role("row").nth(1)).to_contain_text("already been decided")
    expect(window.alert).to_contain_text("Your answer was not taken")
    assert shop.effects == [("refund", f"A{n}", n + 1) for n in range(2, 29)]
    assert [params.get("comment") for params in server.records("decide.reject")][:2] == ["Duplicates."] * 2


def test_the_closed_list_is_live_and_a_cancellation_names_who(serve, visit):
    server = serve(Shop(*refunds("A", 2), approvers=["finance"]).agent, jwt_secret=SECRET)
    [older], [newer] = ask(server), ask(server)
    decide(server.http_as("alan", "finance"), newer, NO)
    window = visit(server, "grace", "finance", at="/#/inbox?show=closed")
    expect(window.pauses).to_have_count(1)
    server.http.post(f"/api/pauses/{older}/answer", json={"status": "cancelled"}).raise_for_status()
    expect(window.pauses).to_have_text([re.compile("Cancelled.*A0"), re.compile("Rejected.*A1")])
    window.pauses.first.click()
    expect(window.card("Cancelled: refund")).to_contain_text("ada cancelled")


def test_a_hung_request_times_out_and_can_be_sent_again(serve, visit):
    shop = Shop(REFUND)
    server = serve(shop.agent)
    window = visit(server, at=f"/#/inbox/{ask(server)[0]}")
    window.page.clock.install()
    window.page.reload()
    held = window.hold("**/answer")
    press(window.open_cards, "Approve")
    held()
    window.page.clock.fast_forward(21_000)
    expect(window.open_cards.get_by_role("alert")).to_contain_text("The server did not answer in time")
    press(window.open_cards, "Approve")
    assert pairs(window.card("Succeeded: refund")) == {"order": "A1", "amount": "10.0"}
    assert eventually(lambda: shop.effects) == [("refund", "A1", 10)]
