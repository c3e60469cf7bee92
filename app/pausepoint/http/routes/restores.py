"""What `pausepoint reconcile` asks of the server, after its database has been restored from a backup."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.responses import Response

from pausepoint.core import views
from pausepoint.core.answers import MAX_NOTE_CHARACTERS
from pausepoint.gate.commands.reconciling import Fate
from pausepoint.http.access import Admin
from pausepoint.http.deps import App, json_response, read_model, takes
from pausepoint.http.shapes import ID_PATTERN, Id, Shape

router = APIRouter(prefix="/admin/restores")


class AgentsHead(Shape, extra="forbid"):
    agent: Id
    count: int = Field(ge=0, lt=2**31, examples=[45])
    head: str = Field(pattern="^sha256:[0-9a-f]{64}$", examples=["sha256:" + "0" * 64])


class Restore(AgentsHead):
    """Where an agent's log ended in the backup."""

    id: str
    """Of its halt's record."""
    at: datetime
    halted: bool


class Restores(Shape):
    restores: list[Restore]
    key: str | None
    """The public key that this server's logs are signed with."""


class FateBody(Shape, extra="forbid"):
    outcome: Fate
    note: str = Field(default="", max_length=MAX_NOTE_CHARACTERS)


@router.get("", response_model=Restores)
async def list_restores(user: Admin, app: App) -> Response:
    """Each agent's latest restore."""
    restores = [
        {
            "agent": record.agent,
            "id": record.id,
            "at": record.at,
            "halted": halted,
            **dict(record.restored_to or ()),
        }
        for record, halted in await app.reconciling.restores()
    ]
    key = app.ledger.public_key
    return json_response({"restores": restores, "key": key and str(key)})


@router.post("/exports", status_code=204, openapi_extra=takes(AgentsHead))
async def record_export(request: Request, user: Admin, app: App) -> Response:
    """Record, as the admin's word, where an export ends that holds entries which the restore lost."""
    body = await read_model(request, app, AgentsHead)
    await app.reconciling.record_export(body.agent, body.count, body.head, user)
    return Response(status_code=204)


@router.post("/pauses/{pause_id}", response_model=views.PauseView, openapi_extra=takes(FateBody))
async def record_fate(pause_id: str, request: Request, user: Admin, app: App) -> Response:
    """Record what became of a call in the time that the restore lost. It runs nothing."""
    body = await read_model(request, app, FateBody)
    return json_response(
        views.pause_for(*await app.reconciling.apply(pause_id, body.outcome, body.note, user), user)
    )


@router.delete("/halt", status_code=204)
async def lift_restores_halt(
    user: Admin, app: App, agent: Annotated[str | None, Query(pattern=ID_PATTERN)] = None
) -> Response:
    """Lift the restore's halt of one agent, or of all. Halts that admins have placed stay."""
    await app.reconciling.lift(None if agent is None else [agent], user)
    return Response(status_code=204)
