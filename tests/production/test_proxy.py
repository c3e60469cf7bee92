"""What our nginx file sends again when a replica dies with a request in hand."""

import socket
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from tests.mcp_endpoint.wire import Wire
from tests.production import bank
from tests.production.test_docker import nginx
from tests.support.process import ROOT
from tests.support.server import SECRET
from tests.support.waiting import eventually, in_background

KNOWN_AGAIN = [
    "/agui",
    "/bank/agui",
    "/api/pauses/answers",
    "/api/pauses/pause_1/answer",
    "/api/pauses/pause_1/outcome",
    "/api/agents/till/calls",
]
SENT_ONCE = [
    "/till/mcp",
    "/agui/mcp",
    "/api/mcp",
    "/chap",
    "/_auth/finish",
    "/_auth/renew",
    "/api/erase",
    "/api/agents/bank/threads/agui/cancel",
]
TOOLBOX = """
import bank
from pausepoint import RunContext, Toolbox

def count(ctx: RunContext) -> str:
    bank.act(ctx, "A1")
    return "Counted."

till = Toolbox("till", [count])
"""


@pytest.fixture
def dying(tmp_path):
    """nginx before two stand-ins, which note each POST and close its connection with no answer."""
    received = []

    class Replica(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def do_POST(self):
            received.append(self.path)
            self.connection.shutdown(socket.SHUT_RDWR)

    with ExitStack() as stack:
        replicas = [stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Replica)) for _ in range(2)]
        for replica in replicas:
            threading.Thread(target=replica.serve_forever, daemon=True).start()
            stack.callback(replica.shutdown)
        ports = [SimpleNamespace(port=replica.server_port) for replica in replicas]
        yield stack.enter_context(nginx(tmp_path, *ports)), received


def test_only_a_request_that_is_known_when_it_comes_again_is_sent_twice(dying):
    proxy, received = dying
    for path in [*KNOWN_AGAIN, *SENT_ONCE]:
        assert proxy.http.post(path).status_code == 502
    assert sorted(received) == sorted([*KNOWN_AGAIN * 2, *SENT_ONCE])


def test_an_ungated_mcp_call_whose_replica_dies_runs_once_and_the_next_finds_the_other(spawn, tmp_path):
    (tmp_path / "till.py").write_text(TOOLBOX)
    env = {"PAUSEPOINT_JWT_SECRET": SECRET, "PYTHONPATH": str(ROOT / "tests/production")}
    replicas = [spawn("till.py", PAUSEPOINT_MCP_WAIT_SECONDS="60", **env) for _ in range(2)]
    with nginx(tmp_path, *replicas) as proxy:
        gate, client = bank.hold("A1"), Wire(proxy.http)
        calling = in_background(lambda: client.post("tools/call", name="count"))
        [dying] = [each for each in replicas if each.process.pid == eventually(bank.effects)[0]["pid"]]
        dying.kill()
        gate.unlink()
        # If the answer had begun as a stream, that breaks off.
        with suppress(httpx.TransportError):
            assert calling.result().status_code == 502

        assert len(bank.effects()) == 1
        assert not any(client.call("count")["isError"] for _ in range(2))
