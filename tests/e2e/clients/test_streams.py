"""What both generations of @ag-ui/client make of text, reasoning, media, state, teams and stopped runs."""

import asyncio
import threading

import pytest

from pausepoint import Agent, Media, ModelError, PredictState, RunContext, tool
from pausepoint.models import Reasoning, Text
from pausepoint.testing import ScriptedModel, call
from tests.support.page import declared
from tests.support.shop import LOCATE, REFUND, YES, Shop
from tests.support.waiting import eventually, in_background

LOOK_UP = call("look_up", order="A1")
LOOKING_UP = ("look_up", LOOK_UP.arguments)
FOUND = ("tool", '{"order":"A1","paid":10}')
ASKED = ("user", "Go.")
DONE = ("assistant", "Done.")


@pytest.mark.parametrize(
    "response", [["Let me ", "look.", LOOK_UP], [LOOK_UP, "Let me look."], ["Let me ", LOOK_UP, "look."]]
)
def test_a_snapshot_changes_nothing_that_the_stream_built(connect, response):
    tab = connect(Shop(response, REFUND).agent)
    tab.say("Go.")
    streamed = tab.messages
    assert tab.transcript[:3] == [ASKED, ("assistant", "Let me look.", LOOKING_UP), FOUND]

    refused = tab.resume("not an answer")

    assert refused.of("MESSAGES_SNAPSHOT")
    assert tab.messages == streamed


def test_a_restored_thread_equals_the_streamed_one(connect):
    tab = connect(Shop([Reasoning("Hm."), "Let me look.", LOOK_UP], call("add_item", item="tea")).agent)
    assert tab.say("Go.").ending == "success"
    restored = tab.reloaded()

    assert restored.run().ending == "success"

    assert (restored.messages, restored.state) == (tab.messages, {"items": ["tea"]})
    assert [line[0] for line in tab.transcript] == [
        *("user", "reasoning", "assistant", "tool", "assistant", "tool", "assistant")
    ]


def test_text_after_a_paused_call_joins_its_message(connect):
    tab = connect(Shop([REFUND, "Please confirm."]).agent)
    tab.say("Go.")

    assert tab.resume(YES).ending == "success"

    asking = ("assistant", "Please confirm.", ("refund", REFUND.arguments))
    assert tab.transcript == [ASKED, asking, ("tool", "Refunded 10 on A1."), DONE]


def test_reasoning_is_shown_once_and_may_be_sent_back(connect):
    shop = Shop([Reasoning("It is "), Reasoning("due."), REFUND], [Reasoning("It ran."), "Refunded."])
    tab = connect(shop.agent)
    tab.say("Go.")
    tab.resume(YES, also=[tab.tool_message(YES)])

    assert tab.say("Thanks.").ending == "success"

    assert [line[:2] for line in tab.transcript] == [
        ASKED,
        ("reasoning", "It is due."),
        ("assistant", ""),
        ("tool", "Refunded 10 on A1."),
        ("reasoning", "It ran."),
        ("assistant", "Refunded."),
        ("user", "Thanks."),
        DONE,
    ]
    assert ("reasoning", "It is due.") in shop.prompt


def test_reasoning_keeps_its_place_when_a_reload_restores_it(connect):
    before = connect(Shop([Reasoning("It is due."), REFUND]).agent)
    before.say("Go.")
    tab = before.reloaded()

    tab.say("Hello?")

    assert tab.transcript == [*before.transcript, ("user", "Hello?")]


def test_reasoning_keeps_its_place_when_missed_turns_are_merged_in(connect):
    shop = Shop([Reasoning("It is due."), REFUND], "Refunded.")
    tab = connect(shop.agent, forwardedProps={"pauseStyle": "message"})
    tab.say("Go.")
    other = tab.reloaded()
    other.run()
    other.reply(YES)

    tab.say("Well?")

    assert tab.transcript == [*other.transcript, ("user", "Well?"), DONE]


@pytest.mark.parametrize("gated", [False, True])
def test_media_in_a_result_reaches_the_model_whatever_the_client_can_hold(connect, modern, gated):
    @tool(requires_confirmation=gated)
    def draw() -> list:
        return ["A chart.", Media(b"png", "image/png")]

    model = ScriptedModel(call("draw"), then="Done.")
    tab = connect(Agent("artist", model=model, tools=[draw]))
    tab.say("Go.")
    if gated:
        tab.resume(YES, also=[tab.tool_message(YES)])

    assert tab.say("Again.").ending == "success"

    image = {"type": "image", "source": {"type": "data", "value": "cG5n", "mimeType": "image/png"}}
    parts = [{"type": "text", "text": "A chart."}, image]
    held = tab.messages[2]["content"]
    assert held == parts if modern else held.startswith("A chart.")
    assert model.prompts[-1].messages[2]["content"] == parts


def test_a_users_image_survives_a_pause(connect):
    shop = Shop(REFUND)
    tab = connect(shop.agent)
    image = {"type": "image", "source": {"type": "data", "value": "cG5n", "mimeType": "image/png"}}
    content = [{"type": "text", "text": "The receipt."}, image]
    tab.say(content)

    assert tab.resume(YES, also=[tab.tool_message(YES)]).ending == "success"

    assert tab.transcript[0] == shop.prompt[0] == ("user", content)


def test_deltas_build_on_an_empty_state(connect):
    tab = connect(Shop([call("add_item", item="tea"), call("add_item", item="milk")]).agent)

    run = tab.say("Go.")

    assert (run.ending, len(run.of("STATE_DELTA"))) == ("success", 2)
    assert run.states[:3] == [{}, {"items": ["tea"]}, {"items": ["tea", "milk"]}]
    assert tab.state == {"items": ["tea", "milk"]}


def test_the_pages_own_change_during_a_pause_is_kept(connect):
    tab = connect(Shop(call("add_item", item="tea"), LOCATE, call("add_item", item="milk")).agent)
    tab.say("Go.")

    tab.run(tab.tool_message("Paris"), state={"items": ["jam"], "a/b~": None})

    assert tab.state == {"items": ["jam", "milk"], "a/b~": None}


def test_published_state_is_taken_back_when_the_tool_fails(connect):
    async def work(ctx: RunContext) -> None:
        ctx.state["progress"] = 1
        ctx.publish_state()
        await asyncio.sleep(0)
        raise RuntimeError("broken")

    tab = connect(Agent("worker", model=ScriptedModel(call("work"), "Done."), tools=[work]))

    run = tab.say("Go.")

    assert (run.ending, tab.state) == ("success", {})
    assert {"progress": 1} in run.states


def test_predicted_state_ends_with_the_whole_argument(connect):
    model = ScriptedModel(call("write", document="All in one delta."))
    agent = Agent("writer", model=model, predict_state=[PredictState("document", "write", "document")])

    run = connect(agent, tools=declared("write")).say("Go.")

    assert run.predictions[-1] == '{"document":"All in one delta."}'


def test_structured_output_is_the_runs_result(connect):
    tab = connect(Agent("counter", model=ScriptedModel("[1, 2]"), output_type=list[int]))

    assert tab.say("Go.").result == [1, 2]


def team(shop, depth):
    agent = shop.agent
    for level in range(depth):
        model = ScriptedModel(
            call("delegate", member=agent.name, task="Refund A1."), then=f"Lead {level} is done."
        )
        agent = Agent(f"lead{level}", model=model, members=[agent])
    return agent


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("dialect", ["resume", "both", "tool message"])
def test_a_members_pause_pauses_the_team(connect, modern, dialect, depth):
    shop = Shop([Reasoning("Hm."), "Looking.", LOOK_UP], REFUND)
    by_message = dialect == "tool message"
    tab = connect(team(shop, depth), tools=[{"name": "refund", "description": ""}] * by_message)

    paused = tab.say("Go.")
    assert paused.ending == ("success" if by_message else "interrupt")
    own = [] if dialect == "resume" else [tab.tool_message(YES)]
    resumed = tab.run(*own) if by_message else tab.resume(YES, also=own)

    assert resumed.ending == "success"
    for run in (paused, resumed):
        assert len(run.of("SUBAGENT_STARTED" if modern else "STEP_STARTED")) == depth
    assert shop.effects == [("look_up", "A1"), ("refund", "A1", 10)]
    results = [message for message in tab.messages if message["role"] == "tool"]
    assert sorted(result["toolCallId"] for result in results) == sorted(held["id"] for held in tab.calls)
    assert ("tool", "Refunded 10 on A1.") in tab.transcript
    assert tab.transcript[-1] == ("assistant", f"Lead {depth - 1} is done.")
    restored = tab.reloaded()
    restored.run()
    assert restored.transcript == tab.transcript
    assert tab.say("Thanks.").ending == "success"


def test_a_members_interrupt_survives_a_refused_answer_and_a_reload(connect):
    shop = Shop(REFUND)
    before = connect(team(shop, 1))
    before.say("Go.")
    assert before.resume("not an answer").ending == "invalid_answer"
    tab = before.reloaded()

    assert tab.run().ending == "interrupt"
    assert tab.interrupts == before.interrupts

    assert (tab.resume(YES).ending, shop.effects) == ("success", [("refund", "A1", 10)])


def test_a_members_model_may_fail(connect):
    tab = connect(team(Shop(REFUND, ModelError("The provider is down.")), 1))
    tab.say("Go.")

    assert tab.resume(YES).ending == "model_error"

    assert tab.run().ending == "success"
    assert tab.transcript[-1] == ("assistant", "Lead 0 is done.")


class Stalling(ScriptedModel):
    """Its last scripted response never ends."""

    def __init__(self, *responses):
        super().__init__(*responses, then="Done.")
        self.stalled = threading.Event()

    async def stream(self, prompt):
        async for chunk in super().stream(prompt):
            yield chunk
        if not self.responses and not self.stalled.is_set():
            yield Text("Once upon")
            self.stalled.set()
            await asyncio.Event().wait()


@pytest.mark.parametrize("resumed", [False, True])
def test_a_stopped_run_is_cancelled_and_the_thread_goes_on(connect, resumed):
    model = Stalling(*[REFUND] * resumed, Reasoning("Hm."))
    tab = connect(Shop(agent={"model": model}).agent)
    if resumed:
        tab.say("Go.")
    running = in_background(lambda: tab.resume(YES) if resumed else tab.say("Go."))
    eventually(model.stalled.is_set)

    tab.server.http.post(f"{tab.thread_url}/cancel").raise_for_status()

    assert (running.result().ending, tab.interrupts) == ("cancelled", [])
    assert tab.say("Next.").ending == "success"
    assert tab.transcript[-3:] == [("assistant", "Once upon"), ("user", "Next."), DONE]


def test_a_message_after_the_stop_button_takes_over_the_thread(connect):
    tab = connect(Agent("teller", model=Stalling([])))
    tab.attempt({"id": "first", "role": "user", "content": "Go."}, abort_after="TEXT_MESSAGE_CONTENT")

    assert tab.say("Next.").ending == "success"

    assert tab.transcript == [ASKED, ("assistant", "Once upon"), ("user", "Next."), DONE]
