"""One chaos run: two replicas, the load and the faults, and then the evidence."""

import asyncio
import json
import random
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import httpx

from pausepoint.audit import keys
from tests.chaos import faults
from tests.chaos.checks import Evidence, is_finished
from tests.chaos.customers import Customers
from tests.support.process import ServerProcess
from tests.support.server import SECRET

AT_ONCE = 12
SETTLING_SECONDS = 60


def storm(folder, database_url, *, approvals, fault_count, seed, postgres=None, say=lambda line: None):
    """Returns the evidence and some counts. `postgres`, if given, is crashed and restarted once."""
    env = {
        "PAUSEPOINT_DATABASE_URL": database_url,
        "PAUSEPOINT_JWT_SECRET": SECRET,
        "PAUSEPOINT_SIGNING_KEY": keys.generate(),
        "PAUSEPOINT_LEASE_SECONDS": faults.LEASE_SECONDS,
        "PAUSEPOINT_DRAIN_SECONDS": faults.DRAIN_SECONDS,
        # The deliveries that a replica has missed all arrive when it comes back.
        "PAUSEPOINT_MAX_RUNS_PER_USER": 4096,
    }
    orders = [f"order-{number}" for number in range(approvals)]
    plan = faults.plan(random.Random(seed), approvals, fault_count, postgres is not None)
    with ExitStack() as stack:
        agents = [Path(__file__).with_name("agents.py")]
        replicas = [stack.enter_context(ServerProcess(agents, folder, env)) for _ in range(2)]
        saboteur = faults.Saboteur(replicas, postgres)
        customers = asyncio.run(_rage(replicas, orders, plan, saboteur, seed, say))
        threads = _settled_threads(replicas[0], orders)
        evidence = Evidence(
            effects=[json.loads(line) for line in (folder / "effects.jsonl").read_text().splitlines()],
            acknowledged=customers.acknowledged,
            envelopes=[entry["envelope"] for entry in replicas[1].entries()],
            threads=threads,
            verifications=[replica.verify() for replica in replicas],
        )
        tracebacks = Counter(tracebacks=sum(replica.log.count("Traceback") for replica in replicas))
        return evidence, saboteur.done + customers.counts + tracebacks


async def _rage(replicas, orders, plan, saboteur, seed, say):
    waiting, begun, progress = iter(orders), 0, asyncio.Condition()
    pending = list(plan)

    def may_begin():
        """The load may not run past a fault that is due, or a fast machine would finish unharmed."""
        return not pending or begun < pending[0].due

    async def customer():
        nonlocal begun
        for order in waiting:
            async with progress:
                await progress.wait_for(may_begin)
                begun += 1
                progress.notify_all()
            await customers.order(order, tasks)

    async def sabotage():
        while pending:
            async with progress:
                await progress.wait_for(lambda: not may_begin())
                fault = pending.pop(0)
                progress.notify_all()
            # Customers that were held back must be at work again before it strikes.
            await asyncio.sleep(fault.seconds / 10)
            say(f"at order {begun}: {fault.kind}")
            await saboteur.cause(fault)

    headers = {"authorization": f"Bearer {replicas[0].token('ada')}"}
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    async with httpx.AsyncClient(headers=headers, timeout=None, limits=limits, trust_env=False) as http:
        customers = Customers(http, replicas, saboteur.frozen, seed)
        async with asyncio.timeout(240 + len(orders)), asyncio.TaskGroup() as tasks:
            tasks.create_task(sabotage())
            for _ in range(AT_ONCE):
                tasks.create_task(customer())
    return customers


def _settled_threads(server, orders):
    """Reading changes nothing, so whatever is still unfinished is left to the sweepers."""
    threads, unfinished, deadline = {}, orders, None
    while unfinished and (deadline is None or time.monotonic() < deadline):
        for order in unfinished:
            threads[order] = server.http.get(f"/api/agents/bank/threads/{order}").raise_for_status().json()
        unfinished = [order for order in unfinished if not is_finished(threads[order])]
        deadline = deadline or time.monotonic() + SETTLING_SECONDS
        time.sleep(0.2)
    return threads
