"""What a card says before anything else, and what a grant covers unless the person loosens it."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

from playwright.sync_api import expect

from pausepoint import Agent, tool
from pausepoint.testing import ScriptedModel, call
from tests.e2e.console.window import ask, decide, field, press
from tests.support.server import SECRET
from tests.support.shop import YES
from tests.support.waiting import eventually

FIRST = {"customer": 4711, "amount": "30.00", "tags": ["late"], "address": {"city": "Oslo"}}


class Credits:
    def __init__(self):
        self.given = []
        self.failure = None

        @tool(requires_confirmation=True, grantable=True)
        def credit(
            customer: int, amount: Decimal, tags: list[str], address: dict, memo: str | None = None
        ) -> str:
            self.given.append((customer, amount))
            if self.failure:
                raise self.failure
            return "Credited."

        self.agent = Agent("shop", model=ScriptedModel(then=self._respond), tools=[credit])

    @staticmethod
    def _respond(prompt):
        last = prompt.messages[-1]
        return (
            "Done."
            if last["role"] == "tool"
            else [call("credit", **each) for each in json.loads(last["content"])]
        )


def credit(server, count=1, thread_id=None, **changes):
    return ask(server, user=None, text=json.dumps([FIRST | changes] * count), thread_id=thread_id)


def test_a_grant_with_the_forms_defaults_covers_this_call_and_no_other(serve, visit):
    server = serve(Credits().agent)
    window = visit(server, at=f"/#/inbox/{credit(server)[0]}")
    press(window.open_cards, "Approve, and allow the like…")
    expect(field(window.open_cards, "For").locator("option")).to_have_text(["1 hour", "8 hours", "1 day"])
    press(window.open_cards, "Approve and allow")
    window.sees("and allowed the like")

    assert credit(server, amount=30) == []
    others = [{"customer": 12}, {"amount": "-5000"}, {"amount": "29"}, {"tags": []}, {"memo": "x"}]
    for changes in [*others, {"address": {"city": "Oslo", "flat": 2}}]:
        assert credit(server, **changes), changes


def test_an_amount_that_is_loosened_has_a_limit_and_a_budget_and_is_never_negative(serve, visit):
    server = serve(Credits().agent)
    window = visit(server, at=f"/#/inbox/{credit(server)[0]}")
    card = window.open_cards
    press(card, "Approve, and allow the like…")
    card.get_by_label("Only where amount is").uncheck()
    expect(field(card, "amount, at most each")).to_have_value("30.00")
    field(card, "amount, at most in all").fill("40.10")
    press(card, "Approve and allow")
    window.sees("and allowed the like")
    asked = [bool(credit(server, amount=amount)) for amount in ("-1", "30.01", "30", "10.11", "10.10")]
    assert asked == [True, True, False, True, False]


def test_a_decimal_is_edited_as_a_number_and_keeps_its_digits(serve, visit):
    shop = Credits()
    server = serve(shop.agent)
    window = visit(server, at=f"/#/inbox/{credit(server)[0]}")
    window.edit(window.open_cards, "Less.", amount="1.234567890123456789")
    press(window.open_cards, "Approve with edits")
    assert eventually(lambda: window.page.title() and shop.given) == [(4711, Decimal("1.234567890123456789"))]


def test_a_card_begins_with_its_repeats_and_leads_to_the_unknown_one(serve, visit):
    shop = Credits()
    server = serve(shop.agent)
    credit(server, thread_id="t")
    window = visit(server, at="/#/chat/shop/t")
    expect(window.open_cards).not_to_contain_text("identical")

    shop.failure = TimeoutError()
    decide(server.http, credit(server)[0], YES)
    first = window.open_cards.locator(".card-body > *").first
    expect(first).to_contain_text("1 identical call")
    expect(first).to_contain_text("Outcome unknown")
    window.follow("Open it")
    window.sees("This call started, and then raised TimeoutError.")

    window.page.goto(f"{server.url}/#/inbox/{credit(server, 2)[0]}/group")
    expect(window.open_cards.get_by_text("Repeats a call with an unknown outcome")).to_have_count(2)


def test_an_admin_finds_and_settles_someone_elses_unknown_call(serve, visit):
    shop = Credits()
    shop.failure = TimeoutError()
    server = serve(shop.agent, jwt_secret=SECRET, admin_role="operator")
    decide(server.http, credit(server)[0], YES)
    window = visit(server, "root", "operator", at="/#/operations")
    press(window.page, "Settle it")
    field(window.page, "It did not take effect").check()
    press(window.page, "Record outcome")
    window.sees("root checked: it failed")


def test_a_pause_from_a_restored_backup_is_settled_as_done(serve, visit, tmp_path):
    shop = Credits()
    [pause] = credit(serve(shop.agent))
    with closing(sqlite3.connect(tmp_path / "pausepoint.db")) as database:
        database.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
    window = visit(serve(shop.agent, database_url=f"sqlite:///{tmp_path}/backup.db"), at=f"/#/inbox/{pause}")
    expect(window.page.get_by_role("banner")).to_contain_text("restored from a backup")
    window.sees("This may have been decided already")
    window.page.get_by_text("It was already done").click()
    press(window.open_cards, "Record it as done")
    window.sees("checked: it succeeded")
    assert shop.given == []
