"""The bank, in a process that signals itself at the point named by FAULT, such as "SIGKILL before commit 3".

Commits are counted from outside the product, at SQLAlchemy: those that give a thread a new revision.
"""

import itertools
import os
import signal
import threading
from pathlib import Path

import bank
from sqlalchemy import Connection

from pausepoint.store import threads

SIGNAL, _, POINT = os.environ.get("FAULT", "").partition(" ")
armed = {POINT}
numbers = itertools.count(1)


def reach(point):
    with Path("points.txt").open("a") as points:
        points.write(f"{point}\n")
    if point in armed:
        armed.remove(point)
        # Aimed at this thread, so that it cannot take another step before the process is stopped.
        signal.pthread_kill(threading.get_ident(), signal.Signals[SIGNAL])


def save(connection, *args, really=threads.save):
    really(connection, *args)
    connection.info["revises"] = True


def commit(connection, really=Connection.commit):
    if not connection.info.pop("revises", False):
        return really(connection)
    number = next(numbers)
    reach(f"before commit {number}")
    really(connection)
    return reach(f"after commit {number}")


threads.save = save
Connection.commit = commit
agent = bank.agent(reach)
