"""A setting that would be passed over stops the start."""

from pathlib import Path

import pytest

from pausepoint import ConfigurationError, Settings, config, create_app, testing
from pausepoint.cli import main
from pausepoint.settings import environment, load_settings
from tests.support.forked import pausepoint
from tests.support.server import SECRET
from tests.support.shop import Shop

TOML = '[agents.helper]\nmodel = "m"\ninstructions = "Serve ${PAUSEPOINT_SHOP_NAME}."\n'


@pytest.fixture(autouse=True)
def no_files_read_yet():
    environment.used_by_files.clear()


@pytest.fixture(params=["environment", "dotenv"])
def give(request, monkeypatch):
    def give(name, value):
        if request.param == "environment":
            monkeypatch.setenv(name, value)
        else:
            with Path(".env").open("a") as file:
                file.write(f"{name}={value}\n")

    return give


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("PAUSEPOINT_JWT_REQUIRED", "PAUSEPOINT_JWT_REQUIRE?"),
        ("pausepoint_jwt_secrets", "PAUSEPOINT_JWT_SECRET?"),
        ("PAUSEPOINT_DB_URL", "PAUSEPOINT_DATABASE_URL?"),
        ("PAUSPOINT_SIGNING_KEY", "PAUSEPOINT_SIGNING_KEY?"),
        ("PAUSE_POINT_ADMIN_ROLE", "PAUSEPOINT_ADMIN_ROLE?"),
        ("PAUSEPOINT__OIDC_ISSUER", "PAUSEPOINT_OIDC_ISSUER?"),
        ("PAUSEPOINT_PORT", "--port"),
    ],
)
def test_an_unknown_variable_stops_the_start_and_its_value_is_not_shown(give, name, advice):
    give(name, "hunter2")
    for settings in (None, Settings(admin_role="ops")):
        with pytest.raises(ConfigurationError, match=f"{name.upper()} is not a setting") as refused:
            create_app([Shop().agent], settings)
        assert advice in str(refused.value) and "hunter2" not in str(refused.value)


def test_the_variables_of_clients_kubernetes_and_other_programs_are_not_unknown(give):
    for name, value in {
        "PAUSEPOINT_URL": "http://127.0.0.1:9001",
        "PAUSEPOINT_TOKEN": "a.b.c",
        "PAUSEPOINT_SERVICE_HOST": "10.0.0.11",
        "PAUSEPOINT_SERVICE_PORT": "9001",
        "PAUSEPOINT_SERVICE_PORT_HTTP": "9001",
        "PAUSEPOINT_PORT": "tcp://10.0.0.11:9001",
        "PAUSEPOINT_PORT_9001_TCP": "tcp://10.0.0.11:9001",
        "PAUSEPOINT_PORT_9001_TCP_ADDR": "10.0.0.11",
        "PAUSEPOINT_POSTGRES_PORT": "tcp://10.0.0.12:5432",
        "PAUSEPOINT_POSTGRES_PORT_5432_TCP_PROTO": "tcp",
        "PAUSEPOINT_EMPTY": "",
        "MY_PAUSEPOINT_MODEL": "theirs",
        "CHECKPOINT_DATABASE_URL": "theirs",
        "PAUSEPOINT_OPENAI_API_KEY": "key",
        "pausepoint_admin_role": "ops",
    }.items():
        give(name, value)
    settings = create_app([Shop().agent]).state.runtime.settings
    assert (settings.admin_role, settings.openai_api_key.get_secret_value()) == ("ops", "key")


def test_a_variable_that_a_toml_file_uses_is_not_unknown(give):
    give("PAUSEPOINT_SHOP_NAME", "Acme")
    Path("agents.toml").write_text(TOML)
    settings = Settings(openai_base_url="http://127.0.0.1:9/v1")
    with pytest.raises(ConfigurationError, match="PAUSEPOINT_SHOP_NAME"):
        create_app([Shop().agent], settings)
    [agent] = config.load("agents.toml", settings)
    assert create_app([agent], settings).state.runtime.catalog.agents == {"helper": agent}


@pytest.mark.process
@pytest.mark.parametrize("command", ["serve", "serve --host 0.0.0.0", "check agents.toml"])
def test_the_commands_name_the_misspelling(command):
    Path("agents.toml").write_text(TOML)
    Path(".env").write_text(f"PAUSEPOINT_JWT_SECRETS={SECRET}\nPAUSEPOINT_SHOP_NAME=Acme\n")
    ended = pausepoint(*command.split())
    assert ended.returncode == 1 and "Did you mean PAUSEPOINT_JWT_SECRET?" in ended.stderr
    assert ("SHOP_NAME" in ended.stderr) is ("toml" not in command)


def test_a_misspelling_is_named_with_the_error_that_it_causes_and_by_commands_that_go_on(give, capsys):
    give("PAUSEPOINT_OIDC_ISSUR", "https://id.example.com")
    assert main(["migrate"]) == 0 and "PAUSEPOINT_OIDC_ISSUER?" in capsys.readouterr().err
    give("PAUSEPOINT_OIDC_CLIENT_ID", "console")
    with pytest.raises(ConfigurationError, match="PAUSEPOINT_OIDC_ISSUR is not a setting"):
        load_settings()


def test_an_unknown_keyword_is_refused_and_a_test_server_ignores_the_environment(give):
    with pytest.raises(ConfigurationError, match=r"jwt_secrets is not a setting\. Did you mean jwt_secret\?"):
        Settings(jwt_secrets=SECRET)
    with (
        pytest.raises(ConfigurationError, match="admin_role"),
        testing.serve(Shop().agent, admin_roles="ops"),
    ):
        pass
    give("PAUSEPOINT_NONSENSE", "1")
    with testing.serve(Shop().agent) as client:
        assert client.agent() == "shop"


@pytest.mark.parametrize(
    "line",
    [
        "PAUSEPOINT_JWT_SECRET: hunter2",
        "PAUSEPOINT_JWT_SECRET:hunter2",
        "PAUSEPOINT_JWT_SECRET hunter2",
        'PAUSEPOINT_JWT_SECRET="hunter2',
        "set PAUSEPOINT_JWT_SECRET=hunter2",
        "$env:PAUSEPOINT_JWT_SECRET='hunter2'",
        "\u200bPAUSEPOINT_JWT_SECRET=hunter2",
    ],
)
def test_a_line_of_dotenv_that_would_be_skipped_is_refused(line):
    Path(".env").write_text(f"# PAUSEPOINT_MODEL is unset\n\n{line}\n")
    for read in (Settings, load_settings):
        with pytest.raises(ConfigurationError, match=r"Line 3 of \.env") as refused:
            read()
        assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_dotenv_must_be_utf8(encoding):
    role = "opérateur" if encoding == "cp1252" else "ops"
    Path(".env").write_text(f"PAUSEPOINT_ADMIN_ROLE={role}\r\n", encoding)
    for read in (Settings, load_settings):
        with pytest.raises(ConfigurationError, match="not UTF-8"):
            read()
    Path(".env").write_text(f"PAUSEPOINT_ADMIN_ROLE={role}\r\n", "utf-8-sig")
    assert Settings().admin_role == role
