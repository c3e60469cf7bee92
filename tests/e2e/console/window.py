"""The console as a person uses it: by the names that a screen reader would give."""

import re

from playwright.sync_api import expect

from tests.support.waiting import eventually


def ask(server, user="ada", text="Refund me.", **options):
    """The pauses that one more thread opens."""
    page = server.page(user=user, **options)
    page.say(text)
    return [interrupt["id"] for interrupt in page.interrupts]


def decide(http, pause_id, payload):
    answer = {"status": "resolved", "payload": payload}
    http.post(f"/api/pauses/{pause_id}/answer", json=answer).raise_for_status()


def press(area, name):
    area.get_by_role("button", name=name, exact=True).click()


def field(area, name):
    return area.get_by_label(name, exact=True)


def pairs(area):
    """The first list of arguments in `area`, as it is drawn."""
    rows = area.locator(".pairs").first.locator("> div")
    expect(rows.first).to_be_visible()
    return {row.locator("> dt").inner_text(): row.locator("> dd").inner_text() for row in rows.all()}


class Window:
    def __init__(self, page):
        self.page = page
        self.composer = page.get_by_role("textbox", name="Message", exact=True)
        self.conversation = page.get_by_role("list", name="Conversation")
        self.pauses = page.get_by_role("list", name="Pauses").get_by_role("link")
        self.records = page.get_by_role("list", name="Records").get_by_role("article")
        self.open_cards = page.locator(".card.open")
        self.alert = page.get_by_role("alert")
        self.receipts = page.get_by_role("complementary", name="Your decisions")

    def sign_in(self, token):
        field(self.page, "Token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def say(self, text):
        expect(self.page.get_by_role("button", name="Send", exact=True)).to_be_visible()
        self.composer.fill(text)
        self.composer.press("Enter")

    def sees(self, text):
        expect(self.page.get_by_role("main")).to_contain_text(text)

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def follow(self, name):
        self.page.get_by_role("link", name=re.compile(f"^{re.escape(name)}")).first.click()

    def edit(self, card, reason, **values):
        press(card, "Edit")
        for name, value in values.items():
            field(card, name).fill(value)
        field(card, "Reason for the edit").fill(reason)

    def keys(self, *names):
        for name in names:
            self.page.keyboard.press(name)

    def ready(self, card):
        """Waits until a card that has just appeared takes answers."""
        expect(card.get_by_role("button").first).to_be_enabled()

    def hold(self, pattern):
        """Holds back the next request that matches. Returns a function that waits for it, and gives its route."""
        held = []
        self.page.route(pattern, lambda route: held.append(route), times=1)
        # Playwright hears of a request only while it is being called.
        return lambda: eventually(lambda: self.page.title() and held)[0]

    def fits(self):
        """Whether nothing has to be scrolled sideways."""
        return self.page.evaluate(
            """[document.documentElement, ...document.querySelectorAll(".scroll")]
                .every((area) => area.scrollWidth <= area.clientWidth)"""
        )
