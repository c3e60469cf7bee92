import asyncio
import logging
import re
from functools import partial

import pytest

from pausepoint import Agent, ConfigurationError, FileProvider, TimeProvider
from pausepoint.testing import call
from tests.support.shop import REFUND, YES, Shop
from tests.support.storage import everything_stored
from tests.support.waiting import together


class Says:
    def __init__(self, text):
        self.text, self.calls = text, 0

    async def provide(self, ctx, messages):
        self.calls += 1
        if isinstance(self.text, Exception):
            raise self.text
        return self.text


class Hangs:
    async def provide(self, ctx, messages):
        await asyncio.sleep(3600)


def report(page):
    return {
        row["name"]: (row["outcome"], row["fired"], row["tokens"])
        for row in page.stored()["lastContextReport"]["providers"]
    }


def test_the_system_message_is_instructions_blocks_context_and_state(serve):
    shop = Shop()
    shop.agent.providers.register(Says("first"), priority=0)
    shop.agent.providers.register(Says("second"), priority=9)
    shop.agent.providers.register(Says("changing"), placement="end")
    serve(shop.agent).page(context=[{"description": "Page", "value": "Orders"}], state={"n": 1}).say("hi")

    [prompt] = shop.model.prompts
    assert re.fullmatch(r'Help\.\n\nfirst\n\nsecond\n\n.*\n- Page: Orders\n\n.*\n\{"n":1\}', prompt.system)
    assert prompt.trailer == "changing"


def test_blocks_are_admitted_whole_by_priority_and_every_outcome_is_reported(serve):
    shop = Shop(agent={"context_budget": 10})
    register = shop.agent.providers.register
    register(Says("l" * 20), priority=1, name="low")
    register(Says("é" * 13), priority=2, name="high")
    register(Says("tiny"), name="tiny")
    register(Says("c" * 9), priority=3, max_tokens=2, name="capped")
    register(Says(None), name="silent")
    register(Says(RuntimeError()), name="broken")
    register(Says(42), name="confused")
    register(Hangs(), timeout=0.01)
    page = serve(shop.agent).page()

    assert page.say("hi").text == "Done."
    assert shop.model.prompts[0].system == f"Help.\n\n{'é' * 13}\n\ntiny"
    assert report(page) == {
        "low": ("over_budget", False, 5),
        "high": ("injected", True, 7),
        "tiny": ("injected", True, 1),
        "capped": ("over_cap", False, 3),
        "silent": ("empty", False, 0),
        "broken": ("error", False, 0),
        "confused": ("error", False, 0),
        "Hangs": ("timeout", False, 0),
    }


def test_tokens_can_be_counted_by_the_user(serve):
    shop = Shop(agent={"token_counter": lambda text: len(text.split())})
    shop.agent.providers.register(Says("three whole words"))
    page = serve(shop.agent).page()
    page.say("hi")
    assert report(page) == {"Says": ("injected", True, 3)}


def test_providers_run_once_in_each_run_that_calls_the_model(serve):
    shop, provider = Shop(call("look_up", order="A1"), REFUND), Says("block")
    shop.agent.providers.register(provider)
    page = serve(shop.agent).page()
    page.say("go")
    page.run()
    assert provider.calls == 1
    page.resume(YES)
    assert provider.calls == 2 and all("block" in prompt.system for prompt in shop.model.prompts)


def test_with_no_instructions_no_provider_is_called(serve):
    shop, provider = Shop(agent={"instructions": None}), Says("block")
    shop.agent.providers.register(provider)
    page = serve(shop.agent).page()
    page.say("hi")
    assert (provider.calls, report(page)) == (0, {"Says": ("skipped", False, 0)})


def test_with_no_providers_there_is_no_report(serve):
    page = serve(Shop().agent).page()
    page.say("hi")
    assert page.stored()["lastContextReport"] is None


def test_concurrent_runs_keep_their_context_apart_and_none_of_it_is_kept(serve, database_url, caplog):
    caplog.set_level(logging.DEBUG, "pausepoint")
    everyone = asyncio.Barrier(4)

    class Private:
        async def provide(self, ctx, messages):
            # Both providers of both runs are in progress at once.
            await everyone.wait()
            messages[0]["content"] = ctx.state["spoilt"] = "injected"
            return f"injected for {ctx.thread_id}"

    shop = Shop(then=REFUND)
    shop.agent.providers.register(Private(), timeout=60)
    shop.agent.providers.register(Private(), timeout=60)
    server = serve(shop.agent)
    streams = together(*(partial(server.page(name).say, name) for name in ("one", "two")))

    for prompt in shop.model.prompts:
        assert prompt.system == "Help." + f"\n\ninjected for {prompt.messages[0]['content']}" * 2
    for place in (
        everything_stored(database_url),
        caplog.text,
        *(stream.body.decode() for stream in streams),
    ):
        assert "injected for" not in place and "spoilt" not in place


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
async def test_a_file_is_read_again_when_it_changes(tmp_path, encoding):
    path = tmp_path / "policy.md"
    path.write_text("Refund up to 10 €.", encoding)
    provider = FileProvider("policy.md")
    assert await provider.provide(None, []) == "Refund up to 10 €."
    path.write_text("Refund up to 200 €.", encoding)
    assert await provider.provide(None, []) == "Refund up to 200 €."


async def test_a_file_that_is_not_utf8_is_named_in_the_log(tmp_path, caplog):
    (tmp_path / "policy.md").write_text("Refund up to 10 €.", "utf-16")
    with pytest.raises(UnicodeError):
        await FileProvider("policy.md").provide(None, [])
    assert "policy.md is not UTF-8" in caplog.text


async def test_the_time_is_given_in_the_chosen_zone():
    assert re.fullmatch(
        r"The current time is \w+day \d{4}-\d\d-\d\d \d\d:\d\d \(Asia/Tokyo\)\.",
        await TimeProvider("Asia/Tokyo").provide(None, []),
    )
    with pytest.raises(ConfigurationError, match="Mars/Base"):
        TimeProvider("Mars/Base")


@pytest.mark.parametrize(
    ("provider", "options"),
    [(Says, {}), (print, {}), (Says(""), {"name": "taken"}), (Says(""), {"placement": "top"})],
)
def test_a_registration_that_cannot_work_is_refused(provider, options):
    agent = Agent("a")
    agent.providers.register(Says(""), name="taken")
    with pytest.raises(ConfigurationError):
        agent.providers.register(provider, **options)
