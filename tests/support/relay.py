"""The network between a server and its PostgreSQL: a TCP proxy on loopback that can be slow, or go silent."""

import asyncio
import threading
from contextlib import suppress

from sqlalchemy import make_url


class Relay:
    def __init__(self, url, round_trip=0.0):
        """`round_trip` is the seconds that it adds to each."""
        self._target = make_url(url)
        self._delay = round_trip / 2
        self._silences = 0
        # A silent connection is watched by nothing, and would be collected.
        self._joined = set()
        # Each time that a client speaks first, or after an answer.
        self.round_trips = 0

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listening)])
        self._thread.start()
        listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()

    def go_silent(self):
        """The connections that are open stay so, and pass nothing on. New ones work."""
        self._silences += 1

    async def _serve(self, listening):
        self._loop, self._stopped = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.url = self._target.set(port=server.sockets[0].getsockname()[1]).render_as_string(False)
        listening.set()
        await self._stopped.wait()
        server.close()

    async def _join(self, from_client, to_client):
        silences, last_spoke = self._silences, None
        self._joined.add(asyncio.current_task())

        async def pass_on(reader, writer):
            nonlocal last_spoke
            with suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    if silences == self._silences:
                        self.round_trips += reader is from_client and last_spoke is not from_client
                        last_spoke = reader
                        self._later(writer, data)
            if silences == self._silences:
                self._later(writer, None)

        with suppress(ConnectionError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection(self._target.host, self._target.port)
            try:
                await asyncio.gather(pass_on(from_client, to_server), pass_on(from_server, to_client))
            finally:
                to_server.close()
        to_client.close()
        self._joined.remove(asyncio.current_task())

    def _later(self, writer, data):
        def deliver():
            if data is None:
                writer.close()
            elif not writer.is_closing():
                writer.write(data)

        self._loop.call_later(self._delay, deliver) if self._delay else deliver()
