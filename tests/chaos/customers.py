"""The load. Each approval goes to both replicas at once, and to each again until that one acknowledges it."""

import asyncio
import json
import random
from collections import Counter

import httpx

YES = {"status": "resolved", "payload": {"approved": True}}
# What a client is told to retry. Any other refusal is a failure of the test.
PASSING = ("shutting down", "database is unavailable", "took over")


class Customers:
    def __init__(self, http, replicas, frozen, seed):
        # The call of each order whose approval was acknowledged.
        self.acknowledged = {}
        self.counts = Counter()
        self._http = http
        self._replicas = replicas
        self._frozen = frozen
        self._seed = seed

    async def order(self, order, tasks):
        """Returns at the first acknowledgement. The other delivery goes on among `tasks`."""
        rng = random.Random(f"{self._seed} {order}")
        routes = [rng.choice([self._by_run, self._by_inbox]) for _ in self._replicas]
        request = {
            "threadId": order,
            "runId": "r",
            "messages": [{"id": "m", "role": "user", "content": order}],
        }
        while not (events := await self._post(rng.choice(self._awake()), "/agui", request)):
            pass
        [interrupt] = events[-1]["outcome"]["interrupts"]
        deliveries = [
            tasks.create_task(self._deliver(route, replica, request, interrupt))
            for route, replica in zip(routes, self._replicas, strict=True)
        ]
        await asyncio.wait(deliveries, return_when=asyncio.FIRST_COMPLETED)

    def _awake(self):
        return [replica for replica in self._replicas if replica not in self._frozen]

    async def _deliver(self, route, replica, request, interrupt):
        while not await route(replica, request, interrupt):
            pass
        self.acknowledged[request["threadId"]] = interrupt["toolCallId"]
        self.counts["acknowledgements"] += 1

    async def _by_run(self, replica, request, interrupt):
        return await self._post(
            replica, "/agui", request | {"resume": [{"interruptId": interrupt["id"], **YES}]}
        )

    async def _by_inbox(self, replica, request, interrupt):
        return await self._post(replica, f"/api/pauses/{interrupt['id']}/answer", YES)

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
            events = streamed or [response.json()]
            last = events[-1]
            if "code" not in last:
                return events
            assert any(advice in last["message"] for advice in PASSING), last
            await asyncio.sleep(0.2)
        self.counts["retries"] += 1
        return None
