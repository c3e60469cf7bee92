"""What goes wrong, and when. The seed fixes the plan; the machine's timing decides what each fault interrupts."""

import asyncio
import signal
import time
from collections import Counter
from typing import NamedTuple

LEASE_SECONDS = 2
DRAIN_SECONDS = 1
DATABASE_SECONDS = 6


class Fault(NamedTuple):
    # How many orders have been begun when it is due.
    due: int
    kind: str
    replica: int
    # Of each kind, some are shorter than the lease and some longer.
    seconds: float


def plan(rng, approvals, count, on_postgres):
    kinds = [("kill", "freeze", "restart")[number % 3] for number in range(count)]
    rng.shuffle(kinds)
    if on_postgres:
        for _ in range(1 + count // 12):
            kinds.insert(rng.randrange(len(kinds) + 1), "silent proxy")
        kinds.insert(rng.randrange(count // 3, 2 * count // 3 + 1), "database restart")
    share = approvals / (len(kinds) + 1)
    return [
        Fault(
            int(share * (number + rng.uniform(0.5, 1.5))),
            kind,
            rng.randrange(2),
            rng.uniform(0, 2 * LEASE_SECONDS),
        )
        for number, kind in enumerate(kinds)
    ]


class Saboteur:
    def __init__(self, replicas, relays, postgres):
        self.done = Counter()
        self.frozen = set()
        self._replicas = replicas
        self._relays = relays
        self._postgres = postgres
        # When each start of a replica began and ended, and its release.
        self.starts = []

    async def cause(self, fault):
        """Returns once the victim is back. One that was stopped comes back with the other release."""
        replica = self._replicas[fault.replica]
        if fault.kind == "database restart":
            await asyncio.to_thread(self._postgres.stop)
            await asyncio.sleep(fault.seconds)
            await asyncio.to_thread(self._postgres.start)
        elif fault.kind == "silent proxy":
            self._relays[fault.replica].go_silent()
            await asyncio.sleep(fault.seconds)
        elif fault.kind == "freeze":
            self.frozen.add(replica)
            replica.signal(signal.SIGSTOP)
            await asyncio.sleep(fault.seconds)
            replica.signal(signal.SIGCONT)
            self.frozen.remove(replica)
        else:
            replica.signal(signal.SIGKILL if fault.kind == "kill" else signal.SIGTERM)
            status = await asyncio.to_thread(replica.process.wait, 60)
            assert status == (-signal.SIGKILL if fault.kind == "kill" else 0), replica.log[-2000:]
            await asyncio.sleep(fault.seconds / 2)
            release, began = 3 - int(replica.env["RELEASE"]), time.time()
            replica.env["RELEASE"] = str(release)
            await asyncio.to_thread(replica.start)
            self.starts.append((began, time.time(), release))
        self.done[fault.kind] += 1
