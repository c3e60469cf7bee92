"""A real model calls a tool, pauses, is approved and answers: `make real-model`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pausepoint import Client, ClientError, PausepointError
from pausepoint.cli.loading import export_dotenv
from pausepoint.settings import load_settings
from tests.e2e.real_model import llama
from tests.e2e.real_model.processes import serving

PAUSEPOINT = [sys.executable, "-m", "pausepoint"]
AGENTS = Path(__file__).with_name("agents.py")
APIS = {"Chat Completions": "", "Responses": "openai", "Messages": "anthropic"}
RECIPIENT = "ada@example.com"
REQUEST = f'Send an email to {RECIPIENT} with the subject "Lunch" saying "See you at noon."'


def main():
    export_dotenv()
    if load_settings().model:
        run_with({name: value for name, value in os.environ.items() if name.startswith("PAUSEPOINT_MODEL")})
        return
    with llama.llama_server() as base_url:
        addresses = {"OPENAI_BASE_URL": base_url, "ANTHROPIC_BASE_URL": base_url}
        keys = {"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""}
        model = {"PAUSEPOINT_MODEL": llama.MODEL, "PAUSEPOINT_MODEL_SETTINGS": json.dumps(llama.SETTINGS)}
        for api, provider in APIS.items():
            print(f"\n== {api}")
            run_with(addresses | keys | model | {"PAUSEPOINT_MODEL_PROVIDER": provider}, overflow=True)


def run_with(variables, *, overflow=False):
    # Only the model is the caller's: their database and webhooks must see nothing of this.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PAUSEPOINT_")}
    environment |= variables
    print(f"model:     {environment['PAUSEPOINT_MODEL']}")
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": environment}
        with serving([*PAUSEPOINT, "serve", AGENTS], **options) as url, Client(url, timeout=300) as client:
            thread_id = converse(client, Path(folder, "outbox.txt"))
            if overflow:
                outgrow_the_context(client, thread_id)
        for command in (["audit"], ["audit", "verify"]):
            print(f"\n$ pausepoint {' '.join(command)}", flush=True)
            subprocess.run([*PAUSEPOINT, *command], check=True, **options)


def converse(client, outbox):
    print(f"user:      {REQUEST}", flush=True)
    asked = client.send(REQUEST)
    assert len(asked.pauses) == 1, f"Expected one pause, got {asked.pauses}. The model said: {asked.text!r}"
    (pause,) = asked.pauses
    print(f"paused:    {pause.tool} {json.dumps(pause.arguments)}")
    assert (pause.kind, pause.tool, pause.arguments["to"]) == ("confirmation", "send_email", RECIPIENT)
    assert not outbox.exists(), "The tool ran before it was approved."

    print("person:    approves", flush=True)
    answered = client.resume(pause.approve())
    print(f"tool:      {'; '.join(answered.tool_results)}\nassistant: {answered.text}")
    assert outbox.read_text().splitlines() == [RECIPIENT]
    assert answered.text and not answered.pauses, "The model did not finish with an answer."
    assert [entry["envelope"]["method"] for entry in client.audit()].count("decide.approve") == 1
    return answered.thread_id


def outgrow_the_context(client, thread_id):
    """The server's own refusal must shorten the prompt, so that one long message does not end the thread."""
    print("user:      (more than the model's context holds)", flush=True)
    try:
        client.send("Lunch is at noon. " * 2000, thread_id=thread_id)
    except ClientError as error:
        print(f"refused:   {error}")
        assert "Send a shorter one" in str(error)
    else:
        raise AssertionError("The model took a message that should not fit.")
    print("user:      Thank you.", flush=True)
    later = client.send("Thank you.", thread_id=thread_id)
    warnings = [each["value"]["message"] for each in later.events if each.get("name") == "pausepoint.warning"]
    print(f"warning:   {'; '.join(warnings)}\nassistant: {later.text[:80] or later.pauses}")
    assert warnings and (later.text or later.pauses)


if __name__ == "__main__":
    try:
        main()
    except PausepointError as error:
        sys.exit(str(error))
