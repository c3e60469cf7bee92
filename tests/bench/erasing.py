"""How long other writes wait while a text is erased from a large SQLite file that two processes share.

Run it as `python -m tests.bench.erasing [MEGABYTES]`.
"""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

from pausepoint.core.scope import ScopeKey
from pausepoint.store.database import Database
from tests.support.process import ServerProcess
from tests.support.storage import copy_pauses
from tests.support.waiting import eventually, in_background

AGENTS = """
import time
from pathlib import Path
from pausepoint import Agent, Toolbox, tool
from pausepoint.testing import ScriptedModel, call

@tool(requires_confirmation=True)
def refund(order: str) -> str:
    return "Refunded."

@tool
def slow() -> str:
    while not Path("done").exists():
        time.sleep(0.1)
    return "Done."

model = ScriptedModel(call("refund", order="An order. " * 200), then="Done.")
agents = [Agent("shop", model=model, tools=[refund], erasable=True), Toolbox("jobs", [slow])]
"""
ADDRESS = "ann@example.com"


def fill(server, megabytes):
    client = server.client()
    client.resume(client.send("Refund it.", "filler").pauses[0].reject())
    database = Database("sqlite:///pausepoint.db")
    copy_pauses(database, ScopeKey("shop", "local", "filler"), megabytes * 105)
    database.close()
    for n in range(50):
        client.send(f"I am {ADDRESS}. " * 20 * n or ADDRESS, f"hers {n}")


def longest_write(server, stop):
    """`/ready` answers once a write has committed."""
    longest = 0
    while not stop.wait(0.02):
        began = time.monotonic()
        server.http.get("/ready").raise_for_status()
        longest = max(longest, time.monotonic() - began)
    return longest


def measure(servers, text):
    stop, began = threading.Event(), time.monotonic()
    writers = [in_background(lambda server=server: longest_write(server, stop)) for server in servers]
    try:
        report = servers[0].client().erase(text, "Asked to.")
    finally:
        stop.set()
    waits = " and ".join(f"{writer.result():.2f}" for writer in writers)
    print(
        f"{len(report['threads'])} threads erased and {len(report['kept'])} things kept "
        f"in {time.monotonic() - began:.0f} s; the two processes' longest writes took {waits} s"
    )


def main(megabytes):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("agents.py").write_text(AGENTS)
        first, second = (ServerProcess(["agents.py"], folder, {"PAUSEPOINT_LEASE_SECONDS": 2}) for _ in "12")
        with first:
            fill(first, megabytes)
            with second:
                print(f"The file has {Path('pausepoint.db').stat().st_size / 1e6:.0f} MB.")
                calls = [
                    server.client(agent="jobs").call("slow", key=server.url) for server in (first, second)
                ]
                eventually(lambda: len(first.http.get("/api/admin/threads").json()["threads"]) == 2)
                for text in (ADDRESS, "nobody@example.com"):
                    measure([first, second], text)
                Path("done").touch()
                print("The calls that ran throughout:", *(call.wait().status for call in calls))
                left = sum(
                    file.read_bytes().count(ADDRESS.encode()) for file in Path().glob("pausepoint.db*")
                )
                print("Copies left in the files:", left)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
