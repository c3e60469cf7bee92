"""Following a thread: the events route, and the restore of a thread that a run holds."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.routing import APIRoute
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import Scope

from pausepoint.agents.agent import BaseAgent
from pausepoint.agui import following
from pausepoint.agui.request import RunRequest
from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.core.rules import User
from pausepoint.http.access import OpenAgent
from pausepoint.http.deps import App, Caller
from pausepoint.http.routes.media import media_url
from pausepoint.http.sse import STREAM, EventStream
from pausepoint.ids import new_id


class _EventsRoute(APIRoute):
    """A thread's id may itself end in "/events". Its slash is then escaped, and the thread route gets it."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        escaped = (scope.get("raw_path") or b"").lower().endswith(b"%2fevents")
        return (Match.NONE, {}) if escaped else super().matches(scope)


router = APIRouter(tags=["threads"], route_class=_EventsRoute)


@router.get("/api/agents/{agent}/threads/{thread_id:path}/events", response_class=Response, responses=STREAM)
async def follow_thread(
    agent: OpenAgent,
    thread_id: str,
    user: Caller,
    app: App,
    request: Request,
    protocol_version: Annotated[str | None, Query(alias="protocolVersion")] = None,
) -> Response:
    """Restore the thread, then stream every later run of it, whoever begins it."""
    thread = await app.commands.thread(ThreadKey(agent.name, user.id, thread_id))
    restore = RunRequest(
        thread_id=thread_id,
        run_id=new_id("run"),
        modern=bool(protocol_version),
        media_url=media_url(request, app, agent.name, thread_id),
    )
    return await follow(app, agent, user, thread, restore, once=False)


async def follow(
    app: App, agent: BaseAgent, user: User, thread: Thread, request: RunRequest, *, once: bool
) -> Response:
    follower = await app.services.live.follow(thread)
    runs = following.Runs(request, agent.state, once=once)
    expires_at = user.claims.get("exp")
    chunks = following.stream(follower, runs, expires_at if isinstance(expires_at, int | float) else None)
    return EventStream(chunks, partial(app.services.live.leave, follower))
