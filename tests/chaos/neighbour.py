"""Another user of the same server, who does the worst that its limits allow."""

import asyncio
import json
import uuid
from collections import Counter
from contextlib import suppress
from functools import cache, partial

import httpx

from tests.chaos.noise import LIMITS

_CHUNK = 256 * 1024


@cache
def _large(field):
    """JSON text, made once: the load must cost the server more than it costs the test."""
    if field == "lists":
        return json.dumps([[]] * (LIMITS["max_json_values"] - 100)).encode()
    if field == "text":
        return json.dumps("x" * (LIMITS["max_body_bytes"] - 1024)).encode()
    count = LIMITS["max_messages"] - 10
    roles = ("user", "assistant")
    return json.dumps(
        [{"id": f"{field}{n}", "role": roles[n % 2], "content": "Hello."} for n in range(count - 1)]
    ).encode()


class Neighbour:
    def __init__(self, http):
        self._http = http
        # The HTTP statuses that each habit got.
        self.statuses = Counter()
        self.habits = {
            "publishes state": partial(self._say, "publish"),
            "leaves tools hanging": partial(self._say, "hang"),
            "fetches large results": partial(self._say, "dump"),
            "opens large pauses": partial(self._say, "load"),
            "streams without end": partial(self._say, "babble"),
            "sends many values": lambda url: self._say("hello", url, state=_large("lists")),
            "sends a large body": lambda url: self._say("hello", url, state=_large("text")),
            "resends a long history": self._resend,
            "stalls uploads": self._stall,
        }

    async def indulge(self, habit, url):
        status = "cut off"
        with suppress(httpx.TransportError):
            status = await self.habits[habit](url)
        self.statuses[habit, status] += 1
        if status != 200:
            await asyncio.sleep(0.2)

    async def _say(self, text, url, state=b"{}"):
        said = json.dumps([{"id": "m", "role": "user", "content": text}]).encode()
        return await self._run(url, uuid.uuid4().hex, said, state)

    async def _resend(self, url):
        thread = uuid.uuid4().hex
        for ids in ("ids a", "ids b"):
            status = await self._run(url, thread, _large(ids), b"{}")
        return status

    async def _stall(self, url):
        return await self._run(url, "stalled", b"[]", _large("text"), stall=5)

    async def _run(self, url, thread, messages, state, stall=0):
        parts = [
            f'{{"threadId": "{thread}", "runId": "r", "messages": '.encode(),
            messages,
            b', "state": ',
            state,
        ]

        async def body():
            for part in parts:
                for start in range(0, len(part), _CHUNK):
                    yield part[start : start + _CHUNK]
            await asyncio.sleep(stall)
            yield b"}"

        headers = {"content-length": str(sum(map(len, parts)) + 1)}
        async with self._http.stream(
            "POST", f"{url}/noisy/agui", content=body(), headers=headers
        ) as response:
            async for _ in response.aiter_raw():
                pass
        return response.status_code


def client(token):
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    return httpx.AsyncClient(headers=headers, timeout=None, limits=limits, trust_env=False)
