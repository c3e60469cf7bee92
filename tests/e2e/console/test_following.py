"""The open thread shows what happens to it, whoever or whatever makes it happen."""

import asyncio
import threading
from pathlib import Path

from playwright.sync_api import expect

from pausepoint import RunContext, tool
from pausepoint.models.protocol import Text
from pausepoint.testing import call
from tests.e2e.console.held import HeldModel
from tests.e2e.console.window import decide, press
from tests.support.server import SECRET
from tests.support.shop import YES, Shop

DIES_ONCE = """
import asyncio
from pathlib import Path

from pausepoint import Agent
from pausepoint.models.protocol import Text

class Model:
    async def stream(self, prompt):
        yield Text("Once upon")
        if not Path("restarted").exists():
            await asyncio.Event().wait()
        yield Text(" a time")

teller = Agent(name="teller", instructions="Tell.", model=Model())
"""


def test_a_reload_in_mid_answer_shows_the_text_so_far_and_asks_for_nothing_more(serve, visit):
    model = HeldModel(Text("Once upon"), Text(" a time"), Text(" there was"))
    server = serve(model.agent)
    window = visit(server)
    window.say("A story")
    window.sees("Once upon")
    asked = []
    window.page.on("request", lambda request: "/threads/" in request.url and asked.append(request.url))
    window.page.reload()
    answer = window.conversation.locator(".markdown")
    for text in ("Once upon", "Once upon a time"):
        expect(answer).to_have_text(text)
        model.release()
    expect(answer).to_have_text("Once upon a time there was")
    assert [url.rpartition("/")[2] for url in asked] == ["events?protocolVersion=1.0"]

    expect(window.page.get_by_role("button", name="Send", exact=True)).to_be_visible()
    server.http.delete(asked[0].rpartition("/")[0]).raise_for_status()
    expect(answer).to_have_count(0)


def test_progress_from_a_tool_that_was_approved_elsewhere_arrives(serve, visit):
    gate = threading.Event()

    @tool(requires_confirmation=True, approvers=["lead"])
    async def upload(ctx: RunContext) -> str:
        with ctx.step("Sending files"):
            ctx.activity("upload", {"sent": 3})
            assert await asyncio.to_thread(gate.wait, 120)
        return "Sent."

    server = serve(Shop(call("upload"), agent={"tools": [upload]}).agent, jwt_secret=SECRET)
    window = visit(server)
    with window.page.expect_response("**/events?*"):
        window.say("Go.")
    expect(window.open_cards).to_be_visible()
    [pause] = server.http.get("/api/pauses").json()["pauses"]
    decide(server.http_as("lee", "lead"), pause["id"], YES)
    window.sees("Sending files")
    window.sees("uploadsent3")
    gate.set()
    window.sees("Done.")
    expect(window.page.get_by_text("Sending files")).to_have_count(0)


def test_an_activity_outlasts_the_reset_of_a_thread_that_has_reasoning(serve, visit):
    thought = {"id": "r", "role": "reasoning", "content": "Hm."}
    events = [
        {"type": "MESSAGES_SNAPSHOT", "messages": [thought]},
        {"type": "ACTIVITY_SNAPSHOT", "messageId": "a", "activityType": "upload", "content": {}},
        {
            "type": "MESSAGES_SNAPSHOT",
            "messages": [{"id": "pausepoint_reset", "role": "reasoning", "content": ""}],
        },
        {"type": "MESSAGES_SNAPSHOT", "messages": [thought]},
    ]
    apply = """async (events) => {
        const { applyEvent } = await import("/_console/chat/events.js");
        const thread = { messages: [] };
        for (const event of events) applyEvent(thread, event);
        return thread.messages.map(({ id }) => id);
    }"""
    assert visit(serve(Shop().agent)).page.evaluate(apply, events) == ["r", "a"]


def test_a_run_that_died_with_its_server_says_so_and_can_be_tried_again(spawn, visit):
    Path("agents.py").write_text(DIES_ONCE)
    server = spawn("agents.py", PAUSEPOINT_LEASE_SECONDS=4)
    window = visit(server)
    window.say("A story")
    window.sees("Once upon")
    server.kill()
    window.sees("The connection to the server is lost")
    Path("restarted").touch()
    server.start()
    press(window.page.locator(".thread").get_by_role("alert"), "Try again")
    expect(window.conversation.locator(".markdown")).to_have_text(["Once upon a time"])
    expect(window.page.locator(".thread .notice")).to_have_count(0)
