"""Which calls with no key are retries of an earlier one, and which are new wishes."""

import sys
import threading

import httpx
import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from pausepoint import Allow, Toolbox, tool
from pausepoint.mcp_endpoint import server as endpoint
from pausepoint.mcp_endpoint import shapes
from pausepoint.store import call_keys
from tests.mcp_endpoint.wire import TASKS, Wire, about, answer, both_eras, text_of, till
from tests.support.waiting import eventually, in_background, together

JOINED = "nothing new was started"


class Desk:
    """A gated tool that notes what it writes, and a free one that reads it."""

    def __init__(self, **options):
        self.written = []
        self.may_finish = threading.Event()
        self.may_finish.set()

        @tool(**(options or {"requires_confirmation": True, "grantable": True}))
        def write(text: str) -> dict:
            self.written.append(text)
            assert self.may_finish.wait(60)
            if text == "lost":
                raise TimeoutError
            return {"wrote": text}

        def read() -> str:
            return "".join(self.written)

        self.toolbox = Toolbox("till", [write, read])


def allowed():
    return Desk(policy=lambda ctx, args: Allow())


def pauses(server, status="open"):
    return server.http.get("/api/pauses", params={"status": status}).json()["pauses"]


def ended(server, waiting):
    """Wait in the inbox, which tells the caller's program nothing."""
    url = f"/api/pauses/{about(waiting)['pauseId']}"
    eventually(lambda: server.http.get(url).json()["status"] not in ("open", "claimed", "running"))


def unheard(server, client, text, **payload):
    """A call that has ended, of which its client knows only that it waited."""
    waiting = client.call("write", text=text)
    answer(server.http, waiting, **payload)
    ended(server, waiting)
    return waiting


@pytest.fixture
def exchanges(monkeypatch):
    """The requests as the endpoint has them, to see when it has noticed that a client left."""
    seen, build = [], endpoint.ToolboxServer.build
    monkeypatch.setattr(
        endpoint.ToolboxServer, "build", lambda self: seen.append(self._request) or build(self)
    )
    return seen


def calls_abandoned(exchanges):
    calls = [each for each in exchanges if each.message["method"] == "tools/call"]
    return calls and not any(each.is_awaited() for each in calls)


class TestOnBothDatabases:
    @pytest.fixture(params=["sqlite", "postgres"])
    def database_url(self, request, tmp_path):
        if request.param == "sqlite":
            yield f"sqlite:///{tmp_path}/pausepoint.db"
            return
        with request.getfixturevalue("postgres").database() as url:
            yield url

    def test_identical_calls_join_until_one_of_them_has_the_result(self, serve):
        paid = []
        replicas = [serve(till(paid), mcp_wait_seconds=0) for _ in range(2)]
        results = together(
            *[lambda each=each: Wire(each.http).call("pay", amount=5) for each in replicas * 5]
        )
        assert len({about(result)["id"] for result in results}) == len(pauses(replicas[0])) == 1
        assert sorted(about(result)["joined"] for result in results) == [False] + [True] * 9
        answer(replicas[0].http, results[0])
        ended(replicas[0], results[0])

        retry = Wire(replicas[1].http).call("pay", amount=5)
        assert not retry["isError"] and JOINED in text_of(retry) and JOINED in str(retry["structuredContent"])
        again = Wire(replicas[0].http).call("pay", amount=5)
        assert (about(again)["status"], about(again)["joined"], paid) == ("open", False, [5])
        assert pauses(replicas[0])[0]["repeats"][0]["id"] in about(retry).values()

    def test_a_then_b_then_a_leaves_a(self, serve):
        desk = allowed()
        clients = [Wire(serve(desk.toolbox).http) for _ in range(2)]
        results = [clients[n % 2].call("write", text=text) for n, text in enumerate("ABAA")]
        assert desk.written == list("ABAA") and not any(about(result)["joined"] for result in results)

    def test_after_a_lost_result_and_another_gated_call_a_person_is_asked_despite_a_grant(self, serve):
        desk = Desk()
        server, other = (serve(desk.toolbox, mcp_wait_seconds=0) for _ in range(2))
        client = Wire(other.http)
        first = unheard(server, client, "A", grant={"expiresIn": 600})
        assert about(client.call("write", text="B"))["status"] == "succeeded"

        asked = together(
            *[lambda each=each: Wire(each.http).call("write", text="A") for each in [server, other] * 2]
        )
        assert {about(result)["status"] for result in asked} == {"open"} and len(pauses(server)) == 1
        answer(server.http, asked[0])
        assert not client.fetch(asked[0])["isError"] and desk.written == list("ABA")
        assert about(client.fetch(first))["status"] == "succeeded" and server.verify()["ok"]


def test_a_read_or_a_refused_request_in_between_is_no_other_gated_call(serve):
    desk = Desk()
    server = serve(desk.toolbox, mcp_wait_seconds=0)
    client = Wire(server.http)
    unheard(server, client, "A")
    assert text_of(client.call("read")) == "A" and client.call("write", txet="B")["isError"]
    assert JOINED in text_of(client.call("write", text="A")) and desk.written == ["A"]


def test_a_keyed_call_in_between_is_one(serve):
    server = serve(Desk().toolbox, mcp_wait_seconds=0)
    client = Wire(server.http)
    unheard(server, client, "A")
    server.http.post("/api/agents/till/calls", json={"tool": "write", "arguments": {"text": "B"}, "key": "b"})
    assert about(client.call("write", text="A"))["status"] == "open"


def test_an_unfinished_or_unknown_call_is_joined_whatever_came_since(serve):
    desk = Desk()
    server = serve(desk.toolbox, mcp_wait_seconds=0)
    client = Wire(server.http)
    lost, waiting = unheard(server, client, "lost"), client.call("write", text="A")
    client.call("write", text="B")

    for text, first, status in [("A", waiting, "open"), ("lost", lost, "unknown")] * 2:
        assert about(client.call("write", text=text)) == about(first) | {"status": status, "joined": True}
    assert desk.written == ["lost"]


def test_an_old_call_is_not_joined(serve, monkeypatch):
    monkeypatch.setattr(call_keys, "JOIN_SECONDS", -1)
    server = serve(Desk().toolbox, mcp_wait_seconds=0)
    client = Wire(server.http)
    unheard(server, client, "A")
    assert about(client.call("write", text="A"))["status"] == "open"


@pytest.mark.parametrize("way", ["pausepoint_result", "tasks/get", "the calls route"])
@pytest.mark.parametrize("approved", [True, False])
def test_a_result_that_was_fetched_in_any_way_ends_the_joining(serve, way, approved):
    server = serve(Desk().toolbox, mcp_wait_seconds=0)
    client = Wire(server.http)
    first = unheard(server, client, "A", approved=approved)
    if way == "pausepoint_result":
        client.fetch(first)
    elif way == "tasks/get":
        Wire(server.http, capabilities=TASKS).send(way, taskId=about(first)["id"])
    else:
        server.http.get(f"/api/agents/till/calls/{about(first)['id']}").raise_for_status()
    assert about(client.call("write", text="A"))["status"] == "open"


def test_a_joined_task_says_so_in_its_result_and_a_withdrawn_one_is_not_joined(serve):
    server = serve(Desk().toolbox, mcp_wait_seconds=0)
    client = Wire(server.http, capabilities=TASKS)
    withdrawn = client.call("write", text="A")
    client.send("tasks/cancel", taskId=withdrawn["taskId"])
    first, second = (client.call("write", text="A") for _ in range(2))
    assert withdrawn["taskId"] != first["taskId"] == second["taskId"]
    answer(server.http, first)
    ended(server, first)

    result = client.send("tasks/get", taskId=second["taskId"])["result"]
    assert JOINED in text_of(result) and JOINED in str(result["structuredContent"])


@both_eras
@pytest.mark.parametrize("accept", ["application/json", "application/json, text/event-stream"])
def test_a_result_that_met_a_closed_connection_goes_to_the_retry(serve, exchanges, version, accept):
    desk = allowed()
    desk.may_finish.clear()
    server = serve(desk.toolbox, mcp_wait_seconds=60)
    with httpx.Client(base_url=server.url, timeout=httpx.Timeout(60, read=0.3), trust_env=False) as impatient:
        client = Wire(impatient, version)
        client.headers["accept"] = accept
        while not desk.written:
            with pytest.raises(httpx.ReadTimeout):
                client.call("write", text="A")
    eventually(lambda: calls_abandoned(exchanges))
    desk.may_finish.set()
    eventually(lambda: len(server.records("task.complete")) == 2)

    assert JOINED in text_of(Wire(server.http, version).call("write", text="A")) and desk.written == ["A"]


def test_so_does_one_whose_client_gave_up_and_kept_the_connection(serve):
    desk = allowed()
    desk.may_finish.clear()
    server = serve(desk.toolbox, mcp_wait_seconds=60)
    client = Wire(server.http, "2025-06-18")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    client.headers["mcp-session-id"] = client.post("initialize", **hello).headers["mcp-session-id"]
    client.next_id = 7
    calling = in_background(lambda: client.call("write", text="A"))
    eventually(lambda: desk.written)
    cancelled = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
    server.http.post("/till/mcp", json=cancelled, headers=client.headers).raise_for_status()
    desk.may_finish.set()
    calling.result()

    assert JOINED in text_of(client.call("write", text="A")) and desk.written == ["A"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_so_does_one_whose_client_gave_up_behind_the_bridge(serve, exchanges, mode):
    desk = allowed()
    desk.may_finish.clear()
    server = serve(desk.toolbox, mcp_wait_seconds=60)
    program = StdioServerParameters(
        command=sys.executable, args=["-m", "pausepoint", "mcp", f"{server.url}/till"]
    )
    async with Client(program, mode=mode) as client:
        while not desk.written:
            with pytest.raises(MCPError):
                await client.call_tool("write", {"text": "A"}, read_timeout_seconds=0.5)
        await client.list_tools()
        eventually(lambda: calls_abandoned(exchanges))
        desk.may_finish.set()
        eventually(lambda: len(server.records("task.complete")) == 2)
        retry = await client.call_tool("write", {"text": "A"})

    assert JOINED in str(retry.structured_content) and desk.written == ["A"]


CLOSED = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("structured", "schema", "noted"),
    [
        ({"n": 1}, None, True),
        ({"n": 1}, CLOSED, True),
        ({"n": 1}, CLOSED | {"maxProperties": 1}, False),
        ({"n": 1}, {"$ref": "#/$defs/a", "$defs": {"a": CLOSED}}, False),
        ([1], None, False),
    ],
)
def test_structured_content_has_the_note_or_gives_way_to_the_text(structured, schema, noted):
    result = shapes.with_note({"content": [], "structuredContent": structured}, schema)
    assert JOINED in str(result) if noted else "structuredContent" not in result
