"""The inbox."""

import math
from functools import partial
from itertools import takewhile
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from pausepoint.agui.reading import optional, required
from pausepoint.agui.request import check_id, read_answer
from pausepoint.errors import InvalidRequest
from pausepoint.http.deps import App, Caller, at_most, documented_body, json_response, read_json
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses import conversation, views
from pausepoint.pauses.answers import MAX_NOTE_CHARACTERS
from pausepoint.pauses.call import Call, User
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import Message, Thread, ThreadKey
from pausepoint.store import inbox

router = APIRouter(prefix="/api/pauses", tags=["inbox"])

_GROUPS = {"all": (), "closed": tuple(status for status in Status if status is not Status.OPEN)}


@router.get("")
async def list_pauses(
    user: Caller,
    app: App,
    status: Annotated[str, Query(description="all, closed, or statuses separated by commas")] = "open",
    agent: str | None = None,
    tool: str | None = None,
    thread_id: Annotated[str | None, Query(alias="threadId")] = None,
    may_decide: Annotated[bool | None, Query(alias="mayDecide")] = None,
    cursor: Annotated[str | None, Query(description="`next` from the page before")] = None,
    limit: Annotated[int, Query(ge=1), at_most(200)] = 50,
) -> Response:
    """The pauses that the caller owns or may decide, newest first."""
    query = inbox.Query(
        agents=[app.catalog.agent(agent).name] if agent else list(app.catalog.agents),
        statuses=_statuses(status),
        tool=check_id(tool, "tool") if tool else None,
        thread_id=check_id(thread_id, "threadId") if thread_id else None,
        may_decide=may_decide,
        before=_position(cursor) if cursor else None,
        limit=limit + 1,
    )
    found = await app.database.read(partial(inbox.page, user=user, query=query))
    following = "{}~{}".format(*found[limit - 1].cursor) if len(found) > limit else None
    pauses = [
        _view(listed.key, listed.call, user) | {"position": listed.position} for listed in found[:limit]
    ]
    return json_response({"pauses": pauses, "next": following})


@router.get("/{pause_id}")
async def get_pause(pause_id: str, user: Caller, app: App) -> Response:
    """One pause, with its result and the conversation that led to it."""
    thread, call = await app.desk.pause(pause_id, user)
    return json_response(
        _view(thread.key, call, user) | views.present(result=call.result, messages=_lead_up(thread, call))
    )


@router.post(
    "/{pause_id}/answer", openapi_extra=documented_body({"status": "resolved", "payload": {"approved": True}})
)
async def answer_pause(pause_id: str, request: Request, user: Caller, app: App) -> Response:
    """Answer as a resume entry would. Returns once the decision is on record; the run goes on by itself."""
    answer = read_answer(await read_json(request, app))
    if not answer.cancelled:
        app.check_capacity(user)
    return json_response(_view(*await app.desk.answer(pause_id, answer, user), user))


@router.post(
    "/{pause_id}/outcome",
    openapi_extra=documented_body({"outcome": "succeeded", "note": "The bank shows it."}),
)
async def record_outcome(pause_id: str, request: Request, user: Caller, app: App) -> Response:
    """Record what really became of a call whose outcome is unknown."""
    body = await read_json(request, app)
    outcomes: dict[str, Literal["succeeded", "failed"]] = {"succeeded": "succeeded", "failed": "failed"}
    outcome, note = outcomes.get(required(body, "outcome", str)), optional(body, note=str).get("note", "")
    if outcome is None:
        raise InvalidRequest('outcome must be "succeeded" or "failed".')
    if len(note) > MAX_NOTE_CHARACTERS:
        raise InvalidRequest(f"note must have at most {MAX_NOTE_CHARACTERS:,} characters.")
    return json_response(_view(*await app.desk.settle(pause_id, outcome, note, user), user))


def _view(key: ThreadKey, call: Call, user: User) -> JsonObject:
    return views.pause(key, call) | {"mayDecide": call.may_decide(user, key.owner)}


def _lead_up(thread: Thread, call: Call) -> list[Message]:
    """An approver may read what led to the call, and nothing that the owner said afterwards."""
    messages = conversation.for_client(thread.messages, thread.calls)
    held = any(call.id in conversation.call_ids([message]) for message in messages)
    if not held:
        return messages if call.status is Status.OPEN else []
    earlier = list(takewhile(lambda message: call.id not in conversation.call_ids([message]), messages))
    return messages[: len(earlier) + 1]


def _statuses(text: str) -> tuple[Status, ...]:
    try:
        return _GROUPS[text] if text in _GROUPS else tuple({Status(name.strip()) for name in text.split(",")})
    except ValueError:
        raise InvalidRequest(f"status must be all, closed, or some of: {', '.join(Status)}.") from None


def _position(cursor: str) -> tuple[float, str]:
    created_at, _, call_id = cursor.partition("~")
    try:
        if math.isfinite(float(created_at)) and call_id.isidentifier():
            return float(created_at), call_id
    except ValueError:
        pass
    raise InvalidRequest("cursor must be the `next` value of the page before.")
