"""Calling users' functions, sync or async, without blocking the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    bound = partial(function, *args, **kwargs)
    result = bound() if inspect.iscoroutinefunction(function) else await _in_own_thread(bound)
    return await result if inspect.isawaitable(result) else result


def _in_own_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """Not a pool, which slow tools would fill; and a daemon, so that one that hangs cannot stop an exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            # An awaited future cannot carry SystemExit or StopIteration safely.
            carried = isinstance(error, Exception) and not isinstance(error, StopIteration)
            future.set_exception(error if carried else RuntimeError(f"the function raised {error!r}"))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)
