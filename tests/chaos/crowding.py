"""`python -m tests.chaos.crowding`: one user's approvals, on a server with 1 GB that a neighbour crowds."""

import argparse
import asyncio
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import psutil

from tests.chaos import neighbour
from tests.support.postgres import Postgres
from tests.support.process import ServerProcess
from tests.support.server import SECRET
from tests.support.waiting import in_background

# The cap counts each thread's whole stack, used or not, which a container's would not. So stacks are made small.
CAPPED = ["prlimit", f"--data={1024**3}", f"--stack={1024**2}"]
AGENTS = Path(__file__).with_name("agents.py")
_orders = count()


def approvals(server, seconds):
    """The time of each, from the first request to the last reply, and what went wrong."""
    times, wrong, end = [], [], time.monotonic() + seconds
    while time.monotonic() < end:
        page, began = server.page(), time.monotonic()
        try:
            asked = page.say(f"refund order-{next(_orders)}")
            assert asked.error is None, asked.error_message
            stream = page.resume({"approved": True})
            assert stream.error is None, stream.error_message
            assert [each["content"] for each in page.messages if each["role"] == "tool"] == ["Done."], (
                page.messages
            )
        except Exception as error:
            wrong.append(repr(error)[:300])
        times.append(time.monotonic() - began)
    return times, wrong


async def crowded(server, habits, at_once, seconds):
    process, memory = psutil.Process(server.process.pid), 0
    async with neighbour.client(server.token("eve")) as http:
        eve = neighbour.Neighbour(http)
        victim = in_background(lambda: approvals(server, seconds))

        async def keep_at(habit):
            while not victim.done():
                await eve.indulge(habit, server.url)

        tasks = [asyncio.create_task(keep_at(habit)) for habit in habits for _ in range(at_once)]
        while not victim.done() and server.process.poll() is None:
            memory = max(memory, process.memory_info().rss)
            await asyncio.sleep(0.05)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return *victim.result(), memory, eve.statuses


def main():
    habits = list(neighbour.Neighbour(None).habits)
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.crowding", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each row")
    parser.add_argument("--at-once", type=int, default=100, help="the neighbour's requests")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--only", nargs="+", choices=["nothing", *habits, "everything"], metavar="HABIT")
    args = parser.parse_args()
    rows = {"nothing": [], **{habit: [habit] for habit in habits}, "everything": habits}
    failed = False
    print(f"{'The neighbour':24} approvals  median  longest  memory")
    for name in args.only or rows:
        folder = Path(tempfile.mkdtemp(prefix="pausepoint-crowding-"))
        with ExitStack() as stack:
            env = {"RELEASE": 1, "PAUSEPOINT_JWT_SECRET": SECRET}
            if args.postgres:
                env["PAUSEPOINT_DATABASE_URL"] = stack.enter_context(Postgres(durable=True)).url()
            server = stack.enter_context(ServerProcess([AGENTS], folder, env, wrapper=CAPPED))
            each = max(1, args.at_once // max(1, len(rows[name])))
            times, wrong, memory, statuses = asyncio.run(crowded(server, rows[name], each, args.seconds))
            if server.process.poll() is not None:
                wrong = [f"the server ended with status {server.process.returncode}"]
            if "MemoryError" in server.log:
                wrong.insert(0, "the server ran out of memory")
        figures = f"{len(times):9} {statistics.median(times):6.2f}s {max(times):7.2f}s {memory >> 20:4} MB"
        got = {
            status: sum(n for (_, each), n in statuses.items() if each == status) for _, status in statuses
        }
        print(f"{name:24} {figures}  it got {got}", flush=True)
        if wrong:
            failed = True
            print(f"  FAILED: {wrong[:3]}. The log is in {folder}.", flush=True)
        else:
            shutil.rmtree(folder)
    sys.exit(failed)


if __name__ == "__main__":
    main()
