"""Decisions per second on PostgreSQL, and how long each holds its agent's workspace lock."""

import asyncio
from contextlib import ExitStack
from statistics import mean, quantiles

from tests.bench.load import OURS, Pausepoint, Subject, repeat, seconds
from tests.support.postgres import Postgres

DECISIONS = 1200


async def throughput(model, folder, http):
    with Postgres(durable=True) as cluster:
        for count in (1, 2):
            times = folder / f"lock-times-{count}"
            with cluster.database() as url, ExitStack() as running:
                env = {"PAUSEPOINT_DATABASE_URL": url, "LOCK_TIMES": str(times)}
                servers = [Pausepoint(model, folder / f"replica-{count}-{n}", **env) for n in range(count)]
                subjects = [Subject(OURS, running.enter_context(server), http) for server in servers]
                for subject in subjects:
                    await repeat(subject.round_trip, 20, concurrency=4)
                if count == 1:
                    times.write_text("")
                    await repeat(subjects[0].round_trip, 200)
                    print(f"One at a time: {held(times, 200)}")
                times.write_text("")
                jobs = (
                    repeat(subject.round_trip, DECISIONS // count, concurrency=8 // count)
                    for subject in subjects
                )
                rate = DECISIONS / await seconds(asyncio.gather(*jobs))
                print(
                    f"{count} replica(s), 8 clients: {rate:.0f} decisions a second; {held(times, DECISIONS)}"
                )


def held(path, decisions):
    spans = [float(line) * 1000 for line in path.read_text().split()]
    each = f"{mean(spans):.1f} ms (99th percentile {quantiles(spans, n=100)[98]:.1f})"
    return f"the lock is held {len(spans) / decisions:.0f} times a decision, for {each}"
