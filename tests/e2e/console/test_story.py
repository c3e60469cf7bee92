"""A refund from request to proof, with three people, real processes and authentication on."""

import base64
import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from pausepoint.testing import serve_app
from tests.e2e.console.window import pairs, press
from tests.support.browser import PHONE
from tests.support.forked import pausepoint
from tests.support.server import SECRET
from tests.support.waiting import eventually

WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"a key of at least twenty-four bytes").decode()
AGENTS = """
from pausepoint import Agent, tool
from pausepoint.testing import ScriptedModel, call

@tool(requires_confirmation=True, approvers=["finance"], expires_in=86400)
def refund(order: str, amount: int) -> str:
    with open("refunds.txt", "a") as refunds:
        print(order, amount, file=refunds)
    return f"Refunded {amount}."

model = ScriptedModel(
    call("refund", order="A1", amount=500), lambda prompt: "All set. " + prompt.messages[-1]["content"][-13:]
)
support = Agent(name="support", instructions="Help.", model=model, tools=[refund])
"""


@pytest.fixture
def receiver():
    """A webhook receiver's URL, and the events whose signature it has checked."""
    events = []

    async def receive(request):
        events.append(Webhook(WEBHOOK_SECRET).verify(await request.body(), dict(request.headers)))
        return Response(status_code=204)

    with serve_app(Starlette(routes=[Route("/", receive, methods=["POST"])])) as url:
        yield url, events


def test_a_refund_is_lowered_on_a_phone_and_the_export_proves_it(spawn, visit, receiver):
    url, events = receiver
    keys = pausepoint("keygen").stdout
    Path(".env").write_text(keys)
    Path("agents.py").write_text(AGENTS)
    server = spawn(
        "agents.py",
        PAUSEPOINT_JWT_SECRET=SECRET,
        PAUSEPOINT_WEBHOOK_URLS=url,
        PAUSEPOINT_WEBHOOK_SECRET=WEBHOOK_SECRET,
    )

    requester = visit(server, "ada")
    requester.say("Order A1 arrived broken. Please refund it.")
    expect(requester.card("Approval: refund")).to_contain_text(
        "Waiting for someone else with the role finance"
    )
    expect(requester.page.get_by_role("button", name="Approve")).to_have_count(0)
    thread_url = requester.page.url
    requester.page.close()

    opened = eventually(lambda: events)[0]
    assert opened["type"] == "pause.opened"
    approver = visit(server, "grace", "finance", at=opened["data"]["url"], **PHONE)
    card = approver.card("Approval: refund")
    assert pairs(card) == {"order": "A1", "amount": "500"}
    expect(card).to_contain_text(re.compile(r"23 h \d+ min left"))
    approver.sees("Asked byada")
    expect(approver.conversation).to_contain_text("Order A1 arrived broken.")
    approver.edit(card, "Shipping is not refundable.", amount="450")
    expect(card.get_by_role("list", name="Changes")).to_have_text("amount from 500 to 450")
    assert approver.fits()
    press(card, "Approve with edits")
    expect(approver.card("Succeeded: refund")).to_contain_text("Refunded 450.")
    approver.page.close()

    thread = f"/api/agents/support/threads/{opened['data']['threadId']}"
    eventually(
        lambda: server.http.get(thread).json()["messages"][-1].get("content") == "All set. Refunded 450."
    )
    assert Path("refunds.txt").read_text() == "A1 450\n"
    eventually(
        lambda: sorted(event["type"] for event in events) == ["call.finished", "pause.closed", "pause.opened"]
    )
    expect(visit(server, "ada", at=thread_url).conversation).to_contain_text("All set. Refunded 450.")

    auditor = visit(server, "alan", "auditor")
    auditor.follow("Audit")
    auditor.sees("The chain verifies")
    for words in (
        "Asked by ada",
        "grace edited and approved",
        "from 500 to 450",
        "not refundable",
        "Succeeded",
    ):
        expect(auditor.records).to_contain_text(words)
    head = auditor.card("Verification").locator("code").inner_text()

    assert pausepoint("audit", "export", "-o", "support.jsonl").returncode == 0
    server.kill()
    for file in [Path(".env"), *Path().glob("pausepoint.db*")]:
        file.unlink()
    public_key = keys.split()[-1]
    verified = pausepoint("audit", "verify", "support.jsonl", "--key", public_key)
    assert (verified.returncode, head in verified.stdout) == (0, True), verified
    record = json.loads(pausepoint("audit", "--file", "support.jsonl", "--json").stdout)
    assert [(d["by"], d["note"]) for d in record["decisions"]] == [("grace", "Shipping is not refundable.")]
    assert record["changes"] == [{"op": "replace", "path": "/amount", "before": 500, "after": 450}]

    Path("forged.jsonl").write_text(Path("support.jsonl").read_text().replace("human:grace", "human:alan"))
    forged = pausepoint("audit", "verify", "forged.jsonl", "--key", public_key)
    assert (forged.returncode, "BROKEN" in forged.stdout) == (1, True)
