"""From a pause to its record, as an approver meets it: a mail, its link, the company's sign-in, and the card."""

import re

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect

from tests.e2e.console.window import Window, field, pairs, press
from tests.notify.receiver import Mailbox
from tests.support.oidc import ADA, ALAN, CLIENT_SECRET, GRACE
from tests.support.shop import REFUND, Shop
from tests.support.waiting import eventually

AGENTS = """
from pathlib import Path

from pausepoint import Agent, tool
from pausepoint.testing import ScriptedModel, call

@tool(requires_confirmation=True, approvers=["finance"])
def refund(order: str, amount: int) -> str:
    with Path("refunds.txt").open("a") as refunds:
        print(order, amount, file=refunds)
    return "Refunded."

model = ScriptedModel(call("refund", order="A1", amount=450), then="Done.")
shop = Agent("shop", model=model, tools=[refund], access=["support"])
"""


@pytest.fixture
def mailbox():
    mailbox = Mailbox()
    server = Controller(mailbox, "127.0.0.1", mailbox.port, server_hostname="localhost", ready_timeout=60)
    server.start()
    yield mailbox
    server.stop()


def sign_in(page, user):
    page.get_by_role("button", name=re.compile("^Sign in with")).click()
    field(page, "User name").fill(user)
    press(page, "Log in")
    return Window(page)


def test_a_mail_leads_through_sign_in_to_a_decision_on_record(spawn, provider, mailbox, browser, tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    settings = {f"PAUSEPOINT_{name.upper()}": value for name, value in provider.settings.items()}
    server = spawn("agents.py", PAUSEPOINT_NOTIFY=f"finance={mailbox.url('grace')}", **settings)
    sign_in(browser.open(server.url), ADA).say("Refund order A1.")

    [(_, text)] = eventually(lambda: mailbox.of("grace"))
    link = re.search(r"http://\S+", text)[0]
    page = browser.open(link)
    traffic = []
    page.on("request", lambda request: traffic.append(request))
    card = sign_in(page, GRACE).open_cards
    assert pairs(card) == {"order": "A1", "amount": "450"} and page.url == link
    expect(page.get_by_role("main")).to_contain_text("Ada Lovelace")
    assert not (tmp_path / "refunds.txt").exists()
    press(card, "Approve")
    expect(page.get_by_role("main")).to_contain_text("Refunded.")

    assert (tmp_path / "refunds.txt").read_text() == "A1 450\n"
    server.http.headers["authorization"] = next(
        filter(None, (r.headers.get("authorization") for r in traffic))
    )
    assert [record["from"] for record in server.records("decide.approve", "shop")] == [f"human:{GRACE}"]
    assert server.verify("shop")["ok"]
    expect(page.get_by_role("main")).to_contain_text("Grace Hopper")
    assert not any(CLIENT_SECRET in f"{request.url} {request.post_data}" for request in traffic)
    assert browser.blocked == []


def test_a_strangers_sign_in_is_refused_and_someone_with_no_roles_is_told(serve, provider, browser):
    server = serve(Shop(REFUND).agent, **provider.settings)
    started = server.http.post("/_auth/start", json={"redirectUri": f"{server.url}/"}).json()
    page = browser.open(f"{server.url}/?{provider.log_in(started['url'], GRACE)}")
    expect(page.get_by_role("dialog")).to_contain_text("not begun in this tab")

    sign_in(page, ALAN)
    expect(page.get_by_text(re.compile("no roles", re.IGNORECASE)).first).to_be_visible()
    expect(page.locator("body")).to_contain_text("groups")
