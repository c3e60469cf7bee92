"""Each peer's packages, in an environment of its own: `python -m tests.peers.environments [NAME …]`."""

import fcntl
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".cache" / "peers"


@dataclass(frozen=True)
class Peer:
    name: str
    title: str
    # The packages whose versions say what was tested.
    packages: tuple[str, ...]
    # The tools whose calls are confirmations in message style.
    confirm: tuple[str, ...] = ()

    @property
    def app(self):
        return f"{self.name.replace('-', '_')}_app:app"

    @property
    def python(self):
        return CACHE / self.name / "bin" / "python"

    @property
    def versions(self):
        pins = dict(line.split("==") for line in self._requirements.read_text().split())
        return ", ".join(f"{package} {pins[package]}" for package in self.packages)

    @property
    def installed(self):
        stamp = self._stamp
        return self.python.exists() and stamp.exists() and stamp.read_text() == self._requirements.read_text()

    def install(self):
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / f"{self.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.installed:
                return
            print(f"Installing {self.versions}", file=sys.stderr)
            shutil.rmtree(CACHE / self.name, ignore_errors=True)
            for command in self._commands():
                subprocess.run(command, check=True)
            self._stamp.write_text(self._requirements.read_text())

    def _commands(self):
        pinned = ["--quiet", "--requirement", self._requirements]
        if uv := shutil.which("uv"):
            yield [uv, "venv", "--quiet", "--python", sys.executable, CACHE / self.name]
            # As pip does, so that a peer's first start is no slower than its next.
            yield [uv, "pip", "install", "--compile-bytecode", "--python", self.python, *pinned]
        else:
            yield [sys.executable, "-m", "venv", CACHE / self.name]
            yield [self.python, "-m", "pip", "install", "--disable-pip-version-check", *pinned]

    @property
    def _requirements(self):
        return HERE / "requirements" / f"{self.name}.txt"

    @property
    def _stamp(self):
        return CACHE / self.name / "installed.txt"


PEERS = {
    peer.name: peer
    for peer in (
        Peer("agno", "agno", ("agno",), confirm=("refund",)),
        Peer("pydantic-ai", "Pydantic AI", ("pydantic-ai-slim",)),
        Peer("langgraph", "LangGraph", ("langgraph", "langchain", "ag-ui-langgraph")),
        Peer("ag2", "AG2", ("ag2",)),
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PEERS:
        PEERS[name].install()
