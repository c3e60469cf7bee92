"""The ASGI app."""

from collections.abc import Iterable
from functools import partial
from typing import cast

from fastapi import FastAPI

from pausepoint.agents.agent import BaseAgent
from pausepoint.http import errors
from pausepoint.http.blocking import Slots
from pausepoint.http.bodies import BodyBudget
from pausepoint.http.draining import LastReply
from pausepoint.http.guard import Guard, allowed_origins
from pausepoint.http.identity.authenticator import Authenticate, Authenticator
from pausepoint.http.identity.in_process import InProcess
from pausepoint.http.lifecycle import Lifecycle
from pausepoint.http.metering import Metering
from pausepoint.http.routes import (
    admin,
    agui,
    audit,
    calls,
    chap,
    console,
    discovery,
    erasure,
    following,
    grants,
    mcp,
    media,
    passkeys,
    pauses,
    sign_in,
    threads,
)
from pausepoint.notify import Notifier
from pausepoint.release import version
from pausepoint.runtime import Runtime
from pausepoint.settings import Settings, load_settings

# The first route that matches serves a request. So those of an approval come first, and one with a pattern comes
# after those that it would shadow.
_ROUTERS = (
    agui.router,
    pauses.plain_router,
    calls.plain_router,
    calls.router,
    pauses.router,
    grants.router,
    passkeys.router,
    # Before `threads`, whose routes take any path as a thread's id.
    following.router,
    threads.router,
    media.router,
    mcp.router,
    admin.router,
    audit.router,
    chap.router,
    erasure.router,
    console.router,
    sign_in.router,
    discovery.router,
)


def create_app(
    agents: Iterable[BaseAgent],
    settings: Settings | None = None,
    *,
    authenticate: Authenticate | None = None,
) -> FastAPI:
    """An ASGI app that serves `agents`, and shares nothing with any other.

    `settings` default to those of the environment and `.env`.

    `authenticate` takes the place of tokens, for an app that knows its users already. It is a function, sync
    or async, from Starlette's `Request` to a `User`, or to None for a 401. It must leave the body unread.
    """
    settings = settings or load_settings()
    settings.check_variables()
    if authenticate is not None:
        settings = settings.with_own_authentication()
    authenticator = Authenticator(settings, authenticate)
    agents = list(agents)
    runtime = Runtime(agents, settings, partial(Notifier, agents=agents))
    lifecycle = Lifecycle(runtime)
    app = FastAPI(
        title="Pausepoint",
        summary="What a person approved runs once, exactly as approved, and the record proves it.",
        version=version(),
        lifespan=lifecycle.lifespan,
        redoc_url=None,
    )
    app.state.runtime = runtime
    app.state.lifecycle = lifecycle
    app.state.authenticator = authenticator
    app.state.in_process = InProcess(app, lifecycle, authenticates=settings.authenticates)
    app.state.slots = Slots()
    app.state.slack = cast(Notifier, runtime.outbox).slack
    # `include_router` would build every route again for each app, and match each request twice.
    for router in _ROUTERS:
        app.router.routes += router.routes
    if app.state.slack:
        from pausepoint.http.routes import slack

        app.router.routes += slack.router.routes
    errors.add_handlers(app)
    if settings.authenticates:
        app.add_middleware(Metering)
    app.add_middleware(BodyBudget, settings=settings)
    app.add_middleware(LastReply, limits=runtime.limits)
    app.add_middleware(Guard, settings=settings, origins=allowed_origins(settings))
    return app
