"""What following costs: a run that nobody follows, idle followers, another replica, and a long thread's readers."""

import asyncio
import re
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import jwt
import psutil

from tests.bench.load import OURS, Pausepoint, Subject, repeat
from tests.peers import direct
from tests.peers.servers import Process

IDLE_FOLLOWERS = 2000
# Two rounds of keep-alives, and of renewals.
IDLE_SECONDS = 30
WATCHED_STREAMS = 20
UNREAD_CONNECTIONS = 100
BUSY_CONNECTIONS = 32
SECRET = "a secret of at least thirty-two bytes"


class Unfollowable(Process):
    def __init__(self, model, folder):
        agents = Path(__file__).with_name("unfollowable.py")
        env = {"PAUSEPOINT_MODEL": "scripted", "OPENAI_BASE_URL": model.url}
        super().__init__([sys.executable, "-m", "pausepoint", "serve", agents, "--port"], folder, env)
        self.url = f"http://127.0.0.1:{self.port}/agui"


def events_url(server, thread_id):
    return f"http://127.0.0.1:{server.port}/api/agents/support/threads/{thread_id}/events?protocolVersion=1.0"


async def measure(model, folder, http):
    for part in (nobody_following, idle_followers, delay_elsewhere, long_thread):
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


def as_user(name):
    token = jwt.encode({"sub": name, "exp": time.time() + 3600}, SECRET)
    return aiohttp.ClientSession(
        headers={"authorization": f"Bearer {token}"}, connector=aiohttp.TCPConnector(limit=0)
    )


async def long_thread(model, folder, _):
    """One user reads a thread of 2,000 messages and 4 MB in each way, while another has calls approved."""
    history = [
        {"id": f"m{n}", "role": "assistant" if n % 2 else "user", "content": "word " * 400}
        for n in range(2000)
    ]
    hello = direct.request("hello", history)
    for way in ("the events route", "a restore", "the thread route"):
        with Pausepoint(model, folder / way.replace(" ", "_"), PAUSEPOINT_JWT_SECRET=SECRET) as server:
            async with as_user("ada") as ada, as_user("bob") as bob:
                await Subject(OURS, server, ada).post(hello)
                events = events_url(server, hello["threadId"])
                connect = {
                    "the events route": partial(ada.get, events),
                    "a restore": partial(ada.post, server.url, json=hello | {"messages": []}),
                    "the thread route": partial(ada.get, events.partition("/events")[0]),
                }[way]
                other = Subject(OURS, server, bob)
                more, waits = await left_unread(other, connect), await approvals_beside(other, connect)
        print(
            f"A 4 MB thread by {way}: {UNREAD_CONNECTIONS} unread connections take {more / 1e6:.0f} MB more. Beside "
            f"{BUSY_CONNECTIONS} busy ones, another user's approval takes a median {median(waits):.0f} ms, "
            f"and {max(waits):.0f} ms at most"
        )


async def left_unread(subject, connect):
    before = subject.resident_bytes
    responses = await asyncio.gather(*(connect() for _ in range(UNREAD_CONNECTIONS)))
    assert {response.status for response in responses} == {200}
    await asyncio.sleep(1)
    more = subject.resident_bytes - before
    for response in responses:
        response.close()
    await asyncio.sleep(1)
    return more


async def approvals_beside(subject, connect):
    async def read():
        while True:
            async with connect() as response:
                assert response.status == 200, await response.text()
                async for data in response.content.iter_any():
                    if b"RUN_FINISHED" in data[-500:]:
                        break

    readers, waits = [asyncio.create_task(read()) for _ in range(BUSY_CONNECTIONS)], []
    for _ in range(10):
        asked = direct.request(f"refund {direct.new_id()}")
        approval = direct.approval(OURS, asked, await subject.post(asked))
        began = time.monotonic()
        await subject.post(approval)
        waits.append((time.monotonic() - began) * 1000)
    for reader in readers:
        reader.cancel()
    ends = await asyncio.gather(*readers, return_exceptions=True)
    assert all(isinstance(end, asyncio.CancelledError) for end in ends), ends
    return waits
