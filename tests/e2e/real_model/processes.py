"""Servers as child processes on loopback."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx

from tests.support.process import free_port

START_SECONDS = 180


@contextmanager
def serving(command, **options):
    """Run a command that takes `--port`, and give its URL once `/health` answers."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log, **options) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _healthy(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{command[0]} did not start:\n{log.read()[-3000:]}")
                time.sleep(0.2)
            yield url
        finally:
            process.terminate()


def _healthy(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False
