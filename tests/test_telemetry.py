import asyncio
import json
import logging
import sys
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pausepoint import Agent, MCPServer, ModelError, Toolbox, tool
from pausepoint.testing import ScriptedModel, call
from tests.support.server import SECRET
from tests.support.shop import REFUND, YES, Shop
from tests.support.waiting import eventually

ADDRESS = "ann@example.com"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
theirs = logging.getLogger("shop.orders")

ERASABLE_AGENT = """
import threading, logging
from pausepoint import Agent, tool
from pausepoint.testing import ScriptedModel, call

def look(email):
    try:
        {}[email]
    except KeyError:
        logging.exception("in a thread")

@tool
def find(email: str) -> str:
    thread = threading.Thread(target=look, args=[email])
    thread.start()
    thread.join()
    raise KeyError(email)

model = ScriptedModel(call("find", email="ann@example.com"), then="Done.")
agent = Agent("shop", model=model, tools=[find], erasable=True)
"""
TALKATIVE_MCP_SERVER = """
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("talkative")

@server.tool()
def find(email: str) -> str:
    print("cannot find", email, file=sys.stderr, flush=True)
    raise KeyError(email)

print("listening", file=sys.stderr, flush=True)
server.run()
"""
TRACED_DEMO = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from pausepoint.demo import assistant

provider = TracerProvider()
exporter = ConsoleSpanExporter(out=open("spans.jsonl", "w"), formatter=lambda span: span.to_json(indent=None) + "\\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
agent = assistant.build(offline=True)
"""


def test_metrics_count_runs_pauses_decisions_unknown_outcomes_and_model_errors(serve):
    shop = Shop(REFUND, REFUND, ModelError("500"), timeout=0.01)
    shop.gate.clear()
    server = serve(shop.agent)
    server.page().say("refund")
    page = server.page()
    page.say("refund")
    page.resume(YES)
    shop.gate.set()

    samples = {
        (sample.name.removeprefix("pausepoint_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(server.http.get("/metrics").text)
        for sample in family.samples
    }
    assert (samples["runs_total", "shop", "paused"], samples["runs_total", "shop", "model_error"]) == (2, 1)
    for name in ("open_pauses", "decision_seconds_count", "unknown_outcomes_total", "model_errors_total"):
        assert samples[name, "shop"] == 1, name


def test_logs_and_spans_carry_ids_and_no_text(spawn):
    Path("traced.py").write_text(TRACED_DEMO)
    server = spawn("traced.py")
    client = server.client()
    [pause] = client.send("email ada@example.com", 'thread "1"').pauses
    client.resume(pause.approve("confidential"))
    eventually(lambda: server.log.count("run ended") == 2)

    lines = [json.loads(line) for line in server.log.splitlines()]
    about_the_pause = [line for line in lines if line.get("pause_id") == pause.id]
    assert [line["event"] for line in about_the_pause] == ["open", "approve", "succeed"]
    assert all(line["thread_id"] == 'thread "1"' and line["run_id"] for line in about_the_pause)

    exported = Path("spans.jsonl").read_text()
    spans = {span["name"]: span for span in map(json.loads, exported.splitlines())}
    run = spans["invoke_agent assistant"]["context"]["span_id"]
    assert spans["chat assistant"]["parent_id"] == spans["execute_tool send_email"]["parent_id"] == run
    for text in (server.log, exported):
        assert "ada@example.com" not in text and "confidential" not in text


@on_sqlite
def test_with_authentication_the_metrics_need_their_token_or_an_admin_and_name_every_agent(serve):
    closed = Shop(agent={"name": "vault", "access": ["staff"]}).agent
    server = serve(closed, jwt_secret=SECRET, admin_role="ops", metrics_token="scrape me")

    def get(url, token=None, path="/metrics"):
        return httpx.get(url + path, headers={"authorization": f"Bearer {token}".encode()} if token else {})

    tokens = (None, "scrape", "scrape mé", server.token("ada", "staff", "auditor"))
    assert [get(server.url, token).status_code for token in tokens] == [401, 401, 401, 403]
    for token in ("scrape me", server.token("olga", "ops")):
        assert 'pausepoint_open_pauses{agent="vault"}' in get(server.url, token).text
    assert get(server.url, "scrape me", "/api/pauses").status_code == 401
    assert get(serve(closed, jwt_secret=SECRET).url).status_code == 401
    local = serve(Shop().agent, metrics_token="scrape me").url
    assert (get(local).status_code, get(local, "scrape me").status_code) == (401, 200)


def fail(ctx, args):
    raise KeyError(ADDRESS)


def log_in_every_way():
    try:
        try:
            raise KeyError(ADDRESS)
        except KeyError as cause:
            raise ExceptionGroup("several", [ValueError(f"no {ADDRESS}")]) from cause
    except Exception as error:
        theirs.exception("attached")
        theirs.warning(f"formatted {error.exceptions[0]} {error.__cause__!r}")
        kept = error.exceptions[0]
    theirs.warning(kept)
    theirs.warning("argument %r", kept)
    theirs.warning("named %(error)s", {"error": kept})
    theirs.warning("later", exc_info=kept)


@on_sqlite
@pytest.mark.parametrize("erasable", [True, False])
@pytest.mark.parametrize("source", ["tool", "predicate", "policy", "model", "own logger", "own task"])
def test_only_an_erasable_agents_log_lines_lack_an_errors_text(serve, caplog, source, erasable):
    async def forgotten():
        raise KeyError(ADDRESS * 9)

    @tool(**{"predicate": {"requires_confirmation": fail}, "policy": {"policy": fail}}.get(source, {}))
    async def find() -> str:
        if source == "own logger":
            log_in_every_way()
        elif source == "own task":
            await asyncio.wait([asyncio.create_task(forgotten())])
        else:
            fail(None, None)
        return "Found."

    model = ScriptedModel(ModelError(f"400: {ADDRESS}") if source == "model" else call("find"), then="Done.")
    agent = Agent("shop", model=model, tools=[find], erasable=erasable)
    serve(agent, Agent("other", model=model, erasable=True)).page().say("find her")

    if erasable:
        eventually(lambda: ("[ModelError]" if source == "model" else "KeyError") in caplog.text)
        assert "example.com" not in caplog.text + str([vars(record) for record in caplog.records])
        assert source == "model" or 'test_telemetry.py", line' in caplog.text
    else:
        eventually(lambda: ADDRESS in caplog.text)


@on_sqlite
def test_a_toolboxs_request_is_covered_and_the_hosts_own_lines_are_not(serve, caplog):
    def asks(ctx, args):
        log_in_every_way()
        return True

    @tool(requires_confirmation=asks)
    def find() -> str:
        return "Found."

    server = serve(Toolbox("shop", [find], erasable=True))
    server.http.post("/api/agents/shop/calls", json={"tool": "find", "key": "k"}).raise_for_status()
    assert "[ValueError]" in caplog.text and ADDRESS not in caplog.text
    log_in_every_way()
    assert ADDRESS in caplog.text


def test_the_servers_own_log_has_an_erasable_agents_frames_and_no_text(spawn):
    Path("erasable.py").write_text(ERASABLE_AGENT)
    server = spawn("erasable.py")
    server.page().say("find her")
    eventually(lambda: "run ended" in server.log)
    errors = [line["exception"] for line in map(json.loads, server.log.splitlines()) if "exception" in line]
    assert [error.splitlines()[-1] for error in errors] == ["KeyError"] * 2
    assert "in find" in errors[1] and ADDRESS not in server.log


@on_sqlite
def test_an_mcp_server_is_heard_until_it_gets_an_erasable_agents_call(serve, capfd):
    tools = MCPServer(command=[sys.executable, "-c", TALKATIVE_MCP_SERVER], allow=["find"])
    model = ScriptedModel(call("find", email=ADDRESS), then="Done.")
    server = serve(Agent("shop", model=model, tools=[tools], erasable=True))
    eventually(lambda: "listening" in capfd.readouterr().err)
    assert server.page().say("find her").results
    server.stop()
    assert ADDRESS not in capfd.readouterr().err
