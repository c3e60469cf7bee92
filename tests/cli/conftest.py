import io
import sys

import pytest

from pausepoint.cli import main


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def desk(serve, monkeypatch):
    def start(*agents, **options):
        server = serve(*agents, **options)
        monkeypatch.setenv("PAUSEPOINT_URL", server.url)
        return server

    return start


@pytest.fixture
def run(capsys):
    def command(*args, status=0):
        assert main(args) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return command


@pytest.fixture
def chat(monkeypatch, capsys):
    """Types these lines and then ends the input. Gives the exit status and all that was printed."""

    def run(server, *lines, options=()):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        status = main(["chat", server.url, *options])
        return status, "".join(capsys.readouterr())

    return run
