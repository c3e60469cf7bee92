"""The bank, in a process that signals itself at the point named by FAULT, such as "SIGKILL before commit 3".

Commits are counted from outside the product, at the driver: those that give a thread a new revision.
"""

import itertools
import os
import signal
import threading
from pathlib import Path

import bank

from pausepoint.store import scopes
from pausepoint.store.drivers.postgres import PostgresDriver
from pausepoint.store.drivers.sqlite import SqliteDriver

SIGNAL, _, POINT = os.environ.get("FAULT", "").partition(" ")
armed = {POINT}
numbers = itertools.count(1)
transaction = threading.local()


def reach(point):
    with Path("points.txt").open("a") as points:
        points.write(f"{point}\n")
    if point in armed:
        armed.remove(point)
        # Aimed at this thread, so that it cannot take another step before the process is stopped.
        signal.pthread_kill(threading.get_ident(), signal.Signals[SIGNAL])


def apply(*args, really=scopes.apply):
    applied = really(*args)
    transaction.revises = any(applied)
    return applied


def counted(really):
    def commit(driver):
        if not vars(transaction).pop("revises", False):
            return really(driver)
        number = next(numbers)
        reach(f"before commit {number}")
        really(driver)
        return reach(f"after commit {number}")

    return commit


scopes.apply = apply
for driver in (SqliteDriver, PostgresDriver):
    driver.commit = counted(driver.commit)
agent = bank.agent(reach)
