import json
import shlex
from contextlib import aclosing
from pathlib import Path

import pytest

from pausepoint import ConfigurationError, Deny, RemoteAgent, config
from pausepoint.cli.loading import load_agents
from pausepoint.core.rules import Rules
from pausepoint.models import latest_results
from pausepoint.settings import load_settings
from pausepoint.testing import ScriptedModel, call
from tests.config.writing import load
from tests.support.openai_server import OpenAIServer, text
from tests.support.process import ROOT


def test_a_team_is_built_and_its_leader_comes_first():
    load("""
        [agents.writer]
        description = "Writes."
        model = "small"
        [agents.lead]
        instructions = "Lead."
        members = ["writer"]
        ask_user = true
        max_steps = 3
        state = { drafts = [1, true] }
    """)
    lead, writer = load_agents("agents.toml", load_settings())

    assert (lead.instructions, lead.max_steps, lead.state) == ("Lead.", 3, {"drafts": [1, True]})
    assert [tool.name for tool in lead.tools] == ["ask_user"] and lead.members == {"writer": writer}
    assert (writer.description, writer.model, writer.tools, writer.max_steps) == ("Writes.", "small", [], 20)


def test_a_python_file_may_keep_its_agents_in_a_list(spawn):
    Path("agents.py").write_text("from pausepoint import Agent\na = Agent('a')\nevery = [a, Agent('b')]")
    server = spawn("agents.py", PAUSEPOINT_MODEL="small", OPENAI_BASE_URL="http://127.0.0.1:9/v1")
    assert [agent["name"] for agent in server.http.get("/config").json()["agents"]] == ["a", "b"]


def test_a_models_table_reaches_its_server(serve):
    with OpenAIServer(lambda request: text("Hello.")) as model:
        agents = load(
            """
            [agents.a.model]
            name = "small"
            base_url = "${URL}"
            api_key = "${KEY}"
            settings = { temperature = 0.5 }
            """,
            URL=model.url,
            KEY="hunter2",
        )
        assert serve(*agents).page().say("hi").text == "Hello."

    [request] = model.requests
    assert (request.body["model"], request.body["temperature"]) == ("small", 0.5)
    assert "Bearer hunter2" in request.headers.values()


def test_a_remote_agents_rules_add_to_those_for_every_tool():
    [agent] = load("""
        [agents.a]
        url = "http://127.0.0.1:8000/agui"
        confirm = ["refund"]
        forward_props = ["locale"]
        tools.refund.quorum = 2
        tools."*".approvers = ["finance"]
    """)

    assert isinstance(agent, RemoteAgent) and agent.confirm == ("refund",)
    assert list(agent.forward_props) == ["locale"]
    assert agent.rules == {"*": Rules(("finance",)), "refund": Rules(("finance",), 2)}


async def test_a_remote_agent_takes_stages_and_denials():
    [agent] = load("""
        [agents.a]
        url = "http://127.0.0.1:8000/agui"
        access = ["staff"]
        tools."*".stages = [{ approvers = ["lead"] }, { approvers = ["finance"] }]
        tools.refund.deny.amount.above = 100
    """)
    decide = agent.tool_options["refund"].policy

    assert isinstance(await decide(None, {"amount": 101}), Deny) and agent.access == {"staff"}
    assert (await decide(None, {"amount": 100})).rules == agent.rules["*"]
    assert [stage.approvers for stage in agent.rules["*"].stages] == [("lead",), ("finance",)]


def test_agents_share_a_server_and_each_has_its_own_rules(serve, fake, shop):
    agents = load(f"""
        [agents.strict]
        mcp = ["shop"]
        tools.refund = {{ message = "Sure?", expires_in = 60 }}
        [agents.lenient]
        mcp = ["shop"]
        tools.refund.when.amount.above = 100
        {shop}""")

    def respond(prompt):
        return (
            "Done." if latest_results(prompt) else call("refund", amount=int(prompt.messages[-1]["content"]))
        )

    server = serve(*agents, model=ScriptedModel(then=respond))
    asked = {
        (name, amount): [interrupt["message"] for interrupt in server.page(agent=name).say(amount).interrupts]
        for name in ("strict", "lenient")
        for amount in ("100", "101")
    }

    assert list(asked.values()) == [["Sure?"], ["Sure?"], [], ["Approve refund?"]]
    assert (fake.calls, len(fake.starts)) == ([("refund", {"amount": 100})], 1)


async def test_a_command_runs_beside_its_file_and_a_variable_stays_one_argument(fake, tmp_path):
    folder = fake.folder.rename(tmp_path / "with a 'space")
    (tmp_path / "elsewhere").mkdir()
    line = shlex.join(fake.command[:-1]) + " ${FOLDER}"
    Path("elsewhere/a.toml").write_text(f'agents.a.mcp = ["s"]\nmcp.s.command = {json.dumps(line)}')
    [agent] = config.load("elsewhere/a.toml", load_settings(), {"FOLDER": str(folder)})
    async with aclosing(agent):
        await agent.start()

    assert json.loads((folder / "starts.jsonl").read_text())["cwd"] == str(tmp_path / "elsewhere")


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("${A}-${A}", 'x"\n${B}-x"\n${B}'),
        ("${UNSET:-a b}, ${EMPTY:-c}, ${UNSET:-}.", "a b, c, ."),
        ("$${A} costs $5, or $$ or $A", "${A} costs $5, or $$ or $A"),
    ],
)
def test_variables_are_filled_in_once_and_as_text(written, filled):
    [agent] = load(f'agents.a.instructions = "{written}"', A='x"\n${B}', B="no", EMPTY="")

    assert agent.instructions == filled


def as_on_windows(text, encoding="utf-8-sig"):
    return text.replace("\n", "\r\n").encode(encoding)


def test_the_environment_wins_over_a_dotenv_saved_on_windows(monkeypatch):
    Path(".env").write_bytes(as_on_windows('FIRST=é\nSECOND="b c"\nTHIRD=file\n'))
    monkeypatch.setenv("THIRD", "environment")

    assert (
        load('agents.a.instructions = "${FIRST}|${SECOND}|${THIRD}"')[0].instructions == "é|b c|environment"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    [agent] = load(as_on_windows('[agents.a]\ninstructions = """\nUn café.\nMerci.\n"""\n', encoding))

    assert agent.instructions == "Un café.\nMerci.\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding):
    word = "café" if encoding == "cp1252" else "tea"
    with pytest.raises(ConfigurationError, match="not UTF-8"):
        load(as_on_windows(f'[agents.a]\ninstructions = "{word}"\n', encoding))


@pytest.mark.parametrize(
    ("example", "agent"),
    [("files", "clerk"), ("toolbox", "files"), ("refunds", "support"), ("remote", "support")],
)
def test_the_examples_load(example, agent):
    agents = config.load(
        ROOT / f"examples/{example}.toml", load_settings(), {"NOTES": ".", "SHOP_TOKEN": "x"}
    )

    assert [loaded.name for loaded in agents] == [agent]


@pytest.mark.parametrize("heading", ["[agents.a]", '[toolboxes.a]\nmcp = ["shop"]'])
def test_access_auditors_and_erasable_are_read(heading, shop):
    [served] = load(f'{heading}\naccess = ["staff"]\nauditors = ["legal"]\nerasable = true{shop}')

    assert (served.access, served.auditors, served.erasable) == ({"staff"}, {"legal"}, True)
