"""Linking a Slack account."""

from playwright.sync_api import expect

from pausepoint import Toolbox, tool
from tests.support.browser import PHONE
from tests.support.external import Outsider
from tests.support.refunds import SIGNED_IN
from tests.support.slack import stand_in


@tool(requires_confirmation=True, approvers=["finance"])
def refund(amount: int) -> str:
    return "Refunded."


def test_a_person_is_shown_whose_account_they_link_and_can_unlink_it(serve, visit):
    with stand_in() as slack:
        server = serve(Toolbox("box", [refund]), **SIGNED_IN, **slack.settings("box"))
        pause = Outsider(server.http).make("refund", {"amount": 5})["pauseId"]
        invitation, token = slack.invitation(server, "fay", slack.card())
        page = visit(server, "fay", "finance", at=f"/#/slack/{token['token']}", **PHONE).page
        question = page.get_by_role("region", name="Link a Slack account")
        expect(question).to_contain_text("Is fay in acme (T1/UFAY) your own Slack account?")
        question.get_by_role("button", name="Yes, it is mine").click()
        slack.press(server, "fay", invitation, "code", question.get_by_role("heading").inner_text().lower())
        expect(page.get_by_text("decides as you")).to_be_visible()
        assert "You approved" in slack.press(server, "fay", slack.card(), "approve").words

        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("has been used")
        page.get_by_role("button", name="Unlink").click()
        expect(page.get_by_text("decides as you")).to_be_hidden()
        assert server.http_as("fay").get("/api/slack/link").json() == {}

        page.goto(f"{server.url}/#/inbox/{pause}")
        expect(page.get_by_text("through Slack")).to_be_visible()
        server.stop()
