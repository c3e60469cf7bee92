"""SmolLM2-360M-Instruct under llama.cpp, set up in `.cache/` on first use."""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from contextlib import contextmanager
from pathlib import Path

from tests.e2e.real_model.processes import serving

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / ".cache" / "real-model"
REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
MODEL = "smollm2-360m"
# A model this small tends to repeat its call unless it is held to one.
SETTINGS = {"parallel_tool_calls": False, "max_tokens": 200}


@contextmanager
def llama_server():
    """Gives the base URL."""
    CACHE.mkdir(parents=True, exist_ok=True)
    command = [_program(), "--model", _weights(), "--alias", MODEL, "--host", "127.0.0.1", "--offline"]
    command += [
        "--ctx-size",
        "4096",
        "--parallel",
        "1",
        "--jinja",
        "--chat-template-file",
        HERE / "chat.jinja",
    ]
    # Set here, since Anthropic's current API takes no temperature.
    command += ["--temp", "0"]
    # More threads than free cores makes llama.cpp many times slower.
    command += ["--threads", str(max(1, (os.cpu_count() or 2) // 2))]
    with serving(command) as url:
        yield f"{url}/v1"


def _program():
    prefix = CACHE / "llama"
    if found := shutil.which("llama-server") or shutil.which("llama-server", path=prefix / "bin"):
        return found
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not installer:
        sys.exit(
            "Install llama.cpp (llama-server) or micromamba; "
            "or set PAUSEPOINT_MODEL and OPENAI_BASE_URL to use a model of your own."
        )
    print("Installing llama.cpp from conda-forge...", flush=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run([installer, "create", "-qy", "--prefix", prefix, *channel, "llama.cpp=*=cpu*"], check=True)
    return prefix / "bin" / "llama-server"


def _weights():
    weights = CACHE / f"{MODEL}.gguf"
    if not weights.exists():
        print(f"Downloading {REPOSITORY} (720 MB) and converting it...", flush=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as tools:
            venv.create(tools, with_pip=True)
            python = Path(tools, "bin", "python")
            environment = {
                **os.environ,
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            }
            for arguments in (
                ["-m", "pip", "install", "--quiet", "gguf>=0.19,<0.20", "huggingface_hub"],
                [HERE / "convert.py", REPOSITORY, weights],
            ):
                subprocess.run([python, *arguments], check=True, env=environment)
    return weights
