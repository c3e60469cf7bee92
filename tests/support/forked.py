"""`pausepoint` in a fork of a process that has imported it already, which skips most of its start.

The fork is a real process, with its own memory, sockets and signals. It cannot show what an import loads, or how
the interpreter starts and exits, so tests of those are marked `fresh_interpreter` and get a `ServerProcess`,
or run their command with `process.pausepoint`.
"""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile

from pausepoint.cli import main
from tests.support.process import ServerProcess

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pausepoint.cli.serve.server",
        "pausepoint.models.chat.transport",
        "pausepoint.store.drivers.postgres",
        "pausepoint.store.reindexing",
        "pausepoint.testing",
        "sqlalchemy.dialects.sqlite",
        "sqlalchemy.dialects.postgresql.psycopg",
        "alembic.command",
        "ag_ui.core",
        "jsonpatch",
        "jwt",
        "uvloop",
    ]
)


def pausepoint(*args, **env):
    """Run a command that reads no input to its end, in the current folder."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as errors:
        fork = Fork([*map(str, args)], os.getcwd(), os.environ | env, out.name, errors.name)
        try:
            return subprocess.CompletedProcess(args, fork.wait(120), out.read(), errors.read())
        finally:
            fork.kill()


class ForkedServer(ServerProcess):
    def launch(self):
        self._log.touch()
        self.process = Fork(self._args, self._folder, os.environ | self.env, self._log, self._log)


class Fork:
    """A running `pausepoint` command, with the methods of `Popen` that the tests use."""

    def __init__(self, args, folder, env, out, errors):
        self._args = args
        self._process = _FORKS.Process(
            target=_run, args=(args, str(folder), dict(env), str(out), str(errors))
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self._args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self._process.kill()


def _run(args, folder, env, out, errors):
    # A collection that walked the inherited objects would make the system copy every page of them.
    gc.freeze()
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, path in ((1, out), (2, errors)):
        with open(path, "a") as file:
            os.dup2(file.fileno(), number)
    # `python -m` would have begun the path with these.
    sys.path[:0] = [folder, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    sys.exit(main(args))
