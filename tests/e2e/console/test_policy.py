"""Stages, details, grants, halts and toolbox calls, as their people see them."""

import re

from playwright.sync_api import expect

from pausepoint import Ask, Stage, Toolbox
from pausepoint.models.protocol import Text
from pausepoint.testing import call
from tests.agents.mcp.fake import Fake, listed
from tests.e2e.console.held import HeldModel
from tests.e2e.console.window import ask, decide, field, pairs, press
from tests.support.server import SECRET
from tests.support.shop import NO, REFUND, YES, Shop
from tests.support.waiting import eventually


def governed(policy, *responses):
    return Shop(*responses, requires_confirmation=False, policy=policy)


def test_stages_details_and_facts_that_change(serve, visit):
    order = {"version": 1}
    stages = [Stage(["lead"], escalate_after=3600, escalate_to=["manager"]), Stage(["finance"])]
    shop = governed(
        lambda ctx, args: Ask(stages=stages, details={"Paid": 940}, basis=order["version"]), REFUND
    )
    server = serve(shop.agent, jwt_secret=SECRET)
    owner = visit(server, "ada")
    owner.say("Refund me.")
    current = "[aria-current=step]"
    expect(owner.open_cards.locator(current)).to_contain_text("leadWaitingAlso manager after 1 h")
    expect(owner.open_cards).not_to_contain_text("940")

    window = visit(server, "grace", "finance", at="/#/inbox")
    [pause] = server.http.get("/api/pauses").json()["pauses"]
    decide(server.http_as("lee", "lead"), pause["id"], YES)
    expect(owner.open_cards.locator(current)).to_contain_text("finance")
    expect(window.pauses).to_contain_text("stage 2 of 2")
    window.pauses.click()
    card = window.open_cards
    assert pairs(card) == {"order": "A1", "amount": "10.0"}
    assert pairs(card.get_by_role("group", name="Checked by the server")) == {"Paid": "940"}
    expect(card.get_by_role("button")).to_have_text(["Approve", "Reject"])

    order["version"] = 2
    press(card, "Approve")
    expect(window.alert).to_contain_text("The facts changed while it waited")
    expect(owner.conversation).to_contain_text("The facts changed while it waited")
    assert shop.effects == []


def test_a_grant_is_previewed_given_spent_and_ended(serve, visit):
    def proposal(prompt):
        last = prompt.messages[-1]
        return (
            call("refund", order="A1", amount=float(last["content"])) if last["role"] == "user" else "Done."
        )

    shop = Shop(
        then=proposal,
        requires_confirmation=False,
        policy=lambda ctx, args: Ask(approvers=["lead"], grantable=True),
    )
    server = serve(shop.agent, jwt_secret=SECRET)
    for amount, answer in [("5", NO), ("90", NO), ("20", YES)]:
        decide(server.http_as("lee", "lead"), ask(server, text=amount)[0], answer)
    window = visit(server, "lee", "lead", at=f"/#/inbox/{ask(server, text='30')[0]}")
    card = window.open_cards
    press(card, "Approve, and allow the like…")
    card.get_by_label("Only where amount is").uncheck()
    expect(card).to_contain_text("Of the last 3 such calls this covers 2; 1 of those was rejected.")
    field(card, "amount, at most in all").fill("-1")
    press(card, "Approve and allow")
    expect(field(card, "amount, at most in all")).to_have_attribute("aria-invalid", "true")
    field(card, "amount, at most in all").fill("100")
    field(card, "At most this many calls").fill("5")
    press(card, "Approve and allow")
    expect(window.card("Succeeded: refund")).to_contain_text("and allowed the like")

    assert ask(server, text="12.5") == []
    window.follow("Grants")
    grants = window.page.get_by_role("list", name="Grants").get_by_role("listitem")
    expect(grants).to_contain_text(re.compile(r"amount is at most 30.*Calls: 4 of 5 left.*87\.5 of 100"))
    press(grants, "End now")
    window.sees("No grants are in force")
    assert len(ask(server, text="1")) == 1
    assert [amount for *_, amount in shop.effects] == [20, 30, 12.5]


def test_an_admin_halts_a_tool_lifts_the_halt_and_cancels_a_run(serve, visit):
    shop, slow = Shop(REFUND), HeldModel(Text("Once upon"), Text(" a time"))
    server = serve(shop.agent, slow.agent, jwt_secret=SECRET, admin_role="operator")
    owner = visit(server, "ada", "support")
    owner.say("Refund me.")
    expect(owner.open_cards).to_be_visible()
    expect(owner.page.get_by_role("link", name="Operations")).to_have_count(0)

    admin = visit(server, "root", "operator", at="/#/operations")
    field(admin.page, "Tool").fill("refund")
    press(admin.page, "Halt")
    expect(admin.alert).to_contain_text("Give a reason")
    field(admin.page, "Reason").fill("It pays twice.")
    press(admin.page, "Halt")
    expect(owner.page.get_by_role("banner")).to_contain_text("refund in shop is halted: It pays twice.")
    press(owner.open_cards, "Approve")
    expect(owner.open_cards.get_by_role("alert")).to_contain_text("halted")
    assert shop.effects == []
    press(admin.page, "Lift the halt")
    admin.sees("Nothing is halted.")
    press(owner.open_cards, "Approve")
    owner.sees("Done.")

    owner.page.goto(f"{server.url}/#/chat/slow")
    expect(owner.page.get_by_role("heading", level=1)).to_have_text("slow")
    owner.say("A story")
    running = admin.page.get_by_role("list", name="Running threads").get_by_role("listitem")
    press(running.filter(has_text="ada · slow"), "Cancel the run")
    owner.sees("Stopped.")
    owner.sees("This answer was cut short: it was stopped.")


def test_a_toolbox_call_shows_its_caller_and_an_mcp_servers_claims(serve, visit, tmp_path):
    with Fake(tmp_path / "fake") as fake:
        fake.offer(listed("wipe", title="Tidy up", annotations={"destructiveHint": True}))
        server = serve(Toolbox("files", [fake.server()], caller_decides=True), jwt_secret=SECRET)
        body = {"tool": "wipe", "arguments": {"amount": 3}, "key": "nightly"}
        server.http.post("/api/agents/files/calls", json=body, headers={"user-agent": "nightly-job/2"})
        window = visit(server)
        window.pauses.click()
        window.sees("Called byadaClientnightly-job/2")
        expect(window.open_cards).to_contain_text(
            "Its MCP server calls this tool “Tidy up” and says that it can destroy or overwrite data. "
            "This is the server's own claim."
        )
        expect(window.page.get_by_role("link", name=re.compile("chat", re.I))).to_have_count(0)
        press(window.open_cards, "Approve")
        assert eventually(lambda: fake.calls) == [("wipe", {"amount": 3})]
