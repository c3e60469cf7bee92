"""The inbox."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from sqlalchemy import Connection
from starlette.responses import Response

from pausepoint.agui.request import check_id
from pausepoint.conversation.thread import Thread
from pausepoint.core import views
from pausepoint.core.answers import Answer
from pausepoint.core.call import Call
from pausepoint.core.lifecycle import Status
from pausepoint.core.rules import User
from pausepoint.core.scope import Scope
from pausepoint.errors import InvalidRequest, PausepointError, TooLarge, Unavailable
from pausepoint.http import pause_shapes as shapes
from pausepoint.http.access import Admin, check_pause, closed_agents, is_admin, is_party, no_such_agent
from pausepoint.http.deps import App, Caller, at_most, json_response, read_model, takes
from pausepoint.http.errors import INTERNAL, error_body
from pausepoint.http.plain_route import PlainRoute
from pausepoint.http.shapes import REFUSAL
from pausepoint.jsonvalue import JsonObject
from pausepoint.runtime import Runtime
from pausepoint.store import inbox
from pausepoint.store.inbox import Listed
from pausepoint.wire import history
from pausepoint.wire.history import Message

log = logging.getLogger(__name__)

router = APIRouter(prefix="/api", tags=["inbox"], responses=REFUSAL)
plain_router = APIRouter(prefix="/api", tags=["inbox"], responses=REFUSAL, route_class=PlainRoute)

_GROUPS = {"all": (), "closed": tuple(status for status in Status if status is not Status.OPEN)}
_NOTHING = inbox.Surroundings({}, {})


async def _filters(
    app: App,
    agent: str | None = None,
    tool: str | None = None,
    thread_id: Annotated[str | None, Query(alias="threadId")] = None,
    message_id: Annotated[str | None, Query(alias="messageId")] = None,
    person: Annotated[str | None, Query(description="The id of the owner, or of someone who decided")] = None,
    q: Annotated[str | None, Query(description="Words, each in the arguments, tool, people or ids")] = None,
    older_than: Annotated[
        float | None, Query(alias="olderThan", ge=0, lt=1e10, description="Seconds since it opened, at least")
    ] = None,
) -> inbox.Query:
    def checked(value: str | None, name: str) -> str | None:
        return check_id(value, name) if value else None

    return inbox.Query(
        agents=[app.catalog.agent(agent).name] if agent else list(app.catalog.agents),
        tool=checked(tool, "tool"),
        thread_id=checked(thread_id, "threadId"),
        message_id=checked(message_id, "messageId"),
        person=checked(person, "person"),
        text=checked(" ".join((q or "").split()), "q"),
        older_than=older_than,
    )


async def _own_filters(
    user: Caller, app: App, filters: Annotated[inbox.Query, Depends(_filters)], agent: str | None = None
) -> inbox.Query:
    """The filters, with the agents that are closed to the user."""
    closed = closed_agents(app, user)
    if agent in closed:
        # The agent is hidden from this user, unless it has a pause that they may decide.
        anything = inbox.Query(agents=[agent], closed=closed, limit=1)
        if not await app.database.read(partial(inbox.page, user=user, query=anything)):
            raise no_such_agent(agent)
    return replace(filters, closed=closed)


async def _paging(
    status: Annotated[str, Query(description="all, closed, or statuses separated by commas")] = "open",
    waiting_for: Annotated[Literal["me", "others"] | None, Query(alias="waitingFor")] = None,
    may_decide: Annotated[bool | None, Query(alias="mayDecide")] = None,
    order: Literal["newest", "oldest"] = "newest",
    cursor: Annotated[str | None, Query(description="`next` from the page before")] = None,
    limit: Annotated[int, Query(ge=1), at_most(200)] = 50,
) -> dict[str, Any]:
    """The fields of an `inbox.Query` that choose a page."""
    return {
        "statuses": _statuses(status),
        "waiting_for": waiting_for,
        "may_decide": may_decide,
        "oldest_first": order == "oldest",
        "before": _read_cursor(cursor) if cursor else None,
        "limit": limit,
    }


Filters = Annotated[inbox.Query, Depends(_filters)]
OwnFilters = Annotated[inbox.Query, Depends(_own_filters)]
Paging = Annotated[dict[str, Any], Depends(_paging)]


@router.get("/pauses", response_model=shapes.PausePage)
async def list_pauses(user: Caller, app: App, filters: OwnFilters, paging: Paging) -> Response:
    """The pauses that the caller owns or may decide: newest first, or last closed first if none can be open."""
    return await _page(app, user, replace(filters, **paging))


@router.get("/admin/pauses", response_model=shapes.PausePage, tags=["admin"])
async def list_everyones_pauses(user: Admin, app: App, filters: Filters, paging: Paging) -> Response:
    """For admins. To cancel one, answer it with the status `cancelled`."""
    return await _page(app, user, replace(filters, everyone=True, **paging))


@router.get("/pauses/counts", response_model=shapes.PauseCounts)
async def count_pauses(user: Caller, app: App, filters: OwnFilters) -> Response:
    """Exact. A pause that the caller has already approved waits for others."""
    counts = await app.database.read(partial(inbox.counts, user=user, query=filters))
    return json_response(
        {
            "waitingForMe": counts.waiting_for_me,
            "waitingForOthers": counts.waiting_for_others,
            "unknown": counts.unknown,
        }
    )


@router.get("/pauses/{pause_id}", response_model=shapes.PauseDetail)
async def get_pause(pause_id: str, user: Caller, app: App) -> Response:
    """One pause, with its result and the conversation that led to it. Being an admin shows the pause alone."""
    admin = is_admin(app, user)
    if not admin:
        await check_pause(app, user, pause_id)
    scope, call = await app.commands.pause(pause_id, user, admin=admin)
    pause = await _shown(app, user, Listed(scope.key, call))
    if not is_party(app, user, scope.key, call):
        return json_response(pause | {"messages": []})
    if scope.key.branch:
        scope = await app.repository.load(scope.key.trunk)
    return json_response(pause | views.present(result=call.result, messages=_lead_up(scope, call)))


@plain_router.post(
    "/pauses/{pause_id}/answer", response_model=views.PauseView, openapi_extra=takes(shapes.AnswerBody)
)
async def answer_pause(pause_id: str, request: Request, user: Caller, app: App) -> Response:
    """Answer as a resume entry would. Returns once the decision is on record; the run goes on by itself."""
    body = await read_model(request, app, shapes.AnswerBody)
    return json_response(await _answer(app, user, pause_id, body))


@router.post("/pauses/answers", response_model=shapes.AnswerReports, openapi_extra=takes(shapes.AnswersBody))
async def answer_pauses(request: Request, user: Caller, app: App) -> Response:
    """Answer several pauses, in order. Each is a decision of its own, and one that is refused stops no other.

    Once the database cannot be reached the rest are not tried, and report the same. Sending them again is safe.
    """
    answers = (await read_model(request, app, shapes.AnswersBody)).answers
    if len(answers) > (most := app.settings.max_answers):
        raise TooLarge(f"One request may have {most:,} answers (PAUSEPOINT_MAX_ANSWERS). None was taken.")
    reports: list[JsonObject] = []
    outage: Unavailable | None = None
    for answer in answers:
        refusal: PausepointError | None = outage
        if outage is None:
            try:
                pause = await _answer(app, user, answer.id, answer)
                reports.append({"id": answer.id, "ok": True, "pause": pause})
            except Unavailable as error:
                # Only this pause may be affected, as when its policy failed, so the database is checked.
                refusal, outage = error, await _outage(app)
            except PausepointError as error:
                refusal = error
            except Exception:
                # A 500 would hide the decisions that are on record already.
                log.exception("an answer failed")
                refusal = PausepointError(INTERNAL)
        if refusal:
            reports.append({"id": answer.id, "ok": False, "error": error_body(refusal)})
    return json_response({"answers": reports})


@router.post(
    "/pauses/{pause_id}/comments", response_model=views.PauseView, openapi_extra=takes(shapes.CommentBody)
)
async def comment_on_pause(pause_id: str, request: Request, user: Caller, app: App) -> Response:
    """For its owner and those who may decide it. A comment is on record, decides nothing, and reaches no model."""
    body = await read_model(request, app, shapes.CommentBody)
    await check_pause(app, user, pause_id)
    return json_response(
        await _as_it_stands(app, user, await app.commands.comment(pause_id, body.text, user))
    )


@router.post(
    "/pauses/{pause_id}/reassign",
    response_model=views.PauseView,
    tags=["admin"],
    openapi_extra=takes(shapes.ReassignBody),
)
async def reassign_pause(pause_id: str, request: Request, user: Admin, app: App) -> Response:
    """Let more roles decide its current stage. Neither its owner nor this admin may decide by that."""
    body = await read_model(request, app, shapes.ReassignBody)
    reassigned = await app.commands.reassign(pause_id, body.approvers, body.reason, user)
    return json_response(await _as_it_stands(app, user, reassigned))


@router.post(
    "/pauses/{pause_id}/outcome", response_model=views.PauseView, openapi_extra=takes(shapes.OutcomeBody)
)
async def record_outcome(pause_id: str, request: Request, user: Caller, app: App) -> Response:
    """Record what really became of a call whose outcome is unknown."""
    body = await read_model(request, app, shapes.OutcomeBody)
    admin = is_admin(app, user)
    if not admin:
        await check_pause(app, user, pause_id)
    settled = await app.commands.settle(pause_id, body.outcome, body.note or "", user, admin=admin)
    return json_response(_view(app, user, settled))


async def _page(app: Runtime, user: User, query: inbox.Query) -> Response:
    reader = _reader(app, user)

    def find(connection: Connection) -> tuple[list[inbox.Entry], inbox.Surroundings]:
        # One more than the page holds shows whether another page follows.
        found = inbox.page(connection, user, replace(query, limit=query.limit + 1))
        listed = [Listed(entry.key, entry.call) for entry in found[: query.limit]]
        return found, inbox.surroundings(connection, listed, reader)

    found, around = await app.database.read(find)
    shown = found[: query.limit]
    return json_response(
        {
            "pauses": [
                _view(app, user, Listed(entry.key, entry.call), around) | {"position": entry.position}
                for entry in shown
            ],
            "next": "{}~{}".format(*shown[-1].cursor) if len(found) > len(shown) else None,
        }
    )


async def _answer(app: Runtime, user: User, pause_id: str, body: shapes.AnswerBody) -> JsonObject:
    answer = Answer(
        body.payload,
        cancelled=body.status == "cancelled",
        assertion=body.signature.assertion if body.signature else None,
    )
    as_admin = answer.cancelled and is_admin(app, user)
    if not as_admin:
        await check_pause(app, user, pause_id)
    if not answer.cancelled:
        app.check_capacity(user)
    return await _as_it_stands(app, user, await app.commands.answer(pause_id, answer, user, admin=as_admin))


async def _as_it_stands(app: Runtime, user: User, changed: Listed) -> JsonObject:
    # The change is on record, and a failure to look up the pause's repeats must not hide that.
    with suppress(Unavailable):
        return await _shown(app, user, changed)
    return _view(app, user, changed)


async def _shown(app: Runtime, user: User, pause: Listed) -> JsonObject:
    """The pause as it stands for the user."""
    if pause.call.status not in inbox.WAITING:
        return _view(app, user, pause)
    find = partial(inbox.surroundings, pauses=[pause], reader=_reader(app, user))
    return _view(app, user, pause, await app.database.read(find))


def _reader(app: Runtime, user: User) -> User | None:
    """Whose repeats are shown. An admin sees everybody's."""
    return None if is_admin(app, user) else user


def _view(app: Runtime, user: User, pause: Listed, around: inbox.Surroundings = _NOTHING) -> JsonObject:
    key, call = pause
    may_settle = call.may_be_settled and app.commands.may_settle(key, call, user, admin=is_admin(app, user))
    written = around.written.get(key.trunk.id) if around.written else None
    return views.pause_for(
        key, call, user, around.repeats.get(call.id, ()), may_settle=may_settle, written=written
    )


async def _outage(app: Runtime) -> Unavailable | None:
    """The database's error, if it cannot be reached. Without this check, each answer would wait for its time-out."""
    try:
        await app.database.check()
    except Unavailable as error:
        return error
    return None


def _lead_up(scope: Scope, call: Call) -> list[Message]:
    """An approver may read what led to the call, and nothing that the owner said afterwards."""
    if call.caller:
        return list(scope.progress.lead_up)
    thread = Thread.of(scope)
    # The call is looked for in the stored messages, since a client's copy leaves out calls that are held back.
    for end, message in enumerate(thread.messages, 1):
        if call.origin in history.call_ids([message]):
            return history.for_client(thread.messages[:end], thread.calls)
    return []


def _statuses(text: str) -> tuple[Status, ...]:
    try:
        return _GROUPS[text] if text in _GROUPS else tuple({Status(name.strip()) for name in text.split(",")})
    except ValueError:
        raise InvalidRequest(f"status must be all, closed, or some of: {', '.join(Status)}.") from None


def _read_cursor(cursor: str) -> tuple[float, str]:
    created_at, _, call_id = cursor.partition("~")
    try:
        if math.isfinite(float(created_at)) and call_id.isidentifier():
            return float(created_at), call_id
    except ValueError:
        pass
    raise InvalidRequest("cursor must be the `next` value of the page before.")
