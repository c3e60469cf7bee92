"""Servers under measurement, and the work that they are given. Every job checks that it was done whole."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import psutil

from tests.peers import direct
from tests.peers.model import TOKEN
from tests.peers.servers import PeerServer, Process

OURS = "pausepoint"
_SILENCE = aiohttp.ClientTimeout(total=None, sock_read=300)


class Pausepoint(Process):
    """With its default settings: durable commits, a CHAP record for every decision, and JSON logs."""

    refunds = PeerServer.refunds

    def __init__(self, model, folder, **env):
        command = [
            sys.executable,
            "-m",
            "pausepoint",
            "serve",
            Path(__file__).with_name("agents.py"),
            "--port",
        ]
        super().__init__(
            command, folder, {"PAUSEPOINT_MODEL": "scripted", "OPENAI_BASE_URL": model.url, **env}
        )
        self.url = f"http://127.0.0.1:{self.port}/agui"


class Subject:
    def __init__(self, name, server, session):
        self.name = name
        self.server = server
        self._session = session
        # Whether a long thread's first message still reaches the model.
        self.sends_whole_thread = None

    @property
    def resident_bytes(self):
        return psutil.Process(self.server.process.pid).memory_info().rss

    async def cpu_ms(self, job, count, concurrency=1):
        """The server process's CPU time for one job, over `count` of them."""
        process = psutil.Process(self.server.process.pid)
        before = sum(process.cpu_times()[:2])
        await repeat(job, count, concurrency)
        return (sum(process.cpu_times()[:2]) - before) * 1000 / count

    async def post(self, body, on_first_token=None):
        async with self._session.post(self.server.url, json=body, headers=direct.HEADERS) as response:
            assert response.status == 200, await response.text()
            received = bytearray()
            async for data in response.content.iter_any():
                received += data
                if on_first_token and TOKEN.encode() in received:
                    on_first_token()
                    on_first_token = None
        events = direct.events_of(bytes(received))
        assert events[-1]["type"] == "RUN_FINISHED", (self.name, events[-1])
        return events

    async def stream(self, tokens, milliseconds="", on_first_token=None):
        events = await self.post(direct.request(f"stream {tokens} {milliseconds}".strip()), on_first_token)
        assert direct.text_of(events).split() == [TOKEN.strip()] * tokens, self.name

    async def round_trip(self, history=(), thread_id=None):
        """Ask, pause, approve, run, answer. Returns the conversation afterwards."""
        order = direct.new_id()
        asked = direct.request(f"refund {order}", history, thread_id)
        approval = direct.approval(self.name, asked, await self.post(asked))
        events = await self.post(approval)
        assert direct.text_of(events) == f"Done: Refunded 10 for {order}", (self.name, events[-3:])
        return direct.messages_after(approval, events)

    async def stored_round_trip(self, thread_id):
        """The same as the Python client makes it: with the history left on the server, and the thread read after."""
        order, stored = direct.new_id(), {"forwardedProps": {"history": "stored"}}
        asked = direct.request(f"refund {order}", (), thread_id) | stored
        [interrupt] = (await self.post(asked))[-1]["outcome"]["interrupts"]
        await self._json("GET", f"/api/agents/support/threads/{thread_id}")
        resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]
        events = await self.post(asked | {"runId": direct.new_id(), "messages": [], "resume": resume})
        assert direct.text_of(events) == f"Done: Refunded 10 for {order}", events[-3:]
        await self._json("GET", f"/api/agents/support/threads/{thread_id}")

    async def toolbox_round_trip(self):
        """Call, approve in the inbox, and wait for the result."""
        order = direct.new_id()
        body = {"tool": "refund", "arguments": {"order": order, "amount": 10}, "key": order}
        call = await self._json("POST", "/api/agents/payments/calls", body)
        answer = {"status": "resolved", "payload": {"approved": True}}
        await self._json("POST", f"/api/pauses/{call['pauseId']}/answer", answer)
        ended = await self._json("GET", f"/api/agents/payments/calls/{call['id']}?wait=30")
        assert ended["result"] == f"Refunded 10 for {order}", ended

    async def _json(self, method, path, body=None):
        url = self.server.url.removesuffix("/agui") + path
        async with self._session.request(method, url, json=body) as response:
            assert response.ok, await response.text()
            return await response.json()

    @asynccontextmanager
    async def long_thread(self, length):
        """A job that makes one round trip after another on a thread that already has `length` messages."""
        texts = [f"Message {n}. " + "word " * 20 for n in range(length - 4)]
        thread_id = direct.new_id()
        history = [
            {"id": direct.new_id(), "role": ("user", "assistant")[n % 2], "content": text}
            for n, text in enumerate(texts)
        ]
        recalled = await self.post(direct.request("recall", history))
        if texts[0] not in direct.text_of(recalled):
            # It reads only a request's last message, so its thread is long only once it has had every turn.
            history = []
            for text in texts[::2]:
                asked = direct.request(text, history, thread_id)
                history = direct.messages_after(asked, await self.post(asked))

        async def job():
            known = {message["id"] for message in history}
            history.extend(m for m in await self.round_trip(history, thread_id) if m["id"] not in known)

        await job()
        yield job
        # Afterwards, since the answer repeats half of the thread and would be stored in it.
        recalled = await self.post(direct.request("recall", history, thread_id))
        self.sends_whole_thread = texts[0] in direct.text_of(recalled)


def session():
    # A short keep-alive, since a peer closes idle connections while another is being measured.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2), timeout=_SILENCE
    )


async def repeat(job, count, concurrency=1):
    turns = iter(range(count))

    async def work():
        for _ in turns:
            await job()

    await asyncio.gather(*(work() for _ in range(concurrency)))


async def seconds(awaitable):
    began = time.perf_counter()
    await awaitable
    return time.perf_counter() - began
