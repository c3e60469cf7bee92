import asyncio
import json
import socket
from functools import partial
from types import SimpleNamespace

import pytest

from pausepoint import Agent, Settings
from pausepoint.errors import Overloaded
from pausepoint.gate import limits
from pausepoint.models import Text
from pausepoint.testing import ScriptedModel, call
from tests.support.page import user
from tests.support.server import SECRET
from tests.support.shop import REFUND, Shop
from tests.support.waiting import eventually, in_background


def refusal(response):
    return response.status_code, response.json()["code"]


def raw_request(server, head, body=b""):
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60)
    connection.sendall(
        b"POST /agui HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n" + head + b"\r\n\r\n" + body
    )
    return connection


def test_a_large_body_is_refused_before_it_has_all_arrived(serve):
    server = serve(Shop().agent, max_body_bytes=1000)
    for head, body in [
        (b"content-length: 1001", b""),
        (b"transfer-encoding: chunked", b"7d0\r\n" + b" " * 2000 + b"\r\n"),
    ]:
        with raw_request(server, head, body) as connection:
            response = connection.makefile("rb").read()
        assert response.startswith(b"HTTP/1.1 413") and b'"too_large"' in response


def test_depth_and_message_limits(serve):
    server = serve(Shop().agent, max_json_depth=8, max_messages=2)
    page = server.page()

    def nested(levels):
        return json.loads("[" * levels + "]" * levels)

    assert page.run(messages=[user("a"), user("b")], state=nested(7)).text == "Done."
    assert refusal(page.http.post("/agui", json=page.body(state=nested(8)))) == (422, "invalid_request")
    assert refusal(page.http.post("/agui", content="[" * 1_000_000)) == (422, "invalid_request")
    assert refusal(page.http.post("/agui", json=page.body(messages=[user("a")] * 3))) == (413, "too_large")


@pytest.mark.parametrize(
    ("setting", "status", "others"), [("max_runs_per_user", 429, 200), ("max_runs", 503, 503)]
)
def test_runs_are_limited_for_each_user_and_process(serve, setting, status, others):
    shop = Shop(REFUND, requires_confirmation=False)
    shop.gate.clear()
    server = serve(shop.agent, jwt_secret=SECRET, **{setting: 1})
    running = in_background(partial(server.page().say, "refund"))
    eventually(lambda: shop.effects)
    body = server.page().body(messages=[user("hi")])

    refused = server.http.post("/agui", json=body)
    assert (*refusal(refused), refused.headers["retry-after"]) == (status, "overloaded", "1")
    assert server.http_as("grace").post("/agui", json=body).status_code == others
    shop.gate.set()
    running.result()
    assert server.http.post("/agui", json=body).status_code == 200


def test_a_result_over_the_limit_is_replaced_by_an_error_that_says_the_tool_ran(serve):
    def dump() -> str:
        return "x" * 200

    agent = Agent("a", model=ScriptedModel(call("dump"), "Done."), tools=[dump])
    [result] = serve(agent, max_tool_result_bytes=100).page().say("go").results
    assert result.startswith("Error (too_large): the tool ran")


def test_a_client_that_stops_reading_is_cut_off_and_the_run_goes_on(serve):
    megabytes = 24

    class Chatty:
        async def stream(self, prompt):
            for _ in range(megabytes * 10):
                yield Text("x" * 100_000)
                await asyncio.sleep(0)

    server = serve(Agent("a", model=Chatty()), max_unread_bytes=200_000, model_max_bytes=100_000_000)
    page = server.page()
    body = json.dumps(page.body(messages=[user("talk")])).encode()
    with raw_request(server, b"content-length: %d" % len(body), body) as connection:
        eventually(lambda: 'outcome="success"' in server.http.get("/metrics").text)
        received = connection.makefile("rb").read()

    assert len(received) < megabytes * 1_000_000 / 2 and b'"code":"overloaded"' in received[-400:]
    assert len(page.stored()["messages"][1]["content"]) == megabytes * 1_000_000


def test_with_authentication_new_runs_are_limited_by_default(monkeypatch):
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: 1000.0))
    counted = limits.RunLimits(Settings(jwt_secret=SECRET))
    with pytest.raises(Overloaded, match="600 runs"):
        for _ in range(602):
            counted.count_new_work("ada")
