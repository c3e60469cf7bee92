"""One agent's decisions a second, with the database near and far, in interleaved rounds."""

import asyncio
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from tests.bench.load import OURS, Pausepoint, Subject, repeat
from tests.support.postgres import Postgres
from tests.support.process import ROOT
from tests.support.relay import Relay

CLIENTS = 32
SECONDS = 6
# The seconds of a round trip to PostgreSQL, or None for SQLite; and the number of replicas.
ROWS = {
    "SQLite": (None, 1),
    "PostgreSQL on loopback": (0, 1),
    "PostgreSQL 5 ms away": (0.005, 1),
    "The same, with two replicas": (0.005, 2),
}


def checked_out(commit, folder):
    """The environment in which a server runs that commit's code."""
    archive = subprocess.run(["git", "archive", commit, "app"], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder / "app")}


async def rate(subjects):
    done, began = 0, time.perf_counter()

    async def client(subject):
        nonlocal done
        while time.perf_counter() < began + SECONDS:
            await subject.round_trip()
            done += 1

    before = sum(len(subject.server.refunds()) for subject in subjects)
    await asyncio.gather(*(client(subjects[n % len(subjects)]) for n in range(CLIENTS)))
    seconds = time.perf_counter() - began
    assert sum(len(subject.server.refunds()) for subject in subjects) == before + done
    return done / seconds


async def throughput(model, folder, http, rounds, against):
    versions = {"This checkout": {}} | ({against: checked_out(against, folder)} if against else {})
    print(f"| Database | {' | '.join(versions)} |{' Ratio |' * bool(against)}", flush=True)
    with Postgres(durable=True) as cluster:
        for row, (title, (distance, count)) in enumerate(ROWS.items()):
            with ExitStack() as running:
                subjects, rates = defaultdict(list), defaultdict(list)
                for column, (version, env) in enumerate(versions.items()):
                    if distance is not None:
                        url = running.enter_context(cluster.database())
                        url = running.enter_context(Relay(url, distance)).url if distance else url
                        env = env | {"PAUSEPOINT_DATABASE_URL": url}
                    for n in range(count):
                        server = Pausepoint(model, folder / f"decisions-{row}-{column}-{n}", **env)
                        subjects[version].append(Subject(OURS, running.enter_context(server), http))
                        await repeat(subjects[version][-1].round_trip, 16, concurrency=8)
                for _ in range(rounds):
                    for version in versions:
                        rates[version].append(await rate(subjects[version]))
            medians = [median(each) for each in rates.values()]
            ratio = f" {medians[0] / medians[-1]:.1f}\N{MULTIPLICATION SIGN} |" if against else ""
            print(f"| {title} | {' | '.join(f'{each:.0f}' for each in medians)} |{ratio}", flush=True)
