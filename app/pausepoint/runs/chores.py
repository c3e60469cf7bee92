"""Background work that goes on for as long as the app does."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from pausepoint.errors import Unavailable

log = logging.getLogger(__name__)


async def repeat(name: str, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    """No failure ends it. The database logs its own outages."""
    while True:
        try:
            await chore()
        except Unavailable:
            pass
        except Exception:
            log.exception("%s failed, and will be tried again", name)
        await asyncio.sleep(seconds)
