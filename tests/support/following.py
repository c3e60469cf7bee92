"""A page that follows its thread, reading in the background and checking each run as it ends."""

import asyncio
import copy
import json
import math
import socket
import threading
from contextlib import suppress

import httpx

from pausepoint.models import Text
from tests.support.stream import Stream
from tests.support.waiting import eventually


class Following:
    """Reads the events route, or with `restore` the answer to a request with no messages.

    `page` must be a fresh one, and is changed as the events come.
    """

    def __init__(self, page, *, restore=False):
        self.page = page
        self.events = []
        self.keep_alives = 0
        # The messages as they were before each snapshot, which would hide any mistake in the deltas.
        self.before_snapshots = []
        self._runs = []
        self._failure = None
        self._body = page.body(messages=[])
        version = {key: self._body[key] for key in ["protocolVersion"] if key in self._body}
        request = (
            page.http.build_request("POST", f"/{page.agent}/agui", json=self._body)
            if restore
            else page.http.build_request("GET", f"{page.thread_url}/events", params=version)
        )
        self._response = page.http.send(request, stream=True)
        assert self._response.status_code == 200, self._response.read()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.until(lambda: self.of("MESSAGES_SNAPSHOT"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def open(self):
        return self._reader.is_alive()

    @property
    def in_a_run(self):
        return self.events[-1]["type"] not in ("RUN_FINISHED", "RUN_ERROR")

    @property
    def text(self):
        """The last answer so far."""
        return next(
            (m.get("content", "") for m in reversed(self.page.messages) if m["role"] == "assistant"), ""
        )

    def of(self, event_type):
        return [event for event in self.events if event["type"] == event_type]

    def until(self, condition):
        eventually(lambda: self._failure or condition())
        if self._failure:
            raise self._failure

    def run(self, number):
        """Wait for a run to end. The restore is number 0."""
        self.until(lambda: len(self._runs) > number)
        return self._runs[number]

    def close(self):
        if self.open:
            with suppress(OSError):
                self._response.extensions["network_stream"].get_extra_info("socket").shutdown(
                    socket.SHUT_RDWR
                )
        self._reader.join()
        self._response.close()

    def _read(self):
        unread, run = b"", b""
        try:
            for data in self._response.iter_bytes():
                *frames, unread = (unread + data).split(b"\n\n")
                for frame in frames:
                    if frame.startswith(b":"):
                        self.keep_alives += 1
                        continue
                    run += frame + b"\n\n"
                    event = json.loads(frame.removeprefix(b"data: "))
                    if event["type"] == "MESSAGES_SNAPSHOT":
                        self.before_snapshots.append(copy.deepcopy(self.page.messages))
                    self.page.apply(copy.deepcopy(event))
                    ended = event["type"] in ("RUN_FINISHED", "RUN_ERROR")
                    checked = [Stream(run, self._body)] if ended else []
                    self.events.append(event)
                    self._runs += checked
                    run = b"" if ended else run
        except httpx.TransportError:
            pass
        except Exception as failure:
            self._failure = failure


class Paced:
    """Holds a model or a tool back at each `beat`, so that a test can act at any point of a run."""

    def __init__(self, allowed=0):
        self.allowed = allowed
        self.reached = 0

    async def beat(self):
        self.reached = number = self.reached + 1
        while number > self.allowed:
            await asyncio.sleep(0.002)

    def go_to(self, number):
        """Let this many beats pass, and wait until the next is held."""
        self.allowed = number
        eventually(lambda: self.reached > number)

    def finish(self):
        self.allowed = math.inf


class PacedModel(Paced):
    """Gives each response, a list of chunks or exceptions, one beat at a time. Then it says "Done."."""

    def __init__(self, *responses):
        super().__init__()
        self.responses = list(responses)
        self.prompts = []

    async def stream(self, prompt):
        self.prompts.append(prompt)
        for chunk in self.responses.pop(0) if self.responses else ["Done."]:
            await self.beat()
            if isinstance(chunk, Exception):
                raise chunk
            yield Text(chunk) if isinstance(chunk, str) else chunk
