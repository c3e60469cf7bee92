"""The ASGI app."""

from collections.abc import Iterable
from importlib.metadata import version

from fastapi import FastAPI

from pausepoint.agents.agent import BaseAgent
from pausepoint.http import agui, audit, chap, console, discovery, errors, pauses, threads
from pausepoint.http.auth import Authenticator
from pausepoint.http.guard import Guard, allowed_origins
from pausepoint.http.lifecycle import Lifecycle
from pausepoint.runs.runtime import Runtime
from pausepoint.settings import Settings, load_settings


def create_app(agents: Iterable[BaseAgent], settings: Settings | None = None) -> FastAPI:
    """An app that serves `agents`, and shares nothing with any other. Settings default to the environment's."""
    settings = settings or load_settings()
    runtime = Runtime(agents, settings)
    lifecycle = Lifecycle(runtime)
    app = FastAPI(
        title="Pausepoint",
        summary="What a person approved runs once, exactly as approved, and the record proves it.",
        version=version("pausepoint"),
        lifespan=lifecycle.lifespan,
        redoc_url=None,
    )
    app.state.runtime = runtime
    app.state.lifecycle = lifecycle
    app.state.authenticator = Authenticator(settings)
    for routes in (agui, pauses, threads, audit, chap, console, discovery):
        app.include_router(routes.router)
    errors.add_handlers(app)
    app.add_middleware(Guard, settings=settings, origins=allowed_origins(settings))
    return app
