"""This checkout's CPU time beside another commit's, in interleaved rounds."""

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from statistics import median

from tests.bench import compare
from tests.bench.decisions import checked_out
from tests.bench.load import OURS, Pausepoint, Subject, repeat

CALLS_MADE = 250


async def toolbox(subject):
    return await compare.round_trips(subject, subject.toolbox_round_trip, 100)


async def many_calls(subject):
    """Each version keeps one such thread, which grows by the same few calls in every round."""
    job = partial(subject.stored_round_trip, "many calls")
    return await compare.round_trips(subject, job, 15)


ROWS = {
    "One approval round trip": compare.approval,
    "A toolbox's round trip": toolbox,
    f"A round trip on a thread that has made {CALLS_MADE} calls": many_calls,
    "500 tokens, 5 ms apart, 20 streams": compare.paced,
    "500 tokens at once": compare.at_once,
}


async def measure(model, folder, http, rounds, against):
    versions = {"This checkout": {}, against: checked_out(against, folder)}
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as running:
        subjects = {
            version: Subject(
                OURS, running.enter_context(Pausepoint(model, folder / f"version-{n}", **env)), http
            )
            for n, (version, env) in enumerate(versions.items())
        }
        for subject in subjects.values():
            await compare.warm_up(subject)
            await repeat(subject.toolbox_round_trip, 5)
            await repeat(partial(subject.stored_round_trip, "many calls"), CALLS_MADE)
        for number in range(rounds):
            for title, row in ROWS.items():
                for version in list(subjects)[:: -1 if number % 2 else 1]:
                    samples[title][version].append(await row(subjects[version]))
    print(f"| Work | {' | '.join(versions)} | Ratio |\n|---|---|---|---|")
    for title, row in samples.items():
        ours, theirs = (median(row[version]) for version in versions)
        print(f"| {title} | {ours:.1f} ms | {theirs:.1f} ms | {ours / theirs:.2f} |")
