"""Calling users' functions, sync or async, without blocking the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

# True in an async function of a user's, and in every task that it starts.
_in_users_code = contextvars.ContextVar("pausepoint_in_users_code", default=False)


def blocks(function: Callable[..., Any]) -> bool:
    """Whether `call` gives the function a thread of its own."""
    return not (inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A `sys.exit()` in it, or in a task that it starts, becomes a `RuntimeError`."""
    bound = partial(function, *args, **kwargs)
    result = await _in_own_thread(bound) if blocks(function) else bound()
    if not inspect.isawaitable(result):
        return result
    loop = asyncio.get_running_loop()
    if not isinstance(loop.get_task_factory(), _ExitGuard):
        loop.set_task_factory(_ExitGuard(loop.get_task_factory()))
    token = _in_users_code.set(True)
    try:
        return await _without_exit(result)
    finally:
        _in_users_code.reset(token)


class _ExitGuard:
    """A task factory for users' tasks, whose `SystemExit` would otherwise end the event loop and the server."""

    def __init__(self, inner: Callable[..., asyncio.Future[Any]] | None) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> Any:
        guarded = _without_exit(work) if _in_users_code.get() else work
        task = (
            self._inner(loop, guarded, **options)
            if self._inner
            else asyncio.Task(guarded, loop=loop, **options)
        )
        if guarded is not work:
            # A task that is cancelled before its first step would leave `work` never awaited.
            task.add_done_callback(lambda _: work.close())
        return task


async def _without_exit(work: Awaitable[Any]) -> Any:
    try:
        return await work
    except SystemExit as error:
        raise RuntimeError(f"the function raised {error!r}") from None


def _in_own_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """Slow tools would fill a pool, so each gets a new thread. As a daemon, one that hangs cannot block an exit."""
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
