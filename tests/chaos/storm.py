"""One chaos run: two replicas, the load and the faults, and then the evidence."""

import asyncio
import itertools
import json
import random
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from sqlalchemy import select

from pausepoint.audit import keys
from pausepoint.store.database import Database
from pausepoint.store.tables import basis_turns
from tests.chaos import faults, neighbour
from tests.chaos.checks import Evidence, is_finished
from tests.chaos.customers import Customers, threads_of
from tests.support.postgres import pgbouncer
from tests.support.process import ServerProcess
from tests.support.relay import Relay
from tests.support.server import SECRET

AT_ONCE = 12
# Orders from the start of one of the neighbour's requests to the next.
NOISE_EVERY = 100
SETTLING_SECONDS = 60


def storm(
    folder, database_url, *, approvals, fault_count, seed, postgres=None, noisy=False, say=lambda line: None
):
    """Returns the evidence and some counts.

    `postgres`, if given, is crashed and restarted once. Each replica then reaches it through a proxy that goes
    silent, and the first through PgBouncer too.
    """
    env = {
        "PAUSEPOINT_DATABASE_TIMEOUT": faults.DATABASE_SECONDS,
        "PAUSEPOINT_JWT_SECRET": SECRET,
        "PAUSEPOINT_SIGNING_KEY": keys.generate(),
        "PAUSEPOINT_LEASE_SECONDS": faults.LEASE_SECONDS,
        "PAUSEPOINT_DRAIN_SECONDS": faults.DRAIN_SECONDS,
        # The deliveries that a replica has missed all arrive when it comes back.
        "PAUSEPOINT_MAX_RUNS_PER_USER": 4096,
        "PAUSEPOINT_MAX_WAITERS_PER_USER": 4096,
        "PAUSEPOINT_RUNS_PER_MINUTE": 1_000_000,
    }
    # These come on top of the approvals: notices need none in release 1, and of two twins only one may run.
    every = {"order": 1, "notice": 10, "twins": 5}
    orders = [f"{kind}-{n}" for n in range(approvals) for kind, step in every.items() if n % step == 0]
    plan = faults.plan(random.Random(seed), len(orders), fault_count, postgres is not None)
    with ExitStack() as stack:
        agents = [Path(__file__).with_name("agents.py")]
        urls, relays = [database_url] * 2, []
        if postgres:
            urls[0] = stack.enter_context(pgbouncer(database_url, pool_size=20))
            relays = [stack.enter_context(Relay(url)) for url in urls]
            urls = [relay.url for relay in relays]
        replicas = [
            stack.enter_context(
                ServerProcess(agents, folder, env | {"PAUSEPOINT_DATABASE_URL": url, "RELEASE": 1})
            )
            for url in urls
        ]
        saboteur = faults.Saboteur(replicas, relays, postgres)
        customers = asyncio.run(_rage(replicas, orders, plan, saboteur, seed, noisy, say))
        threads = _settled_threads(replicas[0], [each for order in orders for each in threads_of(order)])
        evidence = Evidence(
            effects=[json.loads(line) for line in (folder / "effects.jsonl").read_text().splitlines()],
            acknowledged=customers.acknowledged,
            envelopes=[entry["envelope"] for entry in replicas[1].entries()],
            threads=threads,
            verifications=[replica.verify() for replica in replicas],
            starts=saboteur.starts,
            holders=_holders(database_url),
        )
        # uvicorn logs one for each upload that is still stalled when a drain ends, as the neighbour's may be.
        lines = [line for replica in replicas for line in replica.log.splitlines()]
        tracebacks = Counter(
            tracebacks=sum("Traceback" in line and "graceful shutdown exceeded" not in line for line in lines)
        )
        return evidence, saboteur.done + customers.counts + tracebacks


async def _rage(replicas, orders, plan, saboteur, seed, noisy, say):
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

    async def make_noise():
        rng = random.Random(seed)
        async with neighbour.client(replicas[0].token("eve")) as own:
            eve = neighbour.Neighbour(own)
            for due, habit in zip(range(0, len(orders), NOISE_EVERY), itertools.cycle(eve.habits)):
                async with progress:
                    await progress.wait_for(lambda due=due: begun >= due)
                await eve.indulge(habit, rng.choice(replicas).url)
                customers.counts["requests of the neighbour"] += 1

    async with neighbour.client(replicas[0].token("ada")) as http:
        customers = Customers(http, replicas, saboteur.frozen, seed)
        async with asyncio.timeout(240 + len(orders)), asyncio.TaskGroup() as tasks:
            if noisy:
                tasks.create_task(make_noise())
            tasks.create_task(sabotage())
            for _ in range(AT_ONCE):
                tasks.create_task(customer())
    return customers


def _holders(database_url):
    with closing(Database(database_url)) as database, database.reading() as connection:
        return list(
            connection.scalars(select(basis_turns.c.call_id).where(basis_turns.c.status.is_not(None)))
        )


def _settled_threads(server, orders):
    """Reading changes nothing, so whatever is still unfinished is left to the sweepers."""
    threads, unfinished, deadline = {}, orders, None
    while unfinished and (deadline is None or time.monotonic() < deadline):
        for order in unfinished:
            # A connection that went silent may still be waiting to fail.
            if (response := server.http.get(f"/api/agents/bank/threads/{order}")).status_code != 503:
                threads[order] = response.raise_for_status().json()
        unfinished = [
            order for order in unfinished if order not in threads or not is_finished(threads[order])
        ]
        deadline = deadline or time.monotonic() + SETTLING_SECONDS
        time.sleep(0.2)
    assert len(threads) == len(orders)
    return threads
