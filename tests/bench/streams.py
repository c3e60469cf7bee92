"""Many streams at once, and many round trips in a row."""

import asyncio
import time
from statistics import median, quantiles

from tests.bench.load import OURS, Pausepoint, Subject, repeat
from tests.peers.model import TOKEN

STREAMS = 2000
# Each lasts 50 seconds, so that all are open together for ten.
SECONDS, RAMP_SECONDS, MILLISECONDS = 50, 40, 500
TOKENS = SECONDS * 1000 // MILLISECONDS


async def first_token_delays(open_stream):
    delays, now_open, most_open = [], 0, 0

    async def one(start_at):
        nonlocal now_open, most_open
        await asyncio.sleep(start_at)
        began = time.perf_counter()
        now_open += 1
        most_open = max(most_open, now_open)
        await open_stream(lambda: delays.append((time.perf_counter() - began) * 1000))
        now_open -= 1

    await asyncio.gather(*(one(n * RAMP_SECONDS / STREAMS) for n in range(STREAMS)))
    assert most_open == len(delays) == STREAMS
    return median(delays), quantiles(delays, n=100)[98]


async def many_streams(model, folder, http):
    async def from_the_model(on_first_token, tokens=TOKENS):
        said = {"role": "user", "content": f"stream {tokens} {MILLISECONDS}"}
        body = {"model": "scripted", "stream": True, "messages": [said]}
        async with http.post(f"{model.url}/chat/completions", json=body) as response:
            while TOKEN.encode() not in await response.content.readany():
                pass
            on_first_token()
            await response.read()

    async def alone(open_stream):
        delays = []
        for _ in range(200):
            began = time.perf_counter()
            await open_stream(lambda began=began: delays.append((time.perf_counter() - began) * 1000))
        return median(delays), quantiles(delays, n=100)[98]

    with Pausepoint(model, folder / "streams") as server:
        subject = Subject(OURS, server, http)
        await subject.stream(1)
        pairs = {
            "one stream at a time": (
                await alone(lambda first: from_the_model(first, 1)),
                await alone(lambda first: subject.stream(1, MILLISECONDS, first)),
            ),
            f"{STREAMS:,} streams, none failed": (
                await first_token_delays(from_the_model),
                await first_token_delays(lambda first: subject.stream(TOKENS, MILLISECONDS, first)),
            ),
        }
        for title, (direct, ours) in pairs.items():
            added = f"median {ours[0] - direct[0]:.1f} ms, 99th percentile {ours[1] - direct[1]:.1f} ms"
            print(f"Delay added to the first token, {title}: {added}")
        print(f"Resident afterwards: {subject.resident_bytes / 1e6:.0f} MB")


async def flat_memory(model, folder, http):
    with Pausepoint(model, folder / "memory") as server:
        subject = Subject(OURS, server, http)
        for done in range(2000, 20_001, 2000):
            await repeat(subject.round_trip, 2000, concurrency=8)
            print(f"After {done:,} round trips: {subject.resident_bytes / 1e6:.1f} MB resident", flush=True)
        assert len(server.refunds()) == 20_000
