"""The scripted model and the peers, each as a process on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.peers.environments import HERE
from tests.support.process import free_port
from tests.support.waiting import eventually

NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
}


class Process:
    """Runs `command` with a free port as its last argument, and with `folder` as its own."""

    def __init__(self, command, folder, env=None):
        self.folder = Path(folder)
        self.port = free_port()
        self._command = [*map(str, command), str(self.port)]
        self._env = os.environ | NO_TELEMETRY | (env or {})
        self._log = self.folder / f"{self.port}.log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        """Also restarts, on the same port."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.folder, env=self._env, stdout=log, stderr=log
            )
        try:
            eventually(self._listening, seconds=180)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listening(self):
        assert self.process.poll() is None, self.log
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
            return True


class ModelServer(Process):
    def __init__(self, folder):
        super().__init__([sys.executable, HERE / "model.py"], folder)
        self.url = f"http://127.0.0.1:{self.port}/v1"


class PeerServer(Process):
    def __init__(self, peer, model, folder, *, refund_seconds=0, app=None):
        uvicorn = [peer.python, "-m", "uvicorn", app or peer.app, "--app-dir", HERE / "apps"]
        env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none", "REFUND_SECONDS": str(refund_seconds)}
        super().__init__([*uvicorn, "--log-level", "warning", "--port"], folder, env)
        self.peer = peer
        self.url = f"http://127.0.0.1:{self.port}/agui"

    def refunds(self, order=None):
        """The side effects so far, or one order's."""
        ledger = self.folder / "refunds.jsonl"
        paid = map(json.loads, ledger.read_text().splitlines() if ledger.exists() else ())
        return [refund for refund in paid if order in (None, refund["order"])]
