"""What is shown is what runs, and text stays text."""

from typing import Any

from playwright.sync_api import expect

from pausepoint import tool
from pausepoint.models import Reasoning, ToolCall
from pausepoint.testing import call
from tests.e2e.console.window import field, pairs, press
from tests.support.browser import PHONE
from tests.support.server import SECRET
from tests.support.shop import Shop

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>&amp;</b>[a](javascript:alert(3))"
# Each is written with a character that draws nothing by itself.
SPELLINGS = ["❤️ ⭐️ 1️⃣", "👩‍👩‍👧 🏳️‍🌈 🧑🏽‍💻", "🏴󠁧󠁢󠁳󠁣󠁴󠁿", "می‌خواهم", "क्‍ष"]
BIG = 2**53 + 1


def paying(*responses, then="Done.", **options):
    paid = []

    @tool(requires_confirmation=True, **options)
    def pay(account: int, memo: str, details: dict[str, Any]) -> str:
        paid.append((account, memo, details))
        return memo

    return Shop(*responses, then=then, agent={"tools": [pay]}).agent, paid


def test_large_integers_are_shown_and_edited_digit_for_digit(serve, visit):
    agent, paid = paying(call("pay", account=BIG, memo="", details={"id": BIG, "rate": 1.0, "tiny": 1e-7}))
    window = visit(serve(agent))
    window.say("Pay.")
    card = window.card("Approval: pay")
    assert pairs(card)["account"] == "9007199254740993"
    # As doubles the two are equal.
    window.edit(card, "Off by one.", account="9007199254740992")
    changes = "account from 9007199254740993 to 9007199254740992"
    expect(card.get_by_role("list", name="Changes")).to_have_text(changes)
    press(card, "Approve with edits")
    window.sees("Done.")
    assert repr(paid) == repr([(BIG - 1, "", {"id": BIG, "rate": 1.0, "tiny": 1e-7})])
    window.follow("Audit")
    expect(window.records).to_contain_text(changes)


def test_an_edit_keeps_what_it_does_not_touch(serve, visit):
    details = {"__proto__": {"constructor": BIG}, "toString": None, "n": 1}
    agent, paid = paying(call("pay", account=1, memo="one\r\ntwo\u200b ", details=details))
    window = visit(serve(agent))
    window.say("Pay.")
    card = window.card("Approval: pay")
    press(card, "Edit")
    expect(field(card, "memo")).to_have_value(r'"one\r\ntwo\u200B "')
    field(card, "details").fill(field(card, "details").input_value().replace('"n": 1', f'"n": {BIG + 2}'))
    field(card, "Reason for the edit").fill("More.")
    expect(card.get_by_role("list", name="Changes")).to_have_text(f"details › n from 1 to {BIG + 2}")  # noqa: RUF001
    press(card, "Approve with edits")
    window.sees("Done.")
    assert paid == [(1, "one\r\ntwo\u200b ", details | {"n": BIG + 2})]


def test_what_cannot_be_seen_is_made_visible(serve, visit):
    drawn = {
        "evil\u202egpj.exe": "evilU+202Egpj.exe",
        "a\u200b\u200b\u200bb": "aU+200B ×3b",  # noqa: RUF001
        "tag\U000e0041": "tagU+E0041",
        "a\u00a0b\tc\rd": "aU+00A0bU+0009cU+000Dd",
        "\u3164\ufe0f\u2800\u2028": "U+3164U+FE0FU+2800U+2028",
        " edges\n": "U+0020edgesU+000A",
        "Zoë שלום 你好 🙂": "Zoë שלום 你好 🙂",
        **{text: text for text in SPELLINGS},
        # The same characters, where they change nothing that is drawn.
        "a\u200db\u200cc\ufe0f 1\ufe0f": "aU+200DbU+200CcU+FE0F 1U+FE0F",
        "🙂\u200d🙂 ❤\ufe0f\ufe0f": "🙂U+200D🙂 ❤\ufe0fU+FE0F",
        "\u062f\u200c\u0631": "\u062fU+200C\u0631",
    }
    types = {"text": "10", "number": 10, "word": "null", "nothing": None, "empty": ""}
    agent, _ = paying(call("pay", account=1, memo="", details={text: text for text in drawn} | types))
    window = visit(serve(agent))
    window.say("Pay.")
    expected = {text: text for text in drawn.values()}
    expected |= {"text": '"10"', "number": "10", "word": '"null"', "nothing": "null", "empty": '""'}
    assert pairs(window.open_cards.locator(".pairs dd").nth(2)) == expected
    window.follow("Inbox")
    window.pauses.click()
    assert pairs(window.open_cards.locator(".pairs dd").nth(2)) == expected
    assert "\u202e" not in window.page.content()


def test_markup_stays_text_in_every_view(serve, visit):
    long = "w" * 600
    question = {"question": MARKUP, "header": MARKUP, "options": [{"label": MARKUP, "description": long}]}
    proposal = call("pay", account=1, memo=MARKUP, details={MARKUP: [MARKUP], long: {long: long}})
    agent, _ = paying([Reasoning(MARKUP), MARKUP + long, proposal, ToolCall(MARKUP)], message=MARKUP)
    asker = Shop(call("ask_user", questions=[question]), agent={"name": "asker", "description": MARKUP})
    server = serve(agent, asker.agent, jwt_secret=SECRET)
    window = visit(server, MARKUP, "auditor", **PHONE)

    def check():
        window.sees(MARKUP)
        expect(window.page.locator("body script, body b, img[src=x], a[href^=javascript]")).to_have_count(0)
        assert window.fits()

    window.say(MARKUP)
    window.edit(window.open_cards, MARKUP, memo=MARKUP * 2)
    check()
    press(window.open_cards, "Approve with edits")
    window.sees("Done.")
    check()
    window.page.goto(f"{server.url}/#/inbox?show=closed")
    expect(window.pauses).to_have_count(1)
    check()
    window.pauses.click()
    expect(window.card("Succeeded: pay")).to_be_visible()
    check()
    window.follow("Audit")
    expect(window.records).to_have_count(1)
    check()
    window.page.goto(f"{server.url}/#/chat/asker")
    window.say("Ask.")
    window.open_cards.get_by_role("radio").check()
    check()
    window.page.goto(f"{server.url}/#/chat/%3Cb%3E/%")
    window.sees("no agent named <b>")


def test_an_image_by_address_is_named_and_not_fetched(serve, visit):
    server = serve(Shop().agent)
    source = {"type": "url", "value": f"{server.url}/pixel.png"}
    server.client().send([{"type": "image", "source": source}], thread_id="a/b c")
    window = visit(server, at="/#/chat/shop/a%2Fb%20c")
    expect(window.conversation).to_contain_text(source["value"])
    expect(window.conversation.get_by_role("img")).to_have_count(0)


def test_emptying_a_field_shows_the_default_that_will_run(serve, visit):
    ran = []

    @tool(requires_confirmation=True)
    def block(days: int = 30, limit: int | None = 5) -> None:
        ran.append((days, limit))

    window = visit(serve(Shop(call("block", days=1), agent={"tools": [block]}).agent))
    window.say("Block.")
    window.edit(window.open_cards, "The usual.", days="", limit="")
    changes = window.open_cards.get_by_role("list", name="Changes").get_by_role("listitem")
    expect(changes).to_have_text(["days from 1 to 30", "limit from 5 to null"])
    press(window.open_cards, "Approve with edits")
    window.sees("Done.")
    assert ran == [(30, None)]
