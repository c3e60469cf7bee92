"""Each kind of pause, answered in the chat."""

from typing import Annotated, Literal

from playwright.sync_api import expect
from pydantic import BaseModel, Field, SecretStr

from pausepoint import tool
from pausepoint.testing import call
from tests.e2e.console.window import field, pairs, press
from tests.engines.ag2.office import Office, proposal
from tests.support.shop import DRINK, LOCATE, REFUND, UNLOCK, Shop


def begin(serve, visit, shop):
    window = visit(serve(shop.agent))
    window.say("Go.")
    return window


def test_a_double_click_approves_one_call_once(serve, visit):
    shop = Shop([REFUND, call("refund", order="B2", amount=99)])
    window = begin(serve, visit, shop)
    window.page.get_by_role("button", name="Approve").first.click()
    expect(window.open_cards).to_have_count(1)
    window.open_cards.get_by_role("button", name="Approve").dispatch_event("click", {"detail": 2})
    press(window.open_cards, "Reject")
    press(window.open_cards, "Reject")
    window.sees("Done.")
    assert shop.effects == [("refund", "A1", 10)]


def test_an_edit_needs_a_change_a_readable_value_and_a_reason(serve, visit):
    shop = Shop(REFUND)
    server = serve(shop.agent)
    window = visit(server)
    window.say("Go.")
    card = window.card("Approval: refund")
    press(card, "Edit")
    for typed, complaint in [
        ("10.00", "Nothing is changed"),
        ("7,50", "must be a number"),
        ("7.5", "Give a reason"),
    ]:
        field(card, "amount").fill(typed)
        press(card, "Approve with edits")
        expect(window.alert.first).to_contain_text(complaint)
    assert shop.effects == []

    field(card, "Reason for the edit").fill("Less postage.")
    field(card, "This changes what the agent set out to do").check()
    press(card, "Approve with edits")
    window.sees("Done.")
    assert shop.effects == [("refund", "A1", 7.5)]
    expect(window.conversation).to_contain_text("amount from 10.0 to 7.5")
    [override] = server.records("decide.override")
    assert (override["rationale"], override["intent_preserved"]) == ("Less postage.", False)


def test_approving_after_an_abandoned_edit_runs_what_is_shown(serve, visit):
    shop = Shop(REFUND)
    window = begin(serve, visit, shop)
    card = window.card("Approval: refund")
    window.edit(card, "Hm.", amount="1")
    press(card, "Back")
    assert pairs(card) == {"order": "A1", "amount": "10.0"}
    press(card, "Approve")
    window.sees("Done.")
    assert shop.effects == [("refund", "A1", 10)]


def test_a_rejection_carries_its_note(serve, visit):
    shop = Shop(REFUND)
    window = begin(serve, visit, shop)
    card = window.card("Approval: refund")
    press(card, "Reject")
    field(card, "Note").fill("Too late.")
    press(card, "Reject")
    window.sees("Done.")
    expect(window.conversation).to_contain_text("local rejected")
    assert (shop.effects, shop.told.endswith("Their note: Too late.")) == ([], True)


class Address(BaseModel):
    city: str
    floor: int | None = None


def test_a_form_is_made_from_its_schema_and_survives_a_refusal(serve, visit):
    got = []

    @tool(user_input_fields=["pin", "days", "speed", "gift", "address", "tags", "remark"])
    def ship(
        order: str,
        pin: SecretStr,
        days: Annotated[int, Field(le=9, description="How soon.")],
        speed: Literal["slow", "fast"],
        gift: bool,
        address: Address,
        tags: list[str],
        remark: str = "none",
    ) -> str:
        got.append((pin.get_secret_value(), days, speed, gift, address, tags, remark))
        return "Shipped."

    window = begin(serve, visit, Shop(call("ship", order="A1"), agent={"tools": [ship]}))
    card = window.card("Form: ship")
    press(card, "Submit")
    expect(window.alert).to_contain_text(["pin needs a value", "days needs a value", "city needs a value"])
    expect(field(card, "pin")).to_be_focused()
    expect(field(card, "pin")).to_have_attribute("type", "password")
    expect(field(card, "days")).to_have_accessible_description("How soon. At most 9.")
    for name, value in {"pin": "open sesame", "days": "12", "city": "Oslo", "tags": '["a"]'}.items():
        field(card, name).fill(value)
    field(card, "speed").select_option(label="fast")
    field(card, "gift").select_option(label="false")
    press(card, "Submit")
    expect(field(card, "days")).to_have_accessible_error_message("This should be at most 9.")

    field(card, "days").fill("2")
    press(card, "Submit")
    window.sees("Done.")
    assert got == [("open sesame", 2, "fast", False, Address(city="Oslo"), ["a"], "none")]
    assert "open sesame" not in window.page.content()


def test_choices_single_and_multiple(serve, visit):
    extras = {
        "question": "Extras?",
        "multi_select": True,
        "options": [{"label": x} for x in ("Milk", "Ice", "Jam")],
    }
    shop = Shop(call("ask_user", questions=[*DRINK.arguments["questions"], extras]))
    window = begin(serve, visit, shop)
    card = window.card("Choice: ask_user")
    for label in ("Tea", "Coffee"):
        card.get_by_role("radio", name=label).check()
    press(card, "Submit")
    expect(window.alert.first).to_contain_text("Choose an answer")
    for label in ("Milk", "Jam"):
        card.get_by_role("checkbox", name=label).check()
    press(card, "Submit")
    window.sees("Done.")
    assert shop.told == 'The user chose: {"Drink?":["Coffee"],"Extras?":["Milk","Jam"]}'


def test_an_external_tool_gets_a_result_an_error_or_a_cancellation(serve, visit):
    shop = Shop(LOCATE, "One.", LOCATE, "Two.", LOCATE, "Three.")
    window = begin(serve, visit, shop)
    card = window.card("External tool: locate")
    field(card, "Result").fill("Oslo")
    press(card, "Send result")
    window.sees("One.")
    assert shop.told == "Oslo"

    window.say("Again.")
    field(card, "Result").fill("No signal")
    press(card, "Report as an error")
    window.sees("Two.")
    assert shop.model.prompts[-1].messages[-1]["error"] == "No signal"

    window.say("Again.")
    press(card, "Cancel request")
    window.sees("Three.")
    assert shop.told.startswith("Cancelled")


def test_several_pauses_are_answered_in_any_order(serve, visit):
    shop = Shop([REFUND, UNLOCK, DRINK, LOCATE])
    window = begin(serve, visit, shop)
    expect(window.open_cards).to_have_count(3)
    field(window.card("Form: unlock"), "code").fill("1234")
    field(window.page, "Tea").check()
    press(window.card("Choice: ask_user"), "Submit")
    # When a card closes the others move, and a click in that moment is ignored as a slip.
    expect(window.open_cards).to_have_count(2)
    press(window.card("Approval: refund"), "Approve")
    expect(window.conversation).to_contain_text("Refunded 10 on A1.")
    expect(window.open_cards).to_have_count(1)
    press(window.card("Form: unlock"), "Submit")
    field(window.card("External tool: locate"), "Result").fill("Oslo")
    press(window.card("External tool: locate"), "Send result")
    window.sees("Done.")
    assert shop.effects == [("refund", "A1", 10), ("unlock", "ada", "1234", 5)]


def test_turns_are_approved_edited_rejected_and_replied_to(serve, visit):
    office = Office(proposal(20), proposal(500), proposal(9000), "Anything else?", "Goodbye then.")
    server = serve(office.agent())
    window = visit(server)
    window.say("Refund me.")
    card = window.open_cards
    press(card, "Approve")
    expect(card).to_contain_text("500")
    window.edit(card, "Less postage.", amount="450")
    press(card, "Approve with edits")
    expect(card).to_contain_text("9000")
    press(card, "Reject")
    press(card, "Reject")
    expect(card).to_contain_text("Anything else?")
    press(card, "Reply")
    press(card, "Send reply")
    expect(window.alert).to_contain_text("Write a reply")
    field(card, "Your reply").fill("No.")
    press(card, "Send reply")
    expect(card).to_contain_text("Goodbye then.")
    assert office.heard[-1] == "No."
    window.edit(card, "Shorter.", message="Goodbye.")
    press(card, "Approve with edits")
    expect(window.conversation).to_contain_text("message from Goodbye then. to Goodbye.")

    assert office.effects == [20, 450]
    verdicts = [method.removeprefix("decide.") for method in server.methods() if method.startswith("decide.")]
    assert verdicts == ["approve", "override", "reject", "override"]

    rejected = window.conversation.locator(".call", has_text="9000")
    expect(rejected.locator("summary .chip")).to_have_text("Rejected")
    window.page.goto(f"{server.url}/#/inbox?show=closed")
    window.pauses.filter(has_text="9000").click()
    expect(window.page.get_by_role("region", name="Rejected: ")).not_to_contain_text("Succeeded")
    window.follow("Audit")
    expect(window.records.filter(has_text="9000").locator("header .chip")).to_have_text(["Rejected"])
