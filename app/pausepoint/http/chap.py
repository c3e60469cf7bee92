"""CHAP's JSON-RPC, for other programs' records."""

import json

from fastapi import APIRouter, Request
from starlette.responses import Response

from pausepoint.audit import canonical
from pausepoint.http.deps import App, Caller, documented_body, read_body, require_role
from pausepoint.jsonvalue import JsonObject

router = APIRouter(tags=["audit"])

_EXAMPLE = {
    "jsonrpc": "2.0",
    "id": "1",
    "method": "participant.join",
    "params": {"workspace": "wsp_billing", "from": "human:ada", "type": "human"},
}


@router.post("/chap", openapi_extra=documented_body(_EXAMPLE))
async def call_chap(request: Request, user: Caller, app: App) -> Response:
    """One CHAP request. Agents' workspaces are read-only here."""
    from pausepoint.audit import rpc

    body = await read_body(request, app.settings.max_body_bytes)
    try:
        envelope = canonical.DECODER.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return _response(rpc.PARSE_ERROR)
    require_role(app, user, "auditor" if rpc.is_read(envelope) else "recorder")
    return _response(await rpc.call(app.database, envelope, user.id if app.settings.authenticates else None))


def _response(value: JsonObject) -> Response:
    # As ASCII, since an error may quote half a surrogate pair.
    return Response(json.dumps(value), 200, {"cache-control": "no-store"}, "application/json")
