import asyncio
import base64
import threading

from playwright.sync_api import expect

from pausepoint import Agent, ModelError, RunContext, tool
from pausepoint.models.protocol import Notice, Reasoning, Text
from pausepoint.testing import ScriptedModel, call
from tests.e2e.console.window import field, pairs, press
from tests.support.browser import PHONE
from tests.support.server import SECRET
from tests.support.shop import REFUND, YES, Shop
from tests.support.waiting import eventually

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class HeldModel:
    """Stops before each of its chunks but the first, until it is released."""

    def __init__(self, *chunks):
        self._chunks = chunks
        self._turns = threading.Semaphore(1)
        self.release = self._turns.release
        self.agent = Agent(name="slow", instructions="Help.", model=self)

    async def stream(self, prompt):
        for chunk in self._chunks:
            while not self._turns.acquire(blocking=False):
                await asyncio.sleep(0.01)
            yield chunk


def test_reasoning_and_text_appear_as_they_stream(serve, visit):
    model = HeldModel(Reasoning("Let me think."), Text("First half, "), Text("second half."))
    window = visit(serve(model.agent))
    window.say("Hello")
    reasoning = window.conversation.get_by_text("Let me think.")
    expect(reasoning).to_be_visible()
    model.release()
    expect(window.conversation).to_contain_text("First half,")
    expect(reasoning).to_be_hidden()
    model.release()
    expect(window.page.locator("[aria-live]")).to_have_text("First half, second half.")


def test_stop_ends_the_run_on_the_server(serve, visit):
    server = serve(HeldModel(Text("Once upon"), Text(" a time")).agent)
    window = visit(server)
    window.say("A story")
    window.sees("Once upon")
    press(window.page, "Stop")
    window.sees("Stopped.")
    thread = server.http.get(f"/api/agents/slow/threads/{window.page.url.rpartition('/')[2]}").json()
    assert (thread["running"], thread["messages"][-1]["content"]) == (False, "Once upon")


def test_stop_lets_a_tool_that_has_started_finish(serve, visit):
    shop = Shop(REFUND)
    shop.gate.clear()
    window = visit(serve(shop.agent))
    window.say("Go.")
    press(window.page, "Approve")
    expect(window.conversation).to_contain_text("Running")
    with window.page.expect_response("**/cancel"):
        press(window.page, "Stop")
    window.sees("Stopping…")
    shop.gate.set()
    window.sees("Stopped.")
    expect(window.conversation).to_contain_text("Succeeded")
    assert len(shop.model.prompts) == 1


def test_a_reload_follows_a_run_in_progress(serve, visit):
    model = HeldModel(Text("Once upon"), Text(" a time"))
    window = visit(serve(model.agent))
    window.say("A story")
    window.sees("Once upon")
    window.page.reload()
    window.sees("Working")
    model.release()
    window.sees("Once upon a time")


def test_a_reload_keeps_the_thread_and_its_card(serve, visit):
    shop = Shop(REFUND)
    window = visit(serve(shop.agent, jwt_secret=SECRET))
    window.say("Refund me.")
    expect(window.open_cards).to_have_count(1)
    window.page.reload()
    expect(window.conversation).to_contain_text("Refund me.")
    press(window.card("Approval: refund"), "Approve")
    window.sees("Done.")
    assert (shop.effects, len(shop.model.prompts)) == ([("refund", "A1", 10)], 2)


def test_the_chat_follows_approvers_by_itself(serve, visit):
    server = serve(Shop(REFUND, approvers=["finance"], quorum=2).agent, jwt_secret=SECRET)
    window = visit(server)
    window.say("Refund me.")
    window.sees("0 of 2 approvals")
    [pause] = server.http.get("/api/pauses").json()["pauses"]
    for name, news in [("grace", "1 of 2 approvals"), ("alan", "Done.")]:
        answer = {"status": "resolved", "payload": YES}
        server.http_as(name, "finance").post(f"/api/pauses/{pause['id']}/answer", json=answer)
        window.sees(news)
        window.sees(f"{name} approved")
    expect(window.open_cards).to_have_count(0)


def test_an_expired_card_goes_by_itself(serve, visit):
    window = visit(serve(Shop(REFUND, expires_in=1).agent))
    window.say("Refund me.")
    expect(window.conversation).to_contain_text("Expired")
    expect(window.open_cards).to_have_count(0)


def test_state_is_live(serve, visit):
    @tool
    def plan(ctx: RunContext) -> str:
        ctx.state.update(steps=["b", "c"], moved=ctx.state.pop("a/b"), __proto__="kept")
        return "Planned."

    async def never(prompt):
        await asyncio.Event().wait()

    shop = Shop(
        call("plan"), then=never, agent={"tools": [plan], "state": {"steps": ["a", "b"], "a/b": 2**60}}
    )
    window = visit(serve(shop.agent))
    window.say("Plan.")
    state = window.card("State")
    expect(state).to_contain_text("moved")
    assert pairs(state) == {"steps": "b\nc", "moved": str(2**60), "__proto__": "kept"}
    press(window.page, "Stop")


def test_a_members_work_and_pause_bear_its_name(serve, visit):
    member = Shop(["I will refund it.", REFUND], then="Paid back.", agent={"name": "billing"})
    model = ScriptedModel(call("delegate", member="billing", task="Refund A1"), "All done.")
    window = visit(serve(Agent(name="lead", instructions="Lead.", model=model, members=[member.agent])))
    window.say("Refund me.")
    expect(window.open_cards).to_contain_text("Approval for billing")
    press(window.page, "Approve")
    window.sees("All done.")
    for _ in range(2):
        expect(window.conversation.locator(".speaker")).to_have_text(["lead", "billing", "lead"])
        expect(window.conversation.locator(".member").last).to_have_text("Paid back.")
        window.page.reload()


def test_an_image_is_attached_and_anything_else_is_refused(serve, visit):
    shop = Shop()
    window = visit(serve(shop.agent))
    picker = window.page.locator("input[type=file]")
    picker.set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"hello"})
    expect(window.alert).to_contain_text("notes.txt is not an image")
    picker.set_input_files({"name": "dot.png", "mimeType": "image/png", "buffer": base64.b64decode(PIXEL)})
    expect(window.page.get_by_role("button", name="Remove dot.png")).to_be_visible()
    window.say("What is this?")
    window.sees("Done.")
    expect(window.conversation.get_by_role("img", name="dot.png")).to_have_js_property("naturalWidth", 1)
    text, image = shop.prompt[-1][1]
    assert (text["text"], image["source"]["value"]) == ("What is this?", PIXEL)


def test_a_model_error_is_coded_and_retrying_runs_no_tool_again(serve, visit):
    shop = Shop(REFUND, ModelError("The provider is down."), [Notice("An image was skipped."), "Done."])
    window = visit(serve(shop.agent))
    window.say("Go.")
    press(window.page, "Approve")
    expect(window.alert).to_contain_text("The provider is down.model_error")
    press(window.alert, "Try again")
    window.sees("Done.")
    window.sees("An image was skipped.")
    expect(window.alert).to_have_count(0)
    assert shop.effects == [("refund", "A1", 10)]


def test_a_message_that_was_not_taken_goes_back_to_the_composer(serve, visit):
    server = serve(Shop().agent, max_body_bytes=1000)
    window = visit(server)
    window.say("x" * 2000)
    expect(window.alert).to_contain_text("too_large")
    expect(window.composer).to_have_value("x" * 2000)

    server.stop()
    window.say("Anyone there?")
    # The list of threads says so too, a moment later.
    for panel in (window.page.locator(".thread"), window.page.locator(".chat > :not(.thread)")):
        expect(panel.get_by_role("alert")).to_contain_text("The server cannot be reached")
    expect(window.composer).to_have_value("Anyone there?")


def test_agents_and_earlier_threads_on_a_phone(serve, visit):
    server = serve(
        Shop(then="From the shop.").agent, Shop(then="From the bank.", agent={"name": "bank"}).agent
    )
    window = visit(server, **PHONE)
    page = window.page
    window.say("The first thread")
    window.sees("From the shop.")
    window.composer.fill("Half a thought")
    press(page, "Threads")
    field(page, "Agent").select_option("bank")
    expect(page.get_by_role("heading", level=1)).to_have_text("bank")
    window.say("The second thread")
    window.sees("From the bank.")

    press(page, "Threads")
    field(page, "Agent").select_option("shop")
    expect(page.get_by_role("heading", level=1)).to_have_text("shop")
    press(page, "Threads")
    window.follow("The first thread")
    expect(window.conversation).to_contain_text("From the shop.")
    expect(window.composer).to_have_value("Half a thought")

    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete this thread")
    window.sees("No threads yet.")
    assert server.http.get("/api/agents/shop/threads").json()["threads"] == []


def test_a_model_failure_that_nobody_was_listening_to_is_shown(serve, visit):
    server = serve(Shop(REFUND, ModelError("The model is away.")).agent)
    window = visit(server)
    window.say("Refund A1")
    client = server.client()
    client.answer(eventually(lambda: next(client.inbox(), None)).approve())
    expect(window.page.get_by_text("The model is away.")).to_be_visible()
