"""The model as a served agent uses it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pausepoint import Client, ClientError
from tests.e2e.real_model.__main__ import AGENTS, PAUSEPOINT, RECIPIENT
from tests.e2e.real_model.processes import serving
from tests.support.openai_server import call_delta, calls, delta, ending, raw

EMAIL = {"to": RECIPIENT, "subject": "Lunch", "body": "Noon?"}


@pytest.fixture
def environment(provider):
    others = {name: value for name, value in os.environ.items() if not name.startswith("PAUSEPOINT_")}
    return {**others, "PAUSEPOINT_MODEL": "test", "OPENAI_BASE_URL": provider.url}


def test_a_call_s_fields_and_reasoning_outlast_a_pause_and_a_restart(provider, environment):
    extra = {"google": {"thought_signature": "c2ln"}}
    made = call_delta("send_email", EMAIL, index=0, id="", extra_content=extra)
    provider.queue(
        raw(delta(reasoning_content="Mail it."), made),
        raw(delta(reasoning_content="Mail it."), made, ending()),
        "Sent.",
    )
    command = [*PAUSEPOINT, "serve", AGENTS]
    with serving(command, env=environment) as url, Client(url) as client:
        with pytest.raises(ClientError) as unfinished:
            client.send("Mail Ada")
        assert (unfinished.value.code, list(client.inbox())) == ("model_error", [])
        (pause,) = client.send("Mail Ada").pauses
    with serving(command, env=environment) as url, Client(url) as client:
        assert client.resume(pause.approve()).text == "Sent."
    _, _, turn, _ = provider.requests[-1].messages
    assert (turn["reasoning_content"], turn["tool_calls"][0]["extra_content"]) == ("Mail it.", extra)


def test_the_real_model_command_uses_the_caller_s_model_and_not_their_database(
    provider, environment, tmp_path
):
    provider.queue(calls(("send_email", EMAIL)), "It is on its way.")
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.e2e.real_model"],
        env={
            **environment,
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "PAUSEPOINT_DATABASE_URL": f"sqlite:///{tmp_path}/theirs.db",
        },
        text=True,
    )
    assert "assistant: It is on its way." in printed
    assert not (tmp_path / "theirs.db").exists()
