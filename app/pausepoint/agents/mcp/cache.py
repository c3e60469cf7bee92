"""The tools that a server last listed, and the connection that it listed them on."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from pausepoint import jsonvalue
from pausepoint.errors import Unavailable
from pausepoint.jsonvalue import JsonObject

if TYPE_CHECKING:
    from pausepoint.agents.mcp.connection import ServerSession
    from pausepoint.agents.mcp.tool import MCPTool

log = logging.getLogger(__name__)

# Notices of change are optional, so the list is asked for again once it is this old.
_FRESH_SECONDS = 2
# How long a model's step waits for a new list before it makes do with the last.
_PATIENCE_SECONDS = 1


class ToolCache:
    """One event loop's view of a server. Asking for its tools connects again if the connection was lost."""

    def __init__(
        self,
        connect: Callable[[], ServerSession],
        make_tools: Callable[[ToolCache, ServerSession, list[JsonObject]], list[MCPTool]],
    ) -> None:
        self._connect = connect
        self._make_tools = make_tools
        self._current: ServerSession | None = None
        self._open: set[ServerSession] = set()
        self._listing: asyncio.Task[list[MCPTool]] | None = None
        self._listed: tuple[ServerSession, list[JsonObject]] | None = None
        self._tools: list[MCPTool] = []
        self._asked_at = -math.inf

    @property
    def started(self) -> bool:
        return self._listed is not None

    async def recent(self) -> list[MCPTool]:
        """The tools to offer a model. If the server is slow or down these are the last known, so a chat goes on."""
        if time.monotonic() - self._asked_at > _FRESH_SECONDS:
            await asyncio.wait([self._ask()], timeout=_PATIENCE_SECONDS)
        return self._tools

    async def latest(self) -> list[MCPTool]:
        """As the server has them now. Raises `Unavailable`."""
        return await asyncio.shield(self._ask())

    def invalidate(self) -> None:
        self._asked_at = -math.inf

    async def aclose(self) -> None:
        tasks: list[asyncio.Task[object]] = [connection.task for connection in self._open]
        if self._listing and self._listing.cancel():
            tasks.append(self._listing)
        for connection in self._open:
            connection.close()
        if tasks:
            await asyncio.wait(tasks)

    def _ask(self) -> asyncio.Task[list[MCPTool]]:
        """All who ask at once share one request, and so one new process if the old has died."""
        self._asked_at = time.monotonic()
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list())
            self._listing.add_done_callback(self._log_failure)
        return self._listing

    async def _list(self) -> list[MCPTool]:
        if self._current is not None:
            try:
                return await self._list_on(self._current)
            except Unavailable as error:
                log.warning("%s Connecting again.", error)
        connection = self._current = self._connect()
        self._open.add(connection)
        connection.task.add_done_callback(lambda _: self._open.discard(connection))
        return await self._list_on(connection)

    async def _list_on(self, connection: ServerSession) -> list[MCPTool]:
        try:
            listed = await connection.list_tools()
        except Unavailable:
            connection.retire()
            self._current = None
            raise
        if not (self._listed and self._listed[0] is connection and jsonvalue.same(self._listed[1], listed)):
            # Checking a long list of schemas takes most of a second.
            self._tools = await asyncio.to_thread(self._make_tools, self, connection, listed)
            self._listed = (connection, listed)
        return self._tools

    def _log_failure(self, listing: asyncio.Task[list[MCPTool]]) -> None:
        if not listing.cancelled() and (error := listing.exception()) and self.started:
            log.warning("%s", error)
