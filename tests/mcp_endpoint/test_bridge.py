import json
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.mcp_endpoint.wire import TASKS, answer, envelope, till
from tests.support.process import free_port, pausepoint
from tests.support.server import SECRET


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})


def bridged(url, *lines, **env):
    done = pausepoint("mcp", url, stdin="\r\n".join(lines), **env)
    assert done.returncode == 0 and "Traceback" not in done.stderr
    return {each["id"]: each for each in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_calls_through_the_bridge(serve, mode):
    paid = []
    server = serve(till(paid), jwt_secret=SECRET, mcp_wait_seconds=0)
    program = StdioServerParameters(
        command=sys.executable,
        args=["-m", "pausepoint", "mcp", f"{server.url}/till/mcp"],
        env={"PAUSEPOINT_TOKEN": server.token("ada")},
    )
    async with Client(program, mode=mode) as client:
        assert client.protocol_version.startswith("2026" if mode == "auto" else "2025")
        waiting = (await client.call_tool("pay", {"amount": 5})).meta["pausepoint/call"]
        [pause] = server.http.get("/api/pauses").json()["pauses"]
        answer(server.http_as("bo", "approver"), {"_meta": {"pausepoint/call": waiting}})
        done = await client.call_tool("pausepoint_result", {"id": waiting["id"], "wait": 30})

    assert (done.structured_content, paid) == ({"paid": 5}, [5])
    assert pause["caller"]["client"].startswith("mcp ")


def test_tasks_pass_through_and_a_bad_line_stops_nothing(serve):
    url = f"{serve(till([])).url}/till"
    call = request(1, "tools/call", name="pay", arguments={"amount": 5}, _meta=envelope(TASKS))
    answers = bridged(url, "not JSON", "", '{"jsonrpc": "2.0", "method": "notifications/initialized"}', call)
    assert answers.keys() == {None, 1} and answers[None]["error"]["code"] == -32700

    get = request(2, "tasks/get", taskId=answers[1]["result"]["taskId"], _meta=envelope(TASKS))
    assert bridged(url, get)[2]["result"]["status"] == "working"


def test_a_failure_reaches_the_client_with_its_cause(serve):
    server = serve(till([]), jwt_secret=SECRET)
    for url, env, cause in [
        (f"{server.url}/till/mcp", {}, "PAUSEPOINT_TOKEN"),
        (f"{server.url}/tlil/mcp", {"PAUSEPOINT_TOKEN": server.token("ada")}, "no agent named 'tlil'"),
        (f"http://127.0.0.1:{free_port()}/till/mcp", {}, "that it is running"),
    ]:
        assert cause in bridged(url, request(1, "tools/list"), **env)[1]["error"]["message"]
    assert "Give a toolbox's URL" in pausepoint("mcp", server.url).stderr
