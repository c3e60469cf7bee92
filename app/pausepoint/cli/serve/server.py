"""Running the app under uvicorn, in a process that is ours to tune."""

import asyncio
import atexit
import ctypes
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from types import FrameType

import uvicorn
from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE

from pausepoint.cli.loading import export_dotenv, load_agents
from pausepoint.cli.serve.protocol import LimitedProtocol
from pausepoint.cli.serve.sockets import bound, listen
from pausepoint.cli.serve.workers import follow_supervisor, supervise
from pausepoint.errors import ConfigurationError, PausepointError
from pausepoint.http.app import create_app
from pausepoint.http.guard import OPEN_UP, is_loopback
from pausepoint.runtime import Runtime
from pausepoint.settings import Settings, load_settings, unknown_variables
from pausepoint.settings.environment import SERVE_TARGET
from pausepoint.telemetry import configure_logging

log = logging.getLogger("pausepoint")

_EVERY_ADDRESS = ("0.0.0.0", "::")
# Longer than a proxy keeps an idle connection, so that the proxy is the one to close it.
_KEEP_ALIVE_SECONDS = 75
# A worker that is silent for this long is killed, and a busy machine is slow to start one.
_WORKER_SILENCE_SECONDS = 15


def serve(target: str | None, host: str, port: int, workers: int) -> int:
    settings = load_settings()
    if not (0 < port < 65536 and workers > 0):
        raise ConfigurationError("--port must be from 1 to 65535, and --workers 1 or more.")
    if not (is_loopback(host) or settings.authenticates or settings.allow_unauthenticated):
        raise ConfigurationError(
            f"Without authentication the server binds to loopback only, not {host}. "
            f"{OPEN_UP} {unknown_variables()}".rstrip()
        )
    _exit_on_sigterm()
    # Users' own tools, and ${NAME} in a TOML file, read the environment too.
    export_dotenv()
    url = _url(host, port)
    os.environ[SERVE_TARGET] = target or ""
    # A server that listens everywhere cannot know by which name people reach it.
    if not settings.public_url and host not in _EVERY_ADDRESS:
        os.environ["PAUSEPOINT_PUBLIC_URL"] = url
    with bound(host, port) as sockets:
        # Built and tried here whatever the number of workers, so that a mistake is reported once, and plainly.
        app = build_app()
        runtime: Runtime = app.state.runtime
        if workers == 1:
            _Server(_config(app, settings), runtime, url).run(sockets)
        else:
            asyncio.run(_rehearse(runtime))
            _open(sockets, runtime, url)
            factory = f"{__name__}:{build_worker_app.__name__}"
            supervise(_config(factory, settings, workers), sockets)
    return 0


def build_app() -> FastAPI:
    settings = load_settings()
    configure_logging(settings.log_format, settings.log_level)
    app = create_app(load_agents(os.environ[SERVE_TARGET], settings), settings)
    app.state.lifecycle.protect_logs(every_logger=True)
    inner = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with inner(app):
            # What exists by now lives for good, and need not be walked by every collection.
            gc.freeze()
            gc.set_threshold(20_000, 20, 20)
            # A transaction gives up the interpreter at every statement. While streams keep the event loop
            # busy, it would wait the default 5 ms to get it back each time, and new runs would queue.
            sys.setswitchinterval(0.0005)
            _return_large_blocks()
            yield
        # Python never finalises what is frozen, so a file that the user's module left open would not be flushed.
        gc.unfreeze()

    app.router.lifespan_context = lifespan
    return app


def _return_large_blocks() -> None:
    """Have glibc give each block of a megabyte or more back to the system when it is freed.

    By default it learns to keep such blocks in its heaps, one heap for each thread. After a few large requests, a
    third of the process's memory was gaps between them.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mmap_threshold, trim_threshold = -3, -1
        mallopt(mmap_threshold, 2**20)
        mallopt(trim_threshold, 8 * 2**20)


def build_worker_app() -> FastAPI:
    follow_supervisor()
    try:
        return build_app()
    except Exception as error:
        log.error("cannot start: %s", error, exc_info=not isinstance(error, PausepointError))
        # With any other status the supervisor would start the same failure again, for ever.
        sys.exit(STARTUP_FAILURE)


def _exit_on_sigterm() -> None:
    """Make a stop that was asked for an ordinary exit, which runs the user's `atexit` functions.

    Call this before uvicorn takes over the signal. Once it has drained, it puts this handler back and raises it again.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


class _Config(uvicorn.Config):
    def get_loop_factory(self) -> Callable[[], asyncio.AbstractEventLoop] | None:
        """A worker calls this before it takes over the signals, and builds its app only afterwards."""
        _exit_on_sigterm()
        return super().get_loop_factory()

    def load(self) -> None:
        super().load()
        # A worker has a thread that never ends and holds this object. Python does not finalise what such a thread
        # can reach, so a file that the user's module left open would not be flushed.
        atexit.register(delattr, self, "loaded_app")


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runtime: Runtime, url: str) -> None:
        super().__init__(config)
        self._runtime = runtime
        self._url = url
        self._hurried = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start the runtime here, since uvicorn shows an error in the lifespan as a traceback."""
        try:
            await self._runtime.start()
            _open(sockets or [], self._runtime, self._url)
        except Exception:
            await self._runtime.aclose()
            raise
        await super().startup(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second Ctrl-C still lets each stream end properly. Only a third drops them, as uvicorn would."""
        if sig == signal.SIGINT and self.should_exit and not self._hurried:
            self._hurried = True
            asyncio.get_running_loop().call_soon_threadsafe(self._runtime.cut_drain_short)
        else:
            super().handle_exit(sig, frame)


async def _rehearse(runtime: Runtime) -> None:
    """Do what each worker will do at its start, so that a mistake shows before any is started."""
    try:
        await runtime.prepare()
    finally:
        await runtime.aclose()


def _open(sockets: list[socket.socket], runtime: Runtime, url: str) -> None:
    listen(sockets)
    log.info("serving %s at %s", ", ".join(runtime.catalog.agents), url)


def _url(host: str, port: int) -> str:
    name = "localhost" if host in _EVERY_ADDRESS else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def _config(app: FastAPI | str, settings: Settings, workers: int = 1) -> uvicorn.Config:
    return _Config(
        app,
        factory=isinstance(app, str),
        workers=workers,
        http=partial(LimitedProtocol, settings.max_header_bytes),  # type: ignore[arg-type]
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(settings.drain_seconds) + 3,
        timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
    )
