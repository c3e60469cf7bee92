import json
import subprocess
import sys
from contextlib import aclosing

import pytest

from pausepoint import Agent, ConfigurationError, MCPServer
from tests.agents.mcp.fake import is_running, listed
from tests.agents.mcp.proposing import http_only, proposing, stdio_only


async def started(*tools):
    async with aclosing(Agent("clerk", tools=tools)) as agent:
        await agent.start()
        return list(await agent.current_tools())


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "either command or url"),
        ({"command": "x", "url": "http://127.0.0.1"}, "either command or url"),
        ({"command": []}, "a program and its arguments"),
        ({"command": "x 'hunter2"}, "quote that is not closed"),
        ({"command": "x", "headers": {"a": "hunter2"}}, "headers go with a url"),
        ({"command": "x", "env": {"a": 1}}, "names to strings"),
        ({"url": "ftp://hunter2"}, "http or https"),
        ({"url": "http://127.0.0.1", "headers": {"a": "hunter2\nb: c"}}, "one line"),
        ({"command": "x", "prefix": "a."}, "prefix"),
        ({"command": "x", "timeout": 0}, "positive"),
        ({"command": "x", "rules": {"a": {"aprovers": ["b"]}}}, "Did you mean approvers"),
        ({"command": "x", "rules": {"a": {"quorum": 2}}}, "needs approvers"),
        ({"command": "x", "rules": {"a": {"when": "amount > 1"}}}, "must be a function"),
        ({"command": "x", "allow": ["a"], "rules": {"a": {"approvers": ["b"]}}}, "is in allow"),
    ],
)
def test_a_declaration_that_cannot_work_fails_at_once(options, problem):
    with pytest.raises(ConfigurationError, match=problem) as raised:
        MCPServer(**options)
    assert "hunter2" not in str(raised.value)


@stdio_only
@pytest.mark.parametrize(
    "options", [{"allow": ["refnud"]}, {"only": ["refnud"]}, {"hide": ["refnud"]}, {"rules": {"refnud": {}}}]
)
async def test_a_name_that_the_server_lacks_is_an_error(fake, options):
    with pytest.raises(
        ConfigurationError, match=rf"{next(iter(options))} names 'refnud'.*Did you mean refund\?"
    ):
        await started(fake.server(**options))


@stdio_only
async def test_names_that_clash_are_reported_and_can_be_kept_apart(fake):
    def refund() -> str:
        return "ours"

    for tools in ([refund, fake.server()], [fake.server(), fake.server()]):
        with pytest.raises(ConfigurationError, match="two tools are named 'refund'"):
            await started(*tools)
    apart = await started(refund, fake.server(hide=["refund"]), fake.server(prefix="b_", only=["refund"]))
    assert apart == ["refund", "lookup", "peek", "b_refund"]


@stdio_only
async def test_long_names_stay_distinct_and_a_broken_schema_costs_only_its_tool(fake, caplog):
    fake.offer(listed("x" * 99 + "a"), listed("x" * 99 + "b"), listed("broken", {"a": {"type": "text"}}))

    assert [len(name) for name in set(await started(fake.server()))] == [64, 64]
    assert "'broken'" in caplog.text


def page(name, **more):
    return {"result": {"tools": [listed(name)], **more}}


@stdio_only
@pytest.mark.parametrize(
    ("after_empty", "names"),
    [
        (page("b"), ["a", "b"]),
        (page("a", nextCursor=""), ["a"]),
        ({"error": {"code": -32602, "message": "Bad cursor."}}, ["a"]),
    ],
    ids=["more", "the first page again", "refused"],
)
async def test_an_empty_cursor_is_followed(fake, after_empty, names):
    (fake.folder / "pages.json").write_text(json.dumps({"first": page("a", nextCursor=""), "": after_empty}))

    assert await started(fake.server()) == names


@http_only
async def test_a_url_follows_the_proxy_rule(fake, monkeypatch):
    for name in ("NO_PROXY", "no_proxy", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    # The fake serves any path, so as a proxy it answers for a host that does not exist.
    monkeypatch.setenv("HTTP_PROXY", fake.url.removesuffix("/mcp"))
    assert "refund" in await started(MCPServer(url="http://shop.invalid/mcp"))

    monkeypatch.setenv("HTTP_PROXY", "socks5://hunter2@127.0.0.1:9")
    assert "refund" in await started(fake.server())
    with pytest.raises(ConfigurationError, match="HTTP_PROXY names a SOCKS proxy"):
        await started(MCPServer(url="http://shop.invalid/mcp"))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"command": ["./absent", "hunter2"]}, "its command cannot run"),
        ({"command": [sys.executable], "cwd": "hunter2"}, "its cwd is not a folder"),
        ({"command": [sys.executable, "-c", "'hunter2'"]}, "its process ended"),
        (
            {"command": [sys.executable, "-c", "import sys; sys.stdin.read()"], "connect_timeout": 0.2},
            "within 0.2 s",
        ),
    ],
)
async def test_a_program_that_does_not_serve_is_explained(options, reason):
    with pytest.raises(ConfigurationError, match=reason) as raised:
        await started(MCPServer(**options))
    assert "hunter2" not in str(raised.value)


@http_only
async def test_an_endpoint_that_does_not_serve_is_explained(fake, caplog):
    url = fake.url.replace("/mcp", "/locked?key=hunter2")
    with pytest.raises(ConfigurationError, match="HTTP 401; check its headers") as refused:
        await started(MCPServer(url=url))
    fake.take_down()
    with pytest.raises(ConfigurationError, match="the connection failed") as down:
        await started(MCPServer(url=url))
    assert "hunter2" not in f"{refused.value} {down.value} {caplog.text}"


@stdio_only
async def test_the_child_gets_what_it_is_given_and_none_of_our_secrets(fake, monkeypatch):
    for name in ("OPENAI_API_KEY", "PAUSEPOINT_JWT_SECRET", "ANY_OTHER"):
        monkeypatch.setenv(name, "hunter2")
    await started(fake.server(env={"GIVEN": "yes"}, cwd=fake.folder))

    [start] = fake.starts
    assert (start["env"]["GIVEN"], start["cwd"]) == ("yes", str(fake.folder))
    assert "PATH" in start["env"] and "hunter2" not in start["env"].values()


@stdio_only
def test_agents_share_a_process_and_each_app_closes_its_own(serve, fake):
    tools = fake.server(allow=["lookup"])
    agents = [proposing("lookup", {}, tools, name=name) for name in ("a", "b")]
    first, second = serve(*agents), serve(*agents)
    pids = [start["pid"] for start in fake.starts]

    first.stop()
    assert [is_running(pid) for pid in pids] == [False, True]
    assert [second.page(agent=name).say("go").results for name in "ab"] == [["done"], ["done"]]
    second.stop()
    assert [is_running(start["pid"]) for start in fake.starts] == [False, False]


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def test_declaring_a_server_does_not_import_the_sdk():
    code = "import sys, pausepoint; pausepoint.MCPServer(command='x'); print('mcp' in sys.modules)"
    assert run_python(code).stdout == "False\n"


def test_a_missing_extra_is_named():
    code = "import sys, pausepoint; sys.modules['mcp'] = None; pausepoint.MCPServer(command='x')"
    assert "pip install 'pausepoint[mcp]'" in run_python(code).stderr
