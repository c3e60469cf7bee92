"""What following costs: a run that nobody follows, idle followers, and the delay on another replica."""

import asyncio
import re
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median, quantiles

import psutil

from tests.bench.load import OURS, Pausepoint, Subject, repeat
from tests.peers import direct
from tests.peers.servers import Process

IDLE_FOLLOWERS = 2000
# Two rounds of keep-alives, and of renewals.
IDLE_SECONDS = 30
WATCHED_STREAMS = 20


class Unfollowable(Process):
    def __init__(self, model, folder):
        agents = Path(__file__).with_name("unfollowable.py")
        env = {"PAUSEPOINT_MODEL": "scripted", "OPENAI_BASE_URL": model.url}
        super().__init__([sys.executable, "-m", "pausepoint", "serve", agents, "--port"], folder, env)
        self.url = f"http://127.0.0.1:{self.port}/agui"


def events_url(server, thread_id):
    return f"http://127.0.0.1:{server.port}/api/agents/support/threads/{thread_id}/events?protocolVersion=1.0"


async def measure(model, folder, http):
    for part in (nobody_following, idle_followers, delay_elsewhere):
        await part(model, folder / part.__name__, http)


async def nobody_following(model, folder, http):
    """The two servers work at the same time, so that the machine's noise falls on both."""
    with Pausepoint(model, folder / "with") as followable, Unfollowable(model, folder / "without") as bare:
        subjects = [Subject(OURS, server, http) for server in (followable, bare)]
        rounds = []
        for _ in range(6):
            jobs = (each.cpu_ms(lambda each=each: each.stream(200, 15), 50, 50) for each in subjects)
            rounds.append(await asyncio.gather(*jobs))
        ours, baseline = (median(column) for column in zip(*rounds[1:], strict=True))
        print(
            f"200 tokens 15 ms apart, nobody following: {ours:.1f} ms of CPU a stream, against {baseline:.1f} ms "
            f"with following switched off ({ours / baseline - 1:+.0%})"
        )


async def idle_followers(model, folder, http):
    with Pausepoint(model, folder) as server:
        subject, process = Subject(OURS, server, http), psutil.Process(server.process.pid)
        async with AsyncExitStack() as streams:

            async def follow():
                request = direct.request("hello")
                await subject.post(request)
                response = await streams.enter_async_context(
                    http.get(events_url(server, request["threadId"]))
                )
                await response.content.readuntil(b"RUN_FINISHED")

            await repeat(follow, IDLE_FOLLOWERS, concurrency=20)
            before = sum(process.cpu_times()[:2])
            await asyncio.sleep(IDLE_SECONDS)
            share = (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS
            resident = subject.resident_bytes / 1e6
        print(
            f"{IDLE_FOLLOWERS:,} idle followers, one for each thread: {share:.1%} of a core, {resident:.0f} MB resident"
        )


async def delay_elsewhere(model, folder, http):
    """From the model's write of each token to a follower's read of it, with both replicas on one SQLite file."""
    shared = {"PAUSEPOINT_DATABASE_URL": f"sqlite:///{folder}/shared.db"}
    with (
        Pausepoint(model, folder / "first", **shared) as first,
        Pausepoint(model, folder / "second", **shared) as second,
    ):
        subject = Subject(OURS, first, http)

        async def delays():
            hello = direct.request("hello")
            await subject.post(hello)
            found, unread = [], b""
            async with http.get(events_url(second, hello["threadId"])) as response:
                await response.content.readuntil(b"RUN_FINISHED")
                run = asyncio.create_task(subject.post(direct.request("clock 300 30", (), hello["threadId"])))
                while len(found) < 300:
                    data, now = await response.content.readany(), time.monotonic()
                    frames, _, unread = (unread + data).rpartition(b"\n\n")
                    deltas = b"".join(
                        frame for frame in frames.split(b"\n\n") if b"TEXT_MESSAGE_CONTENT" in frame
                    )
                    found += [now - float(sent) for sent in re.findall(rb"<([\d.]+)>", deltas)]
                await run
            return found

        async with asyncio.timeout(120):
            streams = await asyncio.gather(*(delays() for _ in range(WATCHED_STREAMS)))
        every = [delay * 1000 for stream in streams for delay in stream]
        print(
            f"Delay on another replica, {WATCHED_STREAMS} streams at once: median {median(every):.0f} ms, "
            f"{quantiles(every, n=100)[98]:.0f} ms at the 99th percentile, {max(every):.0f} ms at most"
        )
