"""Installed away from the checkout, with no extra and no development tool, it does the main job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.process import ROOT, free_port
from tests.support.server import Server
from tests.support.waiting import eventually


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(package):
    found = (path for path in package.rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in found}


def wheel():
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    return next(Path("dist").glob("*.whl"))


def git_url():
    if shutil.which("git") is None:
        pytest.skip("git is not installed")
    shutil.copytree(ROOT / "app", "repository/app", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, "repository")
    git = ["git", "-C", "repository", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *step)
    return f"git+{Path('repository').absolute().as_uri()}"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It begins empty. The second way of installing finds the dependencies that the first one brought."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


@pytest.fixture(params=[wheel, git_url])
def command(request, environment):
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin" / "python"]
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", request.param())
    yield environment / "bin" / "pausepoint"
    run(*pip, "uninstall", "--yes", "pausepoint")


@pytest.mark.timeout(900)
def test_an_installed_copy_pauses_runs_and_records(environment, command):
    [installed] = environment.glob("lib/*/site-packages/pausepoint")
    assert files_in(installed) == files_in(ROOT / "app" / "pausepoint")

    port = free_port()
    process = subprocess.Popen([command, "serve", "--port", str(port)], stderr=subprocess.PIPE, text=True)
    with process, Server(f"http://127.0.0.1:{port}", "assistant", None, None) as server:
        try:
            eventually(lambda: process.poll() is not None or server.is_up())
            assert process.poll() is None, process.stderr.read()
            client = server.client()
            client.resume(client.send("send an email to ada@example.com").pauses[0].approve())
            assert "<html" in server.http.get("/").text
        finally:
            process.terminate()

    assert Path("outbox.jsonl").read_text().count("ada@example.com") == 1
    assert "approved" in run(command, "audit")
    run(command, "audit", "verify")
