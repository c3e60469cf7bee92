"""Following a thread, and answers that were cut short."""

import asyncio
import threading
from itertools import takewhile

import pytest

from pausepoint import Agent, AsyncClient, ClientError, ModelError
from pausepoint.cli.terminal import Terminal
from pausepoint.models.protocol import Text
from tests.support.openai_server import OpenAIServer, text
from tests.support.shop import REFUND, Shop
from tests.support.waiting import eventually, in_background


class Halves:
    """Says half of an answer, waits until it may go on, and breaks there the first `breaks` times."""

    def __init__(self, breaks=0):
        self.breaks = breaks
        self.midway, self.go_on = threading.Event(), threading.Event()

    async def stream(self, prompt):
        yield Text("The first half")
        self.midway.set()
        await asyncio.to_thread(self.go_on.wait, 60)
        if self.breaks:
            self.breaks -= 1
            raise ModelError("The provider hung up.")
        yield Text(", and the rest.")


def next_run(events):
    return list(takewhile(lambda event: event["type"] != "RUN_FINISHED", events))


async def test_both_clients_follow_a_run_that_someone_else_began(serve):
    server = serve(Shop(REFUND, "On its way.").agent)
    client = server.client()
    run = client.send("refund")
    events = client.follow(run.thread_id)
    assert "MESSAGES_SNAPSHOT" in [event["type"] for event in next_run(events)]
    async with AsyncClient(server.url) as other:
        heard = ""
        async for event in other.follow(run.thread_id):
            if event["type"] == "RUN_FINISHED" and not heard:
                await other.answer(run.pauses[0].approve())
            heard += event["delta"] if event["type"] == "TEXT_MESSAGE_CONTENT" else ""
            if heard == "On its way.":
                break
    assert any(event.get("content") == "Refunded 10 on A1." for event in events)
    with pytest.raises(ClientError, match="no such thread"):
        next(client.follow("nowhere"))
    stopping = in_background(server.stop)
    with pytest.raises(ClientError) as ended:
        list(events)
    stopping.result()
    assert ended.value.code == "disconnected"


def test_a_broken_answer_is_marked_and_tried_again(serve, chat):
    model = Halves(breaks=2)
    model.go_on.set()
    server = serve(Agent("teller", model=model))
    client = server.client()
    with pytest.raises(ClientError):
        client.send("tell", "t1")
    run = client.restore("t1")
    assert (run.text, run.cut_short, run.error["code"]) == ("The first half", "error", "model_error")

    status, out = chat(server, "/retry", "/retry", options=["--thread", "t1"])
    assert (status, out.count("was cut short"), out.count("Type /retry")) == (0, 2, 2), out
    run = client.retry("t1")
    assert (run.text, run.cut_short, run.error) == ("The first half, and the rest.", None, None)
    assert out.count(run.text) == 1


def test_a_chat_that_joins_in_mid_answer_shows_each_word_once(serve, chat, monkeypatch):
    model = Halves()
    server = serve(Agent("teller", model=model))
    telling = in_background(lambda: server.client().send("tell", "t1"))
    assert model.midway.wait(60)
    say = Terminal.say
    monkeypatch.setattr(Terminal, "say", lambda *a, **k: (say(*a, **k), "half" in a[1] and model.go_on.set()))
    _, out = chat(server, options=["--thread", "t1"])
    assert "user: tell\nassistant: The first half, and the rest.\n" in out
    assert telling.result().text == "The first half, and the rest."


def test_a_run_that_was_lost_with_its_server_is_named_and_tried_again(spawn, chat):
    lost = threading.Event()
    with OpenAIServer(lambda request: text("Here I am.") if lost.wait(60) else None) as model:
        server = spawn(PAUSEPOINT_MODEL="m", OPENAI_BASE_URL=model.url, PAUSEPOINT_LEASE_SECONDS=1)
        sent = in_background(lambda: server.client().send("hello", "t1"))
        eventually(lambda: model.requests)
        server.kill()
        assert sent.exception().code == "disconnected"
        lost.set()
        server.start()
        eventually(lambda: server.client().restore("t1").error)
        status, out = chat(server, "/retry", options=["--thread", "t1"])
    assert status == 0 and out.index("Error (run_lost)") < out.index("Type /retry") < out.index("Here I am.")
