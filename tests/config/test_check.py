from pathlib import Path

import pytest

from tests.agents.mcp.fake import is_running
from tests.support import process
from tests.support.forked import pausepoint
from tests.support.openai_server import OpenAIServer, calls
from tests.support.process import free_port

RULES = """
[agents.support]
mcp = ["shop"]
ask_user = true
members = ["helper"]

[agents.support.tools.refund]
approvers = ["finance", "legal"]
quorum = 2
expires_in = 7200
when.amount.above = 100
when.act.not_equals = "${KEY}"

[agents.helper]

[agents.theirs]
url = "http://user:${KEY}@127.0.0.1:8000/agui"
confirm = ["ship"]
tools.ship.approvers = ["ops"]
"""
REPORT = """\
support
  ask_user  answered by the thread's owner
  refund    approved by 2 people with role finance or legal within 2 hours, when amount is above 100 or act is not "${KEY}"
  lookup    runs without asking
  peek      approved by the thread's owner
  delegate  hands work to helper

theirs (remote)
  ship               approved by one person with role ops, when the remote pauses
  (any other pause)  answered by the thread's owner

helper
  no tools
"""  # noqa: E501


def test_a_toml_file_is_described_and_nothing_is_left_behind(fake, shop, tmp_path):
    for name, text in {
        "agents.toml": RULES + shop,
        ".env": "KEY=hunter2\nPAUSEPOINT_MODEL=m\nOPENAI_API_KEY=k\n",
    }.items():
        Path(name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    done = pausepoint("check", "agents.toml")

    assert (done.returncode, done.stdout) == (0, REPORT)
    assert "without authentication nobody has a role" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == [".env", "agents.toml", "fake"]
    assert fake.calls == [] and not is_running(fake.starts[0]["pid"])


TOOLBOX = """
[toolboxes.till]
mcp = ["shop"]
access = ["staff", "admin"]
erasable = true
tools.peek.grantable = true

[toolboxes.till.tools.refund]
deny.amount.above = 5000
when.amount.at_least = 20
expires_in = 86400
stages = [
  { approvers = ["lead"], remind_after = 600, escalate_after = 3600, escalate_to = ["manager"] },
  { approvers = ["finance"], quorum = 2 },
]
"""


def test_a_toolbox_needs_no_model_and_says_who_decides_where_nobody_is_named(shop):
    Path("agents.toml").write_text(TOOLBOX + shop)
    done = pausepoint("check", "agents.toml", PAUSEPOINT_JWT_SECRET="s" * 32)

    assert done.stdout.splitlines() == [
        "till (toolbox): open only to role admin or staff; its records can be erased",
        "  refund  refused when amount is above 5000; otherwise approved by one person with role lead "
        "(reminded after 10 minutes; after 1 hour, role manager too), then by 2 people with role finance, "
        "all within 1 day, when amount is at least 20",
        "  lookup  runs without asking",
        "  peek    approved by someone else with role approver and role admin or staff; "
        "whoever approves may allow the like in advance",
    ]
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("line", "env", "remedy"),
    [
        ("caller_decides = true", {"PAUSEPOINT_JWT_SECRET": "s" * 32}, "Remove caller_decides"),
        ("", {}, "Turn on authentication"),
    ],
)
def test_a_caller_that_could_approve_is_warned_of(shop, line, env, remedy):
    Path("agents.toml").write_text(f'[toolboxes.till]\nmcp = ["shop"]\n{line}\n{shop}')
    done = pausepoint("check", "agents.toml", **env)

    assert "  peek    approved by its caller" in done.stdout.splitlines()
    assert "whoever calls till can approve their own calls of refund, peek" in done.stderr
    assert remedy in done.stderr


PYTHON = """
import os
from pausepoint import Agent, tool

def is_large(ctx, args): ...

@tool(requires_confirmation=is_large, approvers=[os.environ["ROLE"]])
def pay(amount: int): ...

@tool(external_execution=True)
def locate(): ...

lead = Agent("lead", members=[Agent("payer", tools=[pay, locate])])
"""


def test_a_python_file_is_described_even_if_it_cannot_be_served_yet():
    Path("agents.py").write_text(PYTHON)
    Path(".env").write_text("ROLE=fin\x1bance")
    done = pausepoint("check", "agents.py")

    assert done.stdout.splitlines()[3:] == [
        "lead/payer",
        r"  pay     approved by one person with role fin\x1bance, when is_large says so",
        "  locate  runs in the client",
    ]
    assert done.returncode == 1 and "Set PAUSEPOINT_MODEL" in done.stderr


def test_a_files_model_is_asked_and_too_many_tools_are_named():
    Path("agents.py").write_text(
        "from pausepoint import Agent, tool\n"
        "a = Agent('a', tools=[tool(name=f't{n}')(lambda: None) for n in range(129)])"
    )
    with OpenAIServer(lambda request: calls(["send_greeting", {"name": "Ada"}])) as model:
        done = pausepoint("check", "agents.py", "--model", PAUSEPOINT_MODEL="m", OPENAI_BASE_URL=model.url)

    assert (done.returncode, len(model.requests)) == (0, 1) and "has 129 tools" in done.stderr


def test_a_mistake_found_at_start_is_one_plain_line(shop):
    Path("agents.toml").write_text('agents.a.mcp = ["shop"]' + shop.replace("lookup", "lokup"))
    done = pausepoint("check", "agents.toml")

    assert (done.returncode, done.stdout) == (1, "")
    assert (
        done.stderr
        == "pausepoint: MCP server shop: allow names 'lokup', which it does not have. Did you mean lookup?\n"
    )


def test_serve_reports_a_clash_plainly_and_does_not_start(shop):
    Path("agents.toml").write_text(
        'agents.a.mcp = ["shop", "twin"]' + shop + shop.replace("mcp.shop", "mcp.twin")
    )
    done = pausepoint("serve", "agents.toml", "--port", free_port(), PAUSEPOINT_MODEL="m", OPENAI_API_KEY="k")

    assert done.returncode != 0 and "two tools are named 'refund'" in done.stderr and "prefix" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_ascii_locale_is_no_crash():
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    Path("agents.toml").write_text(
        '[agents.a]\nurl = "http://127.0.0.1:8000"\ntools."*".approvers = ["é"]', "utf-8"
    )
    assert r"with role \xe9" in process.pausepoint("check", "agents.toml", **locale).stdout

    Path(".env").write_text("ROLE=é", "utf-8")
    assert "Set PYTHONUTF8=1" in process.pausepoint("check", "agents.toml", **locale).stderr
