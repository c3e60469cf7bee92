"""A real model calls a tool, pauses, is approved and answers: `make real-model`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pausepoint import Client, PausepointError
from pausepoint.settings import load_settings
from tests.e2e.real_model import llama
from tests.e2e.real_model.processes import serving

PAUSEPOINT = [sys.executable, "-m", "pausepoint"]
AGENTS = Path(__file__).with_name("agents.py")
RECIPIENT = "ada@example.com"
REQUEST = f'Send an email to {RECIPIENT} with the subject "Lunch" saying "See you at noon."'


def main():
    settings = load_settings()
    if settings.model:
        key = settings.openai_api_key.get_secret_value() if settings.openai_api_key else ""
        run_with(settings.model, settings.openai_base_url, key, settings.model_settings)
    else:
        with llama.llama_server() as base_url:
            run_with(llama.MODEL, base_url, "", llama.SETTINGS)


def run_with(model, base_url, key, model_settings):
    # Only the model is the caller's: their database and webhooks must see nothing of this.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PAUSEPOINT_")}
    environment |= {
        "PAUSEPOINT_MODEL": model,
        "PAUSEPOINT_MODEL_SETTINGS": json.dumps(model_settings),
        "OPENAI_BASE_URL": base_url,
        "OPENAI_API_KEY": key,
    }
    print(f"model:     {model}")
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": environment}
        with serving([*PAUSEPOINT, "serve", AGENTS], **options) as url, Client(url, timeout=300) as client:
            converse(client, Path(folder, "outbox.txt"))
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


if __name__ == "__main__":
    try:
        main()
    except PausepointError as error:
        sys.exit(str(error))
