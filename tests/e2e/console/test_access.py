"""Getting in and around: tokens, the keyboard, themes, prefixes, and how the files are served."""

import re

import httpx
import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from pausepoint import Settings, create_app
from pausepoint.testing import serve_app
from tests.e2e.console.window import Window, field, press
from tests.support.server import SECRET
from tests.support.shop import DRINK, REFUND, Shop


def test_a_bad_token_is_explained_and_a_good_one_is_kept_only_if_asked(serve, browser):
    server = serve(Shop().agent, jwt_secret=SECRET)
    window = Window(page := browser.open(server.url))
    for token, complaint in [("né", "Paste a token"), ("a.b.c", "The token is not valid")]:
        field(page, "Token").fill(token)
        press(page, "Sign in")
        expect(window.alert).to_contain_text(complaint)
    token = server.token("ada")
    window.sign_in(f" Bearer {token[:30]} {token[30:]} ")

    other = Window(page.context.new_page())
    other.page.goto(server.url)
    field(other.page, "Stay signed in on this device").check()
    other.sign_in(token)
    third = page.context.new_page()
    third.goto(server.url)
    press(third, "Sign out")
    expect(third.get_by_role("dialog", name="Sign in")).to_be_visible()
    assert third.evaluate("localStorage.length + sessionStorage.length") == 0


@pytest.mark.parametrize(("name", "effects"), [("grace", [("refund", "A1", 7)]), ("alan", [])])
def test_an_answer_outlasts_its_token_but_is_never_sent_as_someone_else(serve, visit, name, effects):
    shop = Shop(REFUND, approvers=["finance"])
    server = serve(shop.agent, jwt_secret=SECRET)
    server.page().say("Refund me.")
    window = visit(server, "grace", "finance", at="/#/inbox")
    window.pauses.click()
    window.edit(window.open_cards, "Less.", amount="7")
    stale = {"authorization": "Bearer expired"}
    window.page.route("**/answer", lambda route: route.continue_(headers=stale), times=1)
    press(window.open_cards, "Approve with edits")
    expect(window.page.get_by_role("dialog")).to_contain_text("no longer valid")
    window.sign_in(server.token(name, "finance"))
    expect(window.page.get_by_role("banner")).to_contain_text(name)
    expect(window.card("Succeeded: refund" if effects else "Approval: refund")).to_be_visible()
    assert shop.effects == effects


def test_the_keyboard_alone_is_enough(serve, visit):
    shop = Shop(REFUND, DRINK)
    window = visit(serve(shop.agent, jwt_secret=SECRET), "ada", "auditor")
    page, keys = window.page, window.keys

    expect(window.composer).to_be_focused()
    keys("a", "Shift+Enter", "b", "Enter")
    expect(window.card("Approval: refund")).to_be_focused()
    # These two reach the card itself, and must decide nothing.
    keys("Enter", "Space")
    window.ready(window.open_cards)
    keys("Tab", "Tab", "Enter")
    expect(field(page, "order")).to_be_focused()
    keys("Escape")
    expect(page.get_by_role("button", name="Edit", exact=True)).to_be_focused()
    keys("Enter", "Tab", "7", "Tab", "x", "Tab", "Tab", "Enter")
    expect(window.card("Choice: ask_user")).to_be_focused()
    window.ready(window.open_cards)
    keys("Tab", "ArrowDown", "Enter")
    window.sees("Done.")
    expect(window.composer).to_be_focused()
    assert (shop.prompt[0][1], shop.effects) == ("a\nb", [("refund", "A1", 7)])
    assert "Coffee" in shop.told

    for _ in range(30):
        keys("Shift+Tab")
        if page.evaluate("document.activeElement.textContent") == "Audit":
            break
    keys("Enter")
    window.sees("The chain verifies")


# Text against the nearest background that is painted, by WCAG's formula.
FAINT_TEXT = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((c) => (c / 255 <= 0.04045 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
  const paint = (e) => getComputedStyle(e).backgroundColor;
  const behind = (e) => (paint(e).startsWith("rgba") ? behind(e.parentElement) : paint(e));
  return [...document.querySelectorAll("#app *")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((node) => node.data?.trim()))
    .filter((e) => Math.abs(Math.log(luminance(getComputedStyle(e).color) / luminance(behind(e)))) < Math.log(4.5))
    .map((e) => e.outerHTML);
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_view_has_named_controls_and_readable_text(serve, visit, scheme):
    window = visit(serve(Shop([REFUND, DRINK], expires_in=200).agent), color_scheme=scheme)

    def check():
        assert window.page.evaluate(FAINT_TEXT) == []
        tree = window.page.locator("body").aria_snapshot()
        assert re.findall(r'- (?:button|link|\w+box|radio)\b(?! ").*', tree) == []

    window.say("Go.")
    window.edit(window.card("Approval: refund"), "Less.", amount="7")
    check()
    press(window.page, "Approve with edits")
    window.sees("Succeeded")
    window.follow("Inbox")
    window.pauses.click()
    expect(window.open_cards).to_be_visible()
    check()
    window.follow("Audit")
    for words in ("The chain verifies", "100%", "from 10.0 to 7.0"):
        window.sees(words)
    check()


def test_the_theme_follows_the_system_until_it_is_switched(serve, visit):
    page = visit(serve(Shop().agent), color_scheme="dark").page
    dark = page.evaluate("getComputedStyle(document.body).backgroundColor")
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("body")).not_to_have_css("background-color", dark)
    press(page, "Switch between light and dark")
    expect(page.locator("body")).to_have_css("background-color", dark)


def test_it_works_under_a_prefix(browser, database_url):
    shop = Shop(REFUND)
    app = create_app([shop.agent], Settings(database_url=database_url))
    outer = Starlette(
        routes=[Mount("/tools/agents", app)], lifespan=lambda _: app.router.lifespan_context(app)
    )
    with serve_app(outer) as url:
        window = Window(browser.open(f"{url}/tools/agents#/chat"))
        window.say("Go.")
        press(window.page, "Approve")
        window.sees("Done.")
        window.follow("Audit")
        window.sees("The chain verifies")
    assert shop.effects == [("refund", "A1", 10)]


def test_files_need_no_token_carry_the_policy_and_shadow_no_agent(serve):
    server = serve(Shop(agent={"name": "console"}).agent, jwt_secret=SECRET)
    with httpx.Client(base_url=server.url) as anonymous:
        for path, media_type in [("/", "text/html"), ("/_console/main.js", "text/javascript")]:
            headers = anonymous.get(path).raise_for_status().headers
            policy = headers["content-security-policy"]
            assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
            assert "unsafe" not in policy
            assert (headers["content-type"], headers["x-content-type-options"]) == (
                f"{media_type}; charset=utf-8",
                "nosniff",
            )
            assert anonymous.get(path, headers={"if-none-match": headers["etag"]}).status_code == 304
        [script] = re.findall(r'src="(_console/@\w+/main.js)"', anonymous.get("/").text)
        assert "immutable" in anonymous.get(script).headers["cache-control"]
        assert anonymous.get("/_console/@older/main.js").headers["cache-control"] == "no-cache"
        for path in ("missing.js", "lib", "index.html", "%2e%2e/settings.py", "%00"):
            assert anonymous.get(f"/_console/{path}").status_code == 404
    assert server.http.get("/console/capabilities").json()["identity"]["name"] == "console"
    assert server.page().say("Hello").text == "Done."
