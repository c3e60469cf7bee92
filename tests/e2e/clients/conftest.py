import shutil
import subprocess
from pathlib import Path

import pytest

from tests.e2e.clients.tab import Tab
from tests.support.browser import browser, chromium  # noqa: F401

HERE = Path(__file__).parent


@pytest.fixture
def database_url(tmp_path):
    """A client cannot tell one database from another."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture(scope="session")
def node():
    program = shutil.which("node")
    if program is None or not (HERE / "node_modules").is_dir():
        pytest.skip("The real clients need Node, and tests/setup.sh to install them")
    return program


@pytest.fixture(scope="session", params=[False, True], ids=["0.0.x", "1.x"])
def modern(request):
    return request.param


@pytest.fixture(scope="session")
def driver(node, modern):
    command = [node, HERE / "driver.mjs", f"ag-ui-client-{int(modern)}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        yield process
        process.kill()


@pytest.fixture
def connect(serve, driver):
    """Serves an agent, and gives a client on a new thread of it."""
    return lambda agent, **defaults: Tab(driver, serve(agent), **defaults)
