"""`make chaos`: approvals sent to two replicas on PostgreSQL, while they and the database are made to fail."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.chaos.checks import CHECKS, failures
from tests.chaos.storm import storm
from tests.support.postgres import Postgres, pgbouncer_program


def report(evidence, counts):
    outcomes, took_effect = evidence.outcomes, {effect["call"] for effect in evidence.effects}
    unknown = {call for call, outcome in outcomes.items() if outcome == "unknown"}
    figures = {
        **counts,
        "approvals on record": evidence.approvals.total(),
        "side effects": len(evidence.effects),
        **Counter(f"outcome {outcome}" for outcome in outcomes.values()),
        "unknown, and had taken effect": len(unknown & took_effect),
        **Counter(f"cancelled as {params['reason']}" for params in evidence.cancellations.values()),
        "late results": sum(params["kind"] == "finding" for params in evidence.params("task.create")),
        "log entries": len(evidence.envelopes),
    }
    for name, figure in figures.items():
        print(f"{figure:>8,}  {name}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--approvals", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=24, help="kills, freezes and restarts, in equal parts")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.approvals < 1 or not 0 <= args.faults < args.approvals:
        parser.error("--approvals must be 1 or more, and --faults from 0 to fewer than that")
    if Postgres.programs() is None or pgbouncer_program() is None:
        sys.exit("This needs PostgreSQL and PgBouncer.")
    folder, began = Path(tempfile.mkdtemp(prefix="pausepoint-chaos-")), time.monotonic()
    print(f"Seed {args.seed}. The replicas' logs are in {folder}, which is kept if the run fails.")
    with Postgres(durable=True) as postgres:
        evidence, counts = storm(
            folder,
            postgres.url(),
            approvals=args.approvals,
            fault_count=args.faults,
            seed=args.seed,
            postgres=postgres,
            noisy=True,
            say=partial(print, flush=True),
        )
    report(evidence, counts + Counter(seconds=round(time.monotonic() - began)))
    wrong = failures(evidence)
    for name in CHECKS:
        print(f"FAILED  {name}: {wrong[name][:10]}" if name in wrong else f"ok      {name}")
    if wrong or counts["tracebacks"]:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
