"""The load. Each approval goes to both replicas at once, and to each again until that one acknowledges it."""

import asyncio
import json
import random
from collections import Counter

import httpx

from pausepoint.errors import StaleFacts

YES = {"status": "resolved", "payload": {"approved": True}}
# What a client is told to retry. Any other refusal is a failure of the test.
PASSING = ("shutting down", "database is unavailable", "took over", "an upgrade may be under way")
# Gated in both releases, or missing from one.
TOOLS = ["refund"] * 5 + ["book"] * 3 + ["void", "ship"]


def threads_of(order):
    return [f"{order}-a", f"{order}-b"] if order.startswith("twins") else [order]


class Customers:
    def __init__(self, http, replicas, frozen, seed):
        # By call, the order of each approval that was acknowledged.
        self.acknowledged = {}
        self.counts = Counter()
        self._http = http
        self._replicas = replicas
        self._frozen = frozen
        self._seed = seed

    async def order(self, order, tasks):
        """Returns at the first acknowledgement. The other delivery goes on among `tasks`."""
        rng = random.Random(f"{self._seed} {order}")
        name = "notify" if order.startswith("notice") else rng.choice(TOOLS)
        routes = [rng.choice([self._by_run, self._by_inbox]) for _ in self._replicas]
        if order.startswith("twins"):
            await self._twins(order, routes, rng, tasks)
            return
        request, interrupts = await self._ask(order, f"{name} {order}", rng)
        if not interrupts:
            return
        # These pauses stay open for a while, so that some meet a replica that started after them.
        delay = rng.uniform(0, 10) if name in ("void", "ship") else 0
        deliveries = [
            tasks.create_task(self._deliver(route, replica, request, interrupts, delay))
            for route, replica in zip(routes, self._replicas, strict=True)
        ]
        await asyncio.wait(deliveries, timeout=0 if delay else None, return_when=asyncio.FIRST_COMPLETED)

    async def _twins(self, order, routes, rng, tasks):
        """Two threads ask to repay one order. Then both are approved at once, each at its own replica."""
        asked = [await self._ask(thread, f"repay {order}", rng) for thread in threads_of(order)]
        deliveries = [
            tasks.create_task(self._deliver(route, replica, request, interrupts, 0))
            for route, replica, (request, interrupts) in zip(routes, self._replicas, asked, strict=True)
        ]
        await asyncio.wait(deliveries, return_when=asyncio.FIRST_COMPLETED)

    async def _ask(self, thread, text, rng):
        request = {
            "threadId": thread,
            "runId": "r",
            "messages": [{"id": "m", "role": "user", "content": text}],
        }
        while not (events := await self._post(rng.choice(self._awake()), "/agui", request)):
            pass
        return request, events[-1].get("outcome", {}).get("interrupts")

    def _awake(self):
        return [replica for replica in self._replicas if replica not in self._frozen]

    async def _deliver(self, route, replica, request, interrupts, delay):
        await asyncio.sleep(delay)
        while not await route(replica, request, interrupts):
            pass
        self.acknowledged |= {interrupt["toolCallId"]: request["threadId"] for interrupt in interrupts}
        if request["threadId"].startswith("order"):
            self.counts["acknowledgements"] += 1

    async def _by_run(self, replica, request, interrupts):
        resume = [{"interruptId": interrupt["id"], **YES} for interrupt in interrupts]
        return await self._post(replica, "/agui", request | {"resume": resume})

    async def _by_inbox(self, replica, request, interrupts):
        return all(
            [await self._post(replica, f"/api/pauses/{each['id']}/answer", YES) for each in interrupts]
        )

    async def _post(self, replica, path, body):
        """The response's events or its one document; or None, after a rest, if it should be sent again."""
        try:
            response = await self._http.post(replica.url + path, json=body)
        except httpx.TransportError:
            await asyncio.sleep(0.5)
        else:
            streamed = [
                json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")
            ]
            assert response.status_code != 500, response.text
            events = streamed or [response.json()]
            last = events[-1]
            # Only a cancellation can have come first, and the checks ask whether it was right.
            if last.get("code") in (None, "already_decided", StaleFacts.code):
                return events
            assert any(advice in last["message"] for advice in PASSING), last
            await asyncio.sleep(0.2)
        self.counts["retries"] += 1
        return None
