"""Pausepoint beside its peers, in interleaved rounds."""

import asyncio
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from statistics import median

from tests.bench.load import OURS, Pausepoint, Subject, repeat
from tests.peers.environments import PEERS
from tests.peers.servers import PeerServer

NAMES = ("agno", "pydantic-ai", "langgraph")
TITLES = {OURS: "Pausepoint"} | {name: PEERS[name].title for name in NAMES}
OPEN_STREAMS = 300


def more(subject, count):
    """CPU time is counted in 10 ms ticks, so the cheapest server needs the most jobs."""
    return count * 5 if subject.name == OURS else count


async def paced(subject):
    return await subject.cpu_ms(partial(subject.stream, 500, 5), 20, concurrency=20)


async def at_once(subject):
    return await subject.cpu_ms(partial(subject.stream, 500), more(subject, 15))


async def round_trips(subject, job, count):
    before = len(subject.server.refunds())
    cost = await subject.cpu_ms(job, count)
    assert len(subject.server.refunds()) == before + count, subject.name
    return cost


async def approval(subject):
    return await round_trips(subject, subject.round_trip, more(subject, 20))


async def long_approval(subject):
    async with subject.long_thread(1000) as job:
        return await round_trips(subject, job, more(subject, 3))


async def start(subject):
    subject.server.kill()
    began = time.perf_counter()
    subject.server.start()
    await subject.stream(1)
    return time.perf_counter() - began


async def memory(subject):
    """Follows `start`, so that no earlier peak has left free memory to hide in."""
    await repeat(partial(subject.stream, 3, 20), 10, concurrency=2)
    before, opened = subject.resident_bytes, asyncio.Semaphore(0)
    streams = [asyncio.create_task(subject.stream(2, 600_000, opened.release)) for _ in range(OPEN_STREAMS)]
    async with asyncio.timeout(180):
        for _ in streams:
            await opened.acquire()
    grown = subject.resident_bytes - before
    assert not any(stream.done() for stream in streams)
    for stream in streams:
        stream.cancel()
    await asyncio.wait(streams)
    subject.server.kill()
    subject.server.start()
    await warm_up(subject)
    return grown / OPEN_STREAMS / 1000


async def warm_up(subject):
    await subject.stream(50)
    await repeat(subject.round_trip, 5)


ROWS = [
    ("500 tokens, 5 ms apart, 20 streams", "ms", paced),
    ("500 tokens at once", "ms", at_once),
    ("One approval round trip", "ms", approval),
    ("The same on a 1,000-message thread", "ms", long_approval),
    ("Start to first answer", "s", start),
    ("Memory per open stream", "KB", memory),
]


async def measure(model, folder, http, rounds):
    """Medians, by row and then by server."""
    for name in NAMES:
        PEERS[name].install()
    servers = {OURS: Pausepoint(model, folder / OURS)}
    servers |= {name: PeerServer(PEERS[name], model, folder / name) for name in NAMES}
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as running:
        subjects = [Subject(name, running.enter_context(server), http) for name, server in servers.items()]
        for subject in subjects:
            await warm_up(subject)
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", flush=True)
            for title, _, row in ROWS:
                for subject in subjects[number % len(subjects) :] + subjects[: number % len(subjects)]:
                    samples[title][subject.name].append(await row(subject))
    assert subjects[0].sends_whole_thread
    for subject in subjects:
        if not subject.sends_whole_thread:
            print(f"{TITLES[subject.name]} does less on the long thread: it sends only its end to the model.")
    return {title: {name: median(values) for name, values in row.items()} for title, row in samples.items()}


def ratio(row):
    return min(row[name] for name in NAMES) / row[OURS]


def table(results):
    lines = [
        f"| Work | {' | '.join(TITLES.values())} | Against the cheapest |",
        "|---" * (len(TITLES) + 2) + "|",
    ]
    for title, unit, _ in ROWS:
        row = results[title]
        cells = [f"{row[name]:,.{2 if unit == 's' else int(row[name] < 100)}f} {unit}" for name in TITLES]
        lines.append(f"| {title} | {' | '.join(cells)} | {ratio(row):.1f}\N{MULTIPLICATION SIGN} |")
    return "\n".join([*lines, "", "; ".join(PEERS[name].versions for name in NAMES)])
