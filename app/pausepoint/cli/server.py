"""Running the app under uvicorn, in a process that is ours to tune."""

import gc
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from dotenv import load_dotenv
from fastapi import FastAPI

from pausepoint.cli.loading import load_agents
from pausepoint.errors import ConfigurationError
from pausepoint.http.app import create_app
from pausepoint.http.guard import OPEN_UP, is_loopback
from pausepoint.settings import load_settings
from pausepoint.store.migrate import migrate
from pausepoint.telemetry import configure_logging

log = logging.getLogger("pausepoint")

# Workers are new processes, and learn what to serve from their environment.
_TARGET = "PAUSEPOINT_SERVE_TARGET"
# Longer than a proxy keeps an idle connection, so that the proxy is the one to close it.
_KEEP_ALIVE_SECONDS = 75


def serve(target: str | None, host: str, port: int, workers: int) -> int:
    settings = load_settings()
    if not (0 < port < 65536 and workers > 0):
        raise ConfigurationError("--port must be from 1 to 65535, and --workers 1 or more.")
    if not (is_loopback(host) or settings.authenticates or settings.allow_unauthenticated):
        raise ConfigurationError(
            f"Without authentication the server binds to loopback only, not {host}. {OPEN_UP}"
        )
    # Users' own tools, and ${NAME} in a TOML file, read the environment too.
    load_dotenv(".env", encoding="utf-8-sig")
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    os.environ[_TARGET] = target or ""
    os.environ["PAUSEPOINT_PUBLIC_URL"] = settings.public_url or url
    # Built here whatever the number of workers, so that a mistake is reported once, and plainly.
    app = build_app()
    runtime = app.state.runtime
    migrate(runtime.database)
    runtime.database.close()
    log.info("serving %s at %s", ", ".join(runtime.catalog.agents), url)
    uvicorn.run(
        app if workers == 1 else f"{__name__}:{build_app.__name__}",
        factory=workers > 1,
        workers=workers,
        host=host,
        port=port,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(settings.drain_seconds) + 3,
    )
    return 0


def build_app() -> FastAPI:
    settings = load_settings()
    configure_logging(settings.log_format, settings.log_level)
    app = create_app(load_agents(os.environ[_TARGET], settings), settings)
    inner = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with inner(app):
            # What exists by now lives for good, and need not be walked by every collection.
            gc.freeze()
            gc.set_threshold(20_000, 20, 20)
            yield

    app.router.lifespan_context = lifespan
    return app
