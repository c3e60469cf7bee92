"""One server, one scripted model, and for each environment two processes of a user's app, shared by all the tests."""

import json
import sys
import uuid
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI, Request, Response

from pausepoint import Allow, Ask, Toolbox, testing, tool
from tests.peers import model as scripted
from tests.peers.environments import PEERS
from tests.peers.servers import Process
from tests.support.process import ROOT
from tests.support.server import SECRET, Server
from tests.support.waiting import eventually, in_background

# The environment that has each framework. The tests' own has the first two.
ENVIRONMENTS = {
    "pydantic_ai": None,
    "openai_agents": None,
    "langchain": "langgraph",
    "langgraph": "langgraph",
    "agno": "agno",
}


def rules(ctx, args):
    return Allow() if args["amount"] == 1 else Ask(["finance"])


@tool(external_execution=True, policy=rules)
def refund(order: str, amount: int) -> str: ...


async def complete(request: Request):
    """The peers' model, except that the calls of every response are `call_0`, `call_1` and so on."""
    body = await request.json()
    assert scripted.pairs_calls_with_results(body["messages"])
    said = body["messages"]
    if "transfer_to" in json.dumps(said[-2:]) and said[-1]["role"] == "tool":
        # After a handoff, the next agent does what the user's second line says.
        said = [{"role": "user", "content": scripted.text_of(said[-3]).partition("\n")[2]}]
    deltas, _ = scripted.script(said)
    pieces = [call for delta in deltas for call in delta.get("tool_calls", ())]
    # The OpenAI Agents SDK merges a history's calls that have one id, so its model counts on within a conversation.
    first = (
        sum(message["role"] == "tool" for message in body["messages"]) if body["model"] == "counting" else 0
    )
    for head in pieces[::2]:
        head["id"] = f"call_{first + head['index']}"
    if body.get("stream"):
        return Response(b"".join(scripted.frames(body["model"], deltas)), media_type="text/event-stream")
    calls = [
        {"id": head["id"], "type": "function", "function": head["function"] | rest["function"]}
        for head, rest in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    message = {"role": "assistant"} | ({"tool_calls": calls} if calls else deltas[0])
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {
        "id": "one",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [choice],
    }


@pytest.fixture(scope="module")
def shared_server():
    """It stops with its file, because its background work would reach what later tests patch or count."""
    toolboxes = [
        Toolbox("shop", [refund]),
        Toolbox("any", external=True, rules={"*": {"approvers": ["finance"]}}),
    ]
    with (
        testing.serve(*toolboxes, jwt_secret=SECRET) as client,
        Server(client.url, "shop", SECRET, None) as server,
    ):
        server.finance = server.http_as("fay", "finance")
        yield server


@pytest.fixture(scope="session")
def worker(tmp_path_factory):
    """Gives an environment's process of that number. They all have one folder, as replicas have one database."""
    folder, model = tmp_path_factory.mktemp("apps"), FastAPI()
    model.post("/v1/chat/completions")(complete)
    with testing.serve_app(model) as url, ExitStack() as processes:
        env = {
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "none",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PYTHONPATH": str(ROOT / "app"),
        }

        @cache
        def start(name, number):
            if name and not PEERS[name].installed:
                pytest.skip(f"{name} is not installed: run python -m tests.peers.environments {name}")
            python = PEERS[name].python if name else sys.executable
            return processes.enter_context(
                Process([python, Path(__file__).parent / "apps/worker.py"], folder, env)
            )

        yield start


class AppError(Exception):
    """The app's run raised. The text is its traceback."""


class Chat:
    """A conversation with one framework's agent, whose app is a service of its own to Pausepoint."""

    Error = AppError

    def __init__(self, framework, worker, server):
        self.framework = framework
        self.id = uuid.uuid4().hex
        self.server = server
        self.token = server.token(self.id, "relay")
        self.options = {"url": server.url, "token": self.token, "chat": self.id}
        self.process = lambda number: worker(ENVIRONMENTS[framework], number)
        self.folder = self.process(0).folder

    def request(self, name, /, process=0, **keywords):
        url = f"http://127.0.0.1:{self.process(process).port}"
        reply = httpx.post(
            url, json=[f"{self.framework}_app", name, keywords], timeout=90, verify=False
        ).json()
        if "error" in reply:
            raise AppError(reply["error"])
        return reply["value"]

    def talk(self, say=None, **options):
        return self.request("talk", say=say, **self.options | options)

    def begin(self, say=None, **options):
        """Talk in the background, and return the future reply with the pause that it waits for."""
        reply = in_background(lambda: self.talk(say, **options))
        return reply, self.pause(reply)

    def pause(self, reply):
        def found():
            assert not reply.done(), reply.result()
            return self.pauses()

        return eventually(found)[0]["id"]

    def pauses(self, status="open"):
        listed = self.server.finance.get("/api/pauses", params={"status": status, "limit": 200}).json()[
            "pauses"
        ]
        return [pause for pause in listed if self.id in json.dumps(pause)]

    def card(self, pause):
        return self.server.finance.get(f"/api/pauses/{pause}").raise_for_status().json()

    def decide(self, pause, **payload):
        body = {"status": "resolved", "payload": {"approved": True} | payload}
        self.server.finance.post(f"/api/pauses/{pause}/answer", json=body).raise_for_status()

    def approved(self, say=None, payload=None, **options):
        """The reply to a turn whose one call is decided while it waits, and that call's status."""
        reply, pause = self.begin(say, **options)
        self.decide(pause, **payload or {})
        return reply.result(), self.card(pause)["status"]

    def ledger(self, suffix=""):
        path = self.folder / f"{self.id}{suffix}.ledger"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def chat_with(worker, shared_server):
    return lambda framework: Chat(framework, worker, shared_server)


@pytest.fixture(params=list(ENVIRONMENTS))
def chat(request, chat_with):
    return chat_with(request.param)


@pytest.fixture(params=["sync", "async"])
def either(request, chat):
    """A chat in each kind of run."""
    chat.options["asynchronous"] = request.param == "async"
    return chat
