"""What goes wrong, and when. The seed fixes the plan; the machine's timing decides what each fault interrupts."""

import asyncio
import signal
from collections import Counter
from typing import NamedTuple

LEASE_SECONDS = 2
DRAIN_SECONDS = 1


class Fault(NamedTuple):
    # How many orders have been begun when it is due.
    due: int
    kind: str
    replica: int
    # Of each kind, some are shorter than the lease and some longer.
    seconds: float


def plan(rng, approvals, count, database_restart):
    kinds = [("kill", "freeze", "restart")[number % 3] for number in range(count)]
    rng.shuffle(kinds)
    if database_restart:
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
    def __init__(self, replicas, postgres):
        self.done = Counter()
        self.frozen = set()
        self._replicas = replicas
        self._postgres = postgres

    async def cause(self, fault):
        """Returns once the victim is back."""
        replica = self._replicas[fault.replica]
        if fault.kind == "database restart":
            await asyncio.to_thread(self._postgres.stop)
            await asyncio.sleep(fault.seconds)
            await asyncio.to_thread(self._postgres.start)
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
            await asyncio.to_thread(replica.start)
        self.done[fault.kind] += 1
