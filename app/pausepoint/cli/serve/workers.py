"""Several processes on one port. They are replicas like any others, and share nothing but the database."""

import multiprocessing
import os
import signal
import socket
import threading

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from pausepoint.errors import ConfigurationError


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        # While any process has the port open, new connections wait in its queue, where no proxy retries them.
        for listening in self.sockets:
            listening.close()
        super().terminate_all()


def supervise(config: uvicorn.Config, sockets: list[socket.socket]) -> None:
    """Run the workers until a signal stops them. A worker that dies is replaced."""
    supervisor = _Supervisor(config, sockets)
    supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise ConfigurationError("A worker could not start; the log says why.")


def follow_supervisor() -> None:
    """Drain when the supervisor dies: an orphan would keep the port from the server that replaces it."""

    def watch() -> None:
        if supervisor := multiprocessing.parent_process():
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="pausepoint-supervisor", daemon=True).start()
