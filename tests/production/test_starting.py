"""Each mistake ends `pausepoint serve` with one line that names it."""

import socket
import sys
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI

from pausepoint import Settings, create_app
from pausepoint.audit import keys
from pausepoint.testing import serve_app
from tests.production import bank
from tests.production.steps import AGENTS, paused
from tests.support import forked
from tests.support.process import free_port, pausepoint

pytestmark = pytest.mark.fresh_interpreter
with_and_without_workers = pytest.mark.parametrize("workers", [1, 2])


def complaint(*args, **env):
    # A supervisor and its workers are started as a user starts them.
    run = pausepoint if "--workers" in args else forked.pausepoint
    done = run("serve", "--port", free_port(), *args, **env)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert done.stderr.startswith("pausepoint: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@with_and_without_workers
def test_a_port_in_use(workers):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in complaint("--port", port, "--workers", workers)
    assert not Path("pausepoint.db").exists()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["--host", "0.0.0.0"], "loopback only"),
        (["--port", "70000"], "--port"),
        (["--workers", "0"], "--workers"),
        (["missing.py"], "missing.py"),
    ],
)
def test_a_bad_argument(args, named):
    assert named in complaint(*args)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PAUSEPOINT_LEASE_SECONDS", "soon"),
        ("PAUSEPOINT_DATABASE_URL", "mysql://ada:hunter2@localhost/shop"),
        ("PAUSEPOINT_JWT_SECRET", "hunter2"),
        ("PAUSEPOINT_SIGNING_KEY", "hunter2"),
    ],
)
def test_a_bad_setting_is_named_and_not_echoed(name, value):
    message = complaint(**{name: value})
    assert name in message and "hunter2" not in message


def test_a_database_that_does_not_answer():
    url = f"postgresql://ada:hunter2@127.0.0.1:{free_port()}/shop?password=hunter2"
    message = complaint(PAUSEPOINT_DATABASE_URL=url)
    assert "Connection refused" in message and "/shop" in message and "hunter2" not in message


@with_and_without_workers
def test_a_missing_signing_key(spawn, workers):
    server = spawn(AGENTS, PAUSEPOINT_SIGNING_KEY=keys.generate())
    paused(server)
    server.kill()
    assert "PAUSEPOINT_SIGNING_KEY is not set" in complaint(AGENTS, "--workers", workers)


@with_and_without_workers
def test_an_mcp_server_that_fails(workers):
    Path("agents.py").write_text(
        "from pausepoint import Agent, MCPServer\n"
        "from pausepoint.testing import ScriptedModel\n"
        f"files = MCPServer(command=[{sys.executable!r}, '-c', 'pass'])\n"
        "clerk = Agent(name='clerk', model=ScriptedModel(), tools=[files])\n"
    )
    assert "MCP" in complaint("agents.py", "--workers", workers)


def test_a_worker_that_alone_cannot_start_ends_the_server():
    Path("agents.py").write_text(
        "import multiprocessing\n"
        "from pausepoint import Agent, ConfigurationError\n"
        "from pausepoint.testing import ScriptedModel\n"
        "if multiprocessing.parent_process():\n"
        "    raise ConfigurationError('The ledger file is taken.')\n"
        "clerk = Agent(name='clerk', model=ScriptedModel())\n"
    )
    done = pausepoint("serve", "agents.py", "--port", free_port(), "--workers", 2)
    assert done.returncode == 1
    assert "The ledger file is taken." in done.stderr and "Traceback" not in done.stderr


def test_a_mounted_app_that_cannot_start_tells_only_its_log_and_tries_again(caplog):
    database = Path("pausepoint.db")
    database.write_text("This is not a database." * 100)
    outer = FastAPI()
    outer.mount("/agents", create_app([bank.agent()], Settings()))
    with serve_app(outer) as url:
        response = httpx.get(f"{url}/agents/ready")
        assert response.status_code == 503 and "pausepoint.db" not in response.text
        assert "file is not a database" in caplog.text
        database.unlink()
        assert httpx.get(f"{url}/agents/ready").status_code == 200
