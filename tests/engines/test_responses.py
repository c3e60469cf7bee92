"""Responses that end badly, or do not end."""

import asyncio
import logging
import threading

import pytest
from pydantic import BaseModel

from pausepoint import Agent, OpenAIModel, Settings, tool
from pausepoint.engines.response import Response
from pausepoint.errors import ModelError
from pausepoint.models import Reasoning, Text, Truncated
from pausepoint.testing import ScriptedModel, call
from tests.support import openai_server as chat
from tests.support.shop import NO, REFUND, YES, Shop

DELEGATE = call("delegate", member="shop", task="Refund A1.")


@pytest.fixture
def database_url(tmp_path):
    """Nothing here depends on the kind of database."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def provider():
    with chat.OpenAIServer() as server:
        yield server


@pytest.fixture
def served(serve, provider):
    """Gives a shop whose model is at `provider`, and a page on it."""

    def served(agent=None, **settings):
        shop = Shop(agent={"model": OpenAIModel("test", base_url=provider.url), **(agent or {})})
        return shop, serve(shop.agent, **settings).page()

    return served


class Triage(BaseModel):
    urgent: bool
    topic: str = "other"


@pytest.mark.parametrize(
    ("finish", "reason", "words"),
    [
        ("length", "length", "token limit"),
        ("content_filter", "content_filter", "content filter"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "error", "malformed call"),
    ],
)
def test_an_answer_that_is_cut_short_warns_and_an_empty_one_fails(provider, served, finish, reason, words):
    _, page = served()
    provider.queue(chat.delta(content="So far") + chat.ending(finish))
    provider.queue(chat.delta(reasoning="Hm", content="\n") + chat.ending(finish))
    cut = page.say("Hi")
    assert (cut.text, cut.error, words in cut.warnings[0]) == ("So far", None, True)
    assert page.stored()["messages"][-1]["metadata"]["pausepoint"]["cutShort"] == reason
    empty = page.say("Go on")
    assert (empty.error, words in empty.error_message) == ("model_error", True)


def test_a_typed_answer_that_is_cut_short_is_not_tried_again(serve):
    shop = Shop(['{"urg', Truncated()], agent={"output_type": Triage})
    assert "token limit" in serve(shop.agent).page().say("Hi").error_message
    assert len(shop.model.prompts) == 1


@pytest.mark.parametrize("opening", [["<th", "ink>"], []], ids=["both tags", "the template opened it"])
def test_a_typed_answer_after_thinking_in_tags(provider, served, opening):
    _, page = served({"output_type": Triage})
    provider.queue(chat.text(*opening, "It is on fire.</th", 'ink>\n{"urgent": true}'))
    stream = page.say("Help!")
    assert (stream.text, stream.events[-1]["result"]) == (
        '{"urgent": true}',
        {"urgent": True, "topic": "other"},
    )


def test_a_call_that_the_last_frame_repeats_runs_once(provider, served):
    shop, page = served()
    whole = chat.call_delta("look_up", '{"order": "A1"}', index=0, id="a")
    provider.queue(whole + whole + chat.ending("tool_calls"), "It was paid.")
    assert (page.say("Paid?").text, shop.effects) == ("It was paid.", [("look_up", "A1")])


def test_a_call_that_groq_throws_away_is_tried_again_but_not_for_ever(provider, served):
    _, page = served()
    failed = {"message": "Failed to call a function. Please adjust your prompt.", "code": "tool_use_failed"}
    provider.queue(chat.event({"error": failed}), chat.failure(400, failed["message"]), "Fine.")
    assert page.say("Hi").text == "Fine."
    assert "call was malformed" in provider.requests[-1].messages[-1]["content"]
    provider.respond = lambda _: chat.event({"error": failed})
    assert (page.say("Again").error, len(provider.requests)) == ("model_error", 6)


@pytest.mark.parametrize(
    ("frame", "settings", "named"),
    [
        (chat.delta(content="x" * 100), {"model_max_bytes": 1000}, "PAUSEPOINT_MODEL_MAX_BYTES"),
        (chat.delta(reasoning="x" * 100), {"model_max_bytes": 1000}, "PAUSEPOINT_MODEL_MAX_BYTES"),
        (
            chat.call_delta("look_up", "x" * 100, index=0),
            {"model_max_bytes": 1000},
            "PAUSEPOINT_MODEL_MAX_BYTES",
        ),
        (b": still thinking\n\n", {"model_max_seconds": 1}, "PAUSEPOINT_MODEL_MAX_SECONDS"),
    ],
    ids=["text", "reasoning", "arguments", "comments"],
)
def test_a_response_that_never_ends_is_stopped(provider, served, frame, settings, named):
    _, page = served(**settings)
    provider.queue(chat.raw(*[frame, 0.01] * 20_000))
    stream = page.say("Hi")
    assert (stream.error, named in stream.error_message) == ("model_error", True)
    assert provider.requests[0].aborted.wait(30)


async def test_the_time_limit_waits_for_a_reader_that_is_at_work_on_an_output():
    async def words():
        while True:
            yield Text("word ")

    outputs = Response(Settings(model_max_seconds=0.05), "msg", frozenset(), hold_text=False).read(words())
    await anext(outputs)
    await asyncio.sleep(0.2)
    with pytest.raises(ModelError, match="PAUSEPOINT_MODEL_MAX_SECONDS"):
        await anext(outputs)
    assert not asyncio.current_task().cancelling()


def test_reading_stops_at_one_call_too_many_and_none_runs(provider, served):
    shop, page = served(max_calls_per_response=2)
    frames = [chat.call_delta("look_up", f'{{"order": "A{n}"}}', index=n) for n in range(3)]
    provider.queue(chat.raw(*frames, threading.Event()))
    assert "PAUSEPOINT_MAX_CALLS_PER_RESPONSE" in page.say("Look").error_message
    assert (shop.effects, provider.requests[0].aborted.wait(30)) == ([], True)


@pytest.mark.parametrize(
    ("answer", "last_words", "told"),
    [
        (YES, "", "Refunded 10 on A1."),
        (YES, [Reasoning("Done."), " \n"], "Refunded 10 on A1."),
        (YES, ["I ha", Truncated()], "Refunded 10 on A1."),
        (NO, "", "Declined"),
    ],
)
def test_the_leader_is_told_what_a_silent_member_did(serve, answer, last_words, told):
    model = ScriptedModel(DELEGATE, then="All settled.")
    page = serve(Agent("leader", model=model, members=[Shop(REFUND, last_words).agent])).page()
    page.say("Refund A1")
    page.resume(answer)
    assert f'- refund {{"order":"A1","amount":10.0}}: {told}' in model.prompts[-1].messages[-1]["content"]


def test_too_many_tools_are_named_at_start(serve, caplog):
    def numbered(number):
        def function() -> None: ...

        function.__name__ = f"tool_{number}"
        return tool(function)

    with caplog.at_level(logging.WARNING):
        serve(Agent("many", model=ScriptedModel(), tools=[numbered(number) for number in range(129)]))
    assert "Agent many has 129 tools" in caplog.text
