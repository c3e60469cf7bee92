"""Real MCP clients write a file through a toolbox, which is the reference filesystem server behind a TOML file."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from pausepoint import Settings, Toolbox, config
from tests.mcp_endpoint.wire import Wire
from tests.support.openai_server import OpenAIServer, call_delta, ending, raw, text
from tests.support.server import SECRET
from tests.support.waiting import eventually

HERE = Path(__file__).parent
PACKAGES = HERE / "node_modules/@modelcontextprotocol"
TOOLBOX = """
[toolboxes.files]
mcp = ["files"]
tools."*".grantable = true

[mcp.files]
command = ["node", "${SERVER}", "notes"]
"""

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (PACKAGES / "client").exists()),
    reason="needs Node, and tests/setup.sh to have run",
)


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def note(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes/note.txt"


@pytest.fixture
def gate(serve, note):
    Path("files.toml").write_text(TOOLBOX)
    toolboxes = config.load(
        "files.toml", Settings(), {"SERVER": str(PACKAGES / "server-filesystem/dist/index.js")}
    )
    return lambda **settings: serve(*toolboxes, jwt_secret=SECRET, **settings)


@pytest.fixture
def start():
    with ExitStack() as running:

        def start(server, script, flavour, tool, *series, **arguments):
            program = "node" if script.endswith(".mjs") else sys.executable
            command = [program, HERE / "clients" / script, flavour, f"{server.url}/files/mcp", tool]
            env = os.environ | {"TOKEN": server.token("robot"), "NO_PROXY": "127.0.0.1"}
            process = subprocess.Popen(
                [*command, json.dumps(series or arguments)], env=env, stdout=subprocess.PIPE, text=True
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        yield start


def approve(server, **more):
    inbox = server.http_as("ada", "approver")
    [pause] = eventually(lambda: inbox.get("/api/pauses").json()["pauses"])
    inbox.post(
        f"/api/pauses/{pause['id']}/answer",
        json={"status": "resolved", "payload": {"approved": True, **more}},
    ).raise_for_status()
    return pause


@pytest.mark.parametrize(
    ("script", "flavour"),
    [
        ("official.py", "2025"),
        ("official.mjs", "current"),
        ("official.mjs", "tasks"),
        ("official.mjs", "2025"),
    ],
)
def test_an_official_client_writes_a_file_after_approval(gate, start, note, script, flavour):
    server = gate(mcp_wait_seconds=0.1)
    client = start(server, script, flavour, "write_file", path=str(note), content="hello")
    assert client.stdout.readline() == "waiting\n" and not note.exists()
    pause = approve(server)
    result = json.loads(client.stdout.readline())

    assert note.read_text() == "hello" and client.wait(60) == 0
    assert not result["isError"] and result["structuredContent"] == {"content": result["content"][0]["text"]}
    assert pause["caller"]["client"].endswith(f"-{flavour} 1")
    assert pause["hints"] == {"title": "Write File", "destructiveHint": True}


@pytest.mark.parametrize(
    ("script", "flavour"),
    [
        ("official.py", "current"),
        ("official.py", "2025"),
        ("official.mjs", "current"),
        ("official.mjs", "2025"),
    ],
)
def test_a_retry_is_told_as_one_and_then_a_b_a_leaves_a(gate, start, note, script, flavour):
    server = gate(mcp_wait_seconds=0)
    a, b = ({"path": str(note), "content": content} for content in "AB")
    Wire(server.http_as("robot"), toolbox="files").call("write_file", **a)
    approve(server, grant={"expiresIn": 600})
    eventually(lambda: server.records("task.complete"))

    retry, *others = map(json.loads, start(server, script, flavour, "write_file", a, b, a).stdout)
    # Each client has checked this against the tool's output schema, which is closed to other properties.
    assert not retry["isError"] and "nothing new was started" in str(retry["structuredContent"])
    assert [each["_meta"]["pausepoint/call"]["joined"] for each in others] == [False, False]
    eventually(lambda: len(server.records("task.complete")) == 5)
    assert note.read_text() == "A"


def test_a_client_that_times_out_is_killed_and_calls_again_writes_once(gate, start, note):
    server = gate(mcp_wait_seconds=60)
    note.write_text("tally: end")
    # Writing twice would look like writing once. Each run of this edit leaves a mark.
    edit = {"path": str(note), "edits": [{"oldText": "end", "newText": "| end"}]}
    first = start(server, "official.py", "impatient", "edit_file", **edit)
    assert first.stdout.readline() == "timed out\n"
    first.kill()
    approve(server)
    server.stop()

    server = gate(mcp_wait_seconds=60)
    result = json.loads(start(server, "official.py", "current", "edit_file", **edit).stdout.readline())
    assert "+tally: | end" in result["content"][0]["text"] and result["_meta"]["pausepoint/call"]["joined"]
    assert note.read_text() == "tally: | end"
    assert len(server.records("decide.approve")) == 1 and server.verify()["ok"]


def calling(name, arguments):
    """With an id of its own, since this SDK refuses one that it has seen."""
    return raw(call_delta(name, json.dumps(arguments), index=0, id=uuid.uuid4().hex), ending("tool_calls"))


def follow_the_advice(request):
    """A model that makes the call it is given, and then does what each result says."""
    last = request.messages[-1]
    if last["role"] == "user":
        return calling(*json.loads(last["content"]))
    said = str(last["content"])
    waiting = re.search(r"call (\w+) with \{\W+id\W+(\w+)", said)
    return calling(waiting[1], {"id": waiting[2]}) if waiting else text(said)


def test_the_openai_agents_sdk_writes_a_file_after_approval(gate, start, note):
    server = gate(mcp_wait_seconds=1)
    with OpenAIServer(follow_the_advice) as model:
        client = start(server, "openai_agent.py", model.url, "write_file", path=str(note), content="hello")
        eventually(lambda: len(model.requests) > 1 or client.poll() is not None)
        assert "has not been refused" in str(model.requests[1].messages[-1]) and not note.exists()
        approve(server)

        assert "Successfully wrote" in client.stdout.read() and note.read_text() == "hello"


def test_the_openai_agents_sdk_learns_a_slow_calls_id_before_it_gives_up(serve, start):
    runs, may_finish = [], threading.Event()

    def count() -> str:
        runs.append(1)
        may_finish.wait(60)
        return "Counted."

    server = serve(Toolbox("files", [count]), jwt_secret=SECRET)
    with OpenAIServer(follow_the_advice) as model:
        client = start(server, "openai_agent.py", model.url, "count")
        eventually(lambda: len(model.requests) > 1 or client.poll() is not None)
        may_finish.set()

        assert "still running" in str(model.requests[1].messages[-1])
        assert "Counted." in client.stdout.read() and runs == [1]


def test_the_openai_agents_sdk_tells_its_model_of_a_retry(gate, start, note):
    server = gate(mcp_wait_seconds=0)
    write = {"path": str(note), "content": "A"}
    Wire(server.http_as("robot"), toolbox="files").call("write_file", **write)
    approve(server)
    eventually(lambda: server.records("task.complete"))
    with OpenAIServer(follow_the_advice) as model:
        assert (
            "nothing new was started"
            in start(server, "openai_agent.py", model.url, "write_file", **write).stdout.read()
        )
