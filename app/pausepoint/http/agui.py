"""The run routes."""

import asyncio
from dataclasses import replace

from fastapi import APIRouter, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from pausepoint.agui import handler
from pausepoint.agui.listener import Listener
from pausepoint.agui.request import read_request
from pausepoint.http.deps import caller_of, documented_body, read_body, runtime_of
from pausepoint.http.media import media_url

router = APIRouter(tags=["runs"])

_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    # Proxies must neither compress nor buffer the stream.
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
_STRING = {"type": "string"}
_ARRAY = {"type": "array", "items": {"type": "object"}}
_OPENAPI = documented_body(
    {
        "threadId": "t1",
        "runId": "r1",
        "messages": [{"id": "m1", "role": "user", "content": "send an email to ada@example.com"}],
    },
    {
        "title": "RunAgentInput",
        "type": "object",
        "required": ["threadId", "runId", "messages"],
        "properties": {
            **dict.fromkeys(("threadId", "runId", "protocolVersion"), _STRING),
            **dict.fromkeys(("messages", "tools", "context", "resume"), _ARRAY),
            "state": {},
            "forwardedProps": {},
        },
    },
) | {
    "responses": {"200": {"description": "AG-UI events.", "content": {"text/event-stream": {}}}},
    "security": [{"JWT": []}],
}


class EventStream(Response):
    """Listens to a run. A disconnect detaches the listener, and leaves the run alone."""

    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self._listener = listener

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        listener = self._listener
        watcher = asyncio.create_task(self._watch(receive))
        try:
            await send({"type": "http.response.start", "status": 200, "headers": list(_HEADERS)})
            more = True
            while more:
                body = await listener.read()
                more = not listener.exhausted
                await send({"type": "http.response.body", "body": body, "more_body": more})
        finally:
            watcher.cancel()
            listener.detach()

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._listener.detach()


@router.post("/agui", response_class=Response, openapi_extra=_OPENAPI)
async def run_first_agent(request: Request) -> Response:
    """Stream one run of the first agent."""
    return await _run(request, None)


@router.post("/{agent}/agui", response_class=Response, openapi_extra=_OPENAPI)
async def run_agent(agent: str, request: Request) -> Response:
    """Stream one run of the named agent."""
    return await _run(request, agent)


async def _run(request: Request, name: str | None) -> Response:
    # Called directly: as dependencies they would cost more than reading the request does.
    user, app = await caller_of(request), await runtime_of(request)
    agent = app.catalog.first if name is None else app.catalog.agent(name)
    settings = app.settings
    app.check_capacity(user)
    body = await read_body(request, settings.max_body_bytes)
    run_request = read_request(body, max_depth=settings.max_json_depth, max_messages=settings.max_messages)
    run_request = replace(run_request, media_url=media_url(request, app, agent.name, run_request.thread_id))
    listener, _ = await handler.start(app.services, agent, user, run_request)
    return EventStream(listener)
