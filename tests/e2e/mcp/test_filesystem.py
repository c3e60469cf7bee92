"""The reference filesystem server from npm, behind a TOML file and nothing else."""

import json
import shutil
from pathlib import Path

import psutil
import pytest

from tests.agents.mcp.fake import is_running
from tests.support.openai_server import OpenAIServer, calls, text
from tests.support.waiting import eventually, together

SERVER = Path(__file__).parent / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
AGENTS = """
[agents.clerk]
instructions = "Keep the user's notes in order."
model = { name = "scripted", base_url = "${MODEL_URL}" }
mcp = ["files"]

[mcp.files]
command = ["node", "${SERVER}", "notes"]
allow = ["read_text_file"]
"""
YES = {"approved": True}

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and SERVER.exists()), reason="needs Node, and tests/setup.sh to have run"
)


def do_as_told(request):
    last = request.messages[-1]
    return calls(json.loads(last["content"])) if last["role"] == "user" else text("Done.")


@pytest.fixture
def note(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes/note.txt"


@pytest.fixture
def server(spawn, note):
    Path("agents.toml").write_text(AGENTS)
    with OpenAIServer(do_as_told) as model:
        yield spawn("agents.toml", MODEL_URL=model.url, SERVER=SERVER)


def propose(server, tool, **arguments):
    page = server.page()
    page.say(json.dumps([tool, arguments]))
    return page


def approve_ten_times_at_once(page):
    streams = together(*[lambda tab=tab: tab.resume(YES) for tab in [page.clone() for _ in range(10)]])
    assert [stream.error for stream in streams] == [None] * 10


def test_a_file_is_written_only_after_approval_and_once(server, note):
    declined = propose(server, "write_file", path=str(note), content="no")
    declined.resume({"approved": False})
    page = propose(server, "write_file", path=str(note), content="tally: end")
    assert page.interrupts and not note.exists()

    approve_ten_times_at_once(page)
    assert note.read_text() == "tally: end"

    # Writing twice would look like writing once. Each run of this edit leaves a mark.
    page = propose(server, "edit_file", path=str(note), edits=[{"oldText": "end", "newText": "| end"}])
    approve_ten_times_at_once(page)
    assert note.read_text() == "tally: | end"

    assert propose(server, "read_text_file", path=str(note)).results == ["tally: | end"]
    assert len(server.records("decide.approve")) == 2 and server.verify()["ok"]


def test_a_killed_server_is_started_again_and_none_outlives_pausepoint(server, note):
    def children():
        return [child for child in psutil.Process(server.process.pid).children() if is_running(child.pid)]

    page = propose(server, "write_file", path=str(note), content="after")
    [first] = children()
    first.kill()
    page.resume(YES)
    assert note.read_text() == "after"

    [second] = children()
    server.process.terminate()
    server.process.wait(60)
    eventually(lambda: not is_running(second.pid))
    assert "Traceback" not in server.log
