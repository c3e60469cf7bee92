"""Who a tab acts as, and what it tells them about that."""

import re
import time

import jwt
from playwright.sync_api import expect

from tests.e2e.console.window import Window, ask, field, press
from tests.support.server import SECRET
from tests.support.shop import REFUND, Shop


def token(user, lasts=3600, **claims):
    return jwt.encode({"sub": user, "exp": time.time() + lasts, **claims}, SECRET)


def test_signing_out_reaches_every_tab_even_one_that_was_away(serve, visit):
    shop = Shop(REFUND, approvers=["finance"])
    server = serve(shop.agent, jwt_secret=SECRET)
    [pause_id] = ask(server)
    first = visit(server, "grace", "finance")
    awake, away = (Window(first.page.context.new_page()) for _ in range(2))
    for tab in (awake, away):
        tab.page.goto(f"{server.url}/#/inbox/{pause_id}")
        tab.sign_in(server.token("grace", "finance"))
        tab.edit(tab.open_cards, "A private remark.", amount="7")
    away.page.goto(f"{server.url}/status")

    press(first.page, "Sign out")
    expect(awake.page.get_by_role("dialog", name="Sign in")).to_be_visible()
    away.page.go_back()
    for tab in (first, awake, away):
        expect(tab.page.get_by_role("dialog", name="Sign in")).to_be_visible()
        expect(tab.open_cards).to_have_count(0)
        assert tab.page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert shop.effects == []


def test_names_missing_roles_and_the_roles_of_a_new_token(serve, browser):
    server = serve(Shop().agent, jwt_secret=SECRET, jwt_roles_claim=["realm_access.roles"])
    window = Window(page := browser.open(f"{server.url}/#/inbox"))
    field(page, "Token").fill(token("u-7", lasts=-3600))
    press(page, "Sign in")
    expect(field(page, "Token")).to_have_accessible_error_message(re.compile("^This token has expired"))

    window.sign_in(token("u-7", name="Grace Hopper", roles=["auditor"]))
    banner = page.get_by_role("banner")
    expect(banner).to_contain_text("Grace Hopper")
    expect(banner).to_contain_text("You have no roles")
    expect(banner).to_contain_text("claim realm_access.roles")
    expect(page.get_by_role("link", name="Audit")).to_have_count(0)

    stale = {"authorization": "Bearer expired"}
    page.route("**/api/pauses?*", lambda route: route.continue_(headers=stale), times=1)
    window.sign_in(token("u-7", name="Grace Hopper", realm_access={"roles": ["auditor"]}))
    expect(banner).not_to_contain_text("You have no roles")
    window.follow("Audit")
    window.sees("The chain verifies")


def test_the_title_counts_in_a_hidden_tab(serve, visit):
    server = serve(Shop(REFUND).agent)
    page = visit(server, at="/#/inbox").page
    page.clock.install()
    page.reload()
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    expect(page).to_have_title("Inbox · Pausepoint")
    ask(server)
    page.clock.run_for(5000)
    expect(page).to_have_title("(1) Inbox · Pausepoint")
