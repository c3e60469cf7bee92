"""The caller's own threads."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from pausepoint.http.deps import App, Caller, at_most, json_response
from pausepoint.pauses import views
from pausepoint.pauses.thread import ThreadKey
from pausepoint.store import threads

router = APIRouter(prefix="/api/agents/{agent}/threads", tags=["threads"])


@router.get("")
async def list_threads(
    agent: str,
    user: Caller,
    app: App,
    limit: Annotated[int, Query(ge=1), at_most(200)] = 50,
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0,
) -> Response:
    """Most recently changed first."""
    name = app.catalog.agent(agent).name
    rows = await app.database.read(
        partial(threads.summaries, agent=name, owner=user.id, limit=limit, offset=offset)
    )
    listed = [
        views.present(
            threadId=row.thread_id,
            title=row.title,
            createdAt=views.timestamp(row.created_at),
            updatedAt=views.timestamp(row.updated_at),
        )
        for row in rows
    ]
    return json_response({"threads": listed})


@router.post("/{thread_id:path}/cancel")
async def cancel_thread(agent: str, thread_id: str, user: Caller, app: App) -> Response:
    """Stop the thread's run and cancel its open pauses. A function that has started still finishes."""
    return json_response(views.thread(await app.commands.cancel(ThreadKey(agent, user.id, thread_id))))


@router.get("/{thread_id:path}")
async def get_thread(agent: str, thread_id: str, user: Caller, app: App) -> Response:
    """Messages, state, open pauses and the last context report."""
    return json_response(views.thread(await app.commands.thread(ThreadKey(agent, user.id, thread_id))))


@router.delete("/{thread_id:path}", status_code=204)
async def delete_thread(agent: str, thread_id: str, user: Caller, app: App) -> Response:
    """Cancel the thread's pauses and delete it. Its records stay in the audit log."""
    await app.commands.delete(ThreadKey(agent, user.id, thread_id))
    return Response(status_code=204)
