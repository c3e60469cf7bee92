import sys
from pathlib import Path

import pytest

from pausepoint import MCPServer
from pausepoint.testing import serve_app
from tests.agents.mcp import sdk_server
from tests.agents.mcp.proposing import YES, proposing


@pytest.fixture(params=["stdio", "http"])
def tools(request):
    if request.param == "stdio":
        yield MCPServer(command=[sys.executable, sdk_server.__file__])
        return
    with serve_app(sdk_server.make_server().streamable_http_app()) as url:
        yield MCPServer(url=f"{url}/mcp")


def test_each_call_is_sent_once_even_if_the_server_asks_for_it_again(tools, serve):
    names = ["large", "again", "mismatch"]
    server = serve(*[proposing(name, {}, tools, name=name) for name in names])
    results = {}
    for name in names:
        page = server.page(agent=name)
        page.say("go")
        [results[name]] = page.resume(YES).results

    assert Path("calls.txt").read_text().split() == names
    assert len(results["large"]) == 2_000_000
    assert "asked for more input" in results["again"] and "Wrong headers." in results["mismatch"]
