"""The shape of the project itself."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pausepoint
from pausepoint import Settings
from tests.support.process import ROOT

PACKAGE = ROOT / "app" / "pausepoint"
# Each may import those in the rows below it.
LAYERS = [
    {"__init__", "__main__", "cli", "client", "integrations", "testing", "demo", "config", "ag2"},
    {"http"},
    {"agui", "mcp_endpoint"},
    {"notify"},
    {"runtime"},
    {"conversation"},
    {"engines"},
    {"gate"},
    {"audit"},
    {"store"},
    {"agents"},
    {"models"},
    {"policy"},
    {"wire"},
    {"core"},
    {"settings", "telemetry"},
    {"digits", "errors", "fairness", "ids", "jsonvalue", "release", "urls"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """(the importing part of the package, a dotted name that it imports)"""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_go_down_the_layers():
    for part, name in imports():
        if name.startswith("pausepoint."):
            target = name.split(".")[1]
            assert DEPTH[part] <= DEPTH.get(target, 0), f"{part} imports {name}"
            assert part != "engines" or target not in ("store", "audit"), f"an engine imports {name}"


def test_the_gate_knows_nothing_of_conversations():
    used = {
        name.split(".")[1] for part, name in imports() if part == "gate" and name.startswith("pausepoint.")
    }
    assert used.isdisjoint({"conversation", "engines", "models", "wire"})


def test_sql_is_written_only_in_the_store():
    users = {
        (part, name) for part, name in imports() if name.startswith(("sqlalchemy", "sqlite3", "psycopg"))
    }
    assert {name for part, name in users if part != "store"} == {"sqlalchemy.Connection"}


def test_the_public_names():
    assert {name for name in pausepoint.__all__ if getattr(pausepoint, name)} == {
        *("Agent", "BaseAgent", "AG2Agent", "RemoteAgent", "MCPServer", "OpenAIModel", "PredictState"),
        *("Allow", "Ask", "Deny", "Diff", "Link", "Next", "Stage", "Toolbox"),
        *(
            "tool",
            "ask_user",
            "RunContext",
            "User",
            "Media",
            "ContextProvider",
            "FileProvider",
            "TimeProvider",
        ),
        *("create_app", "Settings", "Client", "AsyncClient"),
        *("Gate", "NoResult", "Refused", "StillWaiting"),
        *(
            "PausepointError",
            "ConfigurationError",
            "ClientError",
            "ModelError",
            "ToolError",
            "OutcomeUnknown",
        ),
    }


def test_serving_imports_no_extra_and_nothing_that_it_does_not_use():
    script = (
        "import sys; from pausepoint import Settings, create_app; from pausepoint.demo import demo_agents;"
        "create_app(demo_agents(Settings())); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {
        "autogen",
        "mcp",
        "slack_sdk",
        "psycopg",
        "alembic",
        "aiohttp",
        "httpx",
        "jwt",
        "jsonschema",
    }.isdisjoint(loaded)


def test_every_setting_is_documented_and_in_the_example():
    names = {
        name.upper() if name.startswith("openai") else f"PAUSEPOINT_{name.upper()}"
        for name in Settings.model_fields
    }
    for path in ("docs/reference/settings.md", ".env.example"):
        assert names - set(re.findall(r"\w+", (ROOT / path).read_text())) == set(), path


def test_the_example_settings_are_valid_when_all_are_switched_on():
    example = (ROOT / ".env.example").read_text()
    Path(".env").write_text(re.sub(r"^# (?=[A-Z_]+=)", "", example, flags=re.MULTILINE))
    assert Settings().max_body_bytes == Settings.model_fields["max_body_bytes"].default
