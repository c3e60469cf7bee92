"""The context providers that ship with Pausepoint."""

import asyncio
import logging
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pausepoint.agents.context import RunContext
from pausepoint.errors import ConfigurationError
from pausepoint.wire.history import Message

log = logging.getLogger(__name__)


class FileProvider:
    """A context provider that gives a UTF-8 text file, read again whenever it has changed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._last: tuple[object, str] = (None, "")

    async def provide(self, ctx: RunContext, messages: Sequence[Message]) -> str:
        """The file's text."""
        return await asyncio.to_thread(self._read)

    def _read(self) -> str:
        stat = self._path.stat()
        version = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        seen, text = self._last
        if version != seen:
            try:
                text = self._path.read_text("utf-8-sig")
            except UnicodeError:
                # The failure of a provider is logged by its type alone, which would not say what to mend.
                log.error("%s is not UTF-8 text. Save it again as UTF-8.", self._path)
                raise
            self._last = (version, text)
        return text


class TimeProvider:
    """A context provider that gives the date and time, to the minute. Register it with `placement="end"`.

    `timezone` is an IANA name, such as Europe/Paris.
    """

    def __init__(self, timezone: str = "UTC") -> None:
        try:
            self._zone = UTC if timezone == "UTC" else ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError):
            raise ConfigurationError(
                f"{timezone!r} is not an IANA time zone, such as Europe/Paris."
            ) from None

    async def provide(self, ctx: RunContext, messages: Sequence[Message]) -> str:
        """One sentence with the weekday, the date, the time and the zone."""
        return f"The current time is {datetime.now(self._zone):%A %Y-%m-%d %H:%M} ({self._zone})."
