"""The tests' handle on fake_server.py."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from pausepoint import MCPServer
from tests.support.process import free_port
from tests.support.waiting import eventually


def listed(name, properties=None, **more):
    properties = {"amount": {"type": "number"}, "act": {}} if properties is None else properties
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}, **more}


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Fake:
    def __init__(self, folder, transport="stdio"):
        self.folder = folder
        folder.mkdir()
        self.command = [sys.executable, "-S", str(Path(__file__).with_name("fake_server.py")), str(folder)]
        self._port = free_port() if transport == "http" else None
        self.url = self._port and f"http://127.0.0.1:{self._port}/mcp"
        self._process = None
        hints = {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True}
        self.offer(listed("refund"), listed("lookup"), listed("peek", annotations=hints))

    def __enter__(self):
        self.bring_up()
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.wait()

    def server(self, **options):
        return MCPServer(**({"url": self.url} if self.url else {"command": self.command}), **options)

    def offer(self, *tools):
        (self.folder / "next.json").write_text(json.dumps(tools))
        (self.folder / "next.json").replace(self.folder / "tools.json")

    def bring_up(self):
        (self.folder / "broken").unlink(missing_ok=True)
        if self.url:
            self.__exit__()
            before = len(self.starts)
            self._process = subprocess.Popen([*self.command, str(self._port)])
            eventually(lambda: len(self.starts) > before)

    def take_down(self):
        (self.folder / "broken").touch()
        pid = self.starts[-1]["pid"]
        psutil.Process(pid).kill()
        eventually(lambda: not is_running(pid))

    @property
    def calls(self):
        return [tuple(call) for call in self._lines("calls.jsonl")]

    @property
    def starts(self):
        return self._lines("starts.jsonl")

    @property
    def headers(self):
        return self._lines("headers.jsonl")

    def _lines(self, name):
        file = self.folder / name
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []
