"""Follows docs/tutorial.md as a reader would: writes its files, applies its diffs and runs its commands."""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from pausepoint.cli import main
from tests.support.process import ROOT
from tests.support.waiting import eventually

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


class Reader:
    def __init__(self, spawn, monkeypatch, capsys):
        self._spawn, self._monkeypatch, self._capsys = spawn, monkeypatch, capsys
        self._server = self._pause = self._approved = None

    def follow(self, language, file, text):
        if language == "python":
            Path(file).write_text(text)
        elif language == "diff":
            old, new = (
                "".join(line[1:] for line in text.splitlines(keepends=True) if line[0] != other)
                for other in "+-"
            )
            assert old in Path(file).read_text()
            Path(file).write_text(Path(file).read_text().replace(old, new))
        else:
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                self._check(*step.splitlines())

    def _check(self, command, *shown):
        typed = "".join(f"{line[2:]}\n" for line in shown if line.startswith("> "))
        # The lines shown come in this order, with any others between them.
        lines = (
            r" +".join(".*".join(map(re.escape, word.split("…"))) for word in line.split()) for line in shown
        )
        wanted = re.compile(r"(?s:.*?)".join(f"^ *{line}$" for line in lines), re.MULTILINE)
        output = self._run(command, typed)
        assert wanted.search(output), f"$ {command}\n{output}\n{self._server and self._server.log}"
        self._pause = next(iter(re.findall(r"pause_\w+", output)), self._pause)

    def _run(self, command, typed):
        if assignment := re.fullmatch(r"(\w+)=\$\((.*)\)", command):
            self._monkeypatch.setenv(assignment[1], self._run(assignment[2], "").strip())
            return ""
        program, *args = shlex.split(os.path.expandvars(command.replace("pause_…", self._pause or "")))
        if program != "pausepoint":
            script = re.sub("^python", shlex.quote(sys.executable), command)
            return subprocess.run(script, shell=True, capture_output=True, text=True).stdout
        if args[0] == "serve":
            if self._server:
                self._server.kill()
            # Without bytecode, which would hide an edit that is made within a second of the last.
            self._server = self._spawn(*args[1:], PAUSEPOINT_LEASE_SECONDS=2, PYTHONDONTWRITEBYTECODE=1)
            self._monkeypatch.setenv("PAUSEPOINT_URL", self._server.url)
            eventually(self._is_at_rest)
            return ""
        self._monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        main(args)
        if args[0] == "approve":
            token = args[args.index("--token") + 1] if "--token" in args else None
            self._approved = args[1], {"authorization": f"Bearer {token}"} if token else {}
            eventually(self._is_at_rest)
        return "".join(self._capsys.readouterr())

    def _is_at_rest(self):
        """Whether the call that was approved last has ended, or has ended the server.

        The server runs it, or recovers it, by itself. A test, unlike a person, types fast enough to overtake that.
        """
        if self._approved is None or self._server.process.poll() is not None:
            return True
        pause, headers = self._approved
        with suppress(httpx.TransportError):
            found = self._server.http.get(f"/api/pauses/{pause}", headers=headers).raise_for_status()
            if found.json()["status"] not in ("claimed", "running"):
                self._approved = None
        return self._approved is None


def test_the_tutorial_works_as_written(spawn, monkeypatch, capsys):
    reader = Reader(spawn, monkeypatch, capsys)
    for block in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text()):
        reader.follow(*block)
    assert Path("payments.txt").read_text().splitlines() == [
        "A1 5",
        "A1 9.90",
        "A1 15",
        "C3 900",
        "C3 25",
        "C3 29.90",
        "B2 120",
    ]
