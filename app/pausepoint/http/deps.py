"""What routes are given."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from pydantic import AfterValidator
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from pausepoint import jsonvalue
from pausepoint.agui.reading import read_object
from pausepoint.errors import Forbidden, InvalidRequest, TooLarge
from pausepoint.http.auth import Authenticator
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import User
from pausepoint.runs.runtime import Runtime


async def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    await request.app.state.lifecycle.start()
    return runtime


class _Bearer(HTTPBearer):
    """An `HTTPBearer`, so that /docs offers a field for the token."""

    async def __call__(self, request: Request) -> User:  # type: ignore[override]
        authenticator: Authenticator = request.app.state.authenticator
        return await authenticator.user(request.headers.get("authorization"))


App = Annotated[Runtime, Depends(runtime_of)]
caller_of = _Bearer(scheme_name="JWT")
Caller = Annotated[User, Depends(caller_of)]


def at_most(most: int) -> AfterValidator:
    """For a page's `limit`. Asking for more gets a full page, not an error."""
    return AfterValidator(lambda limit: min(limit, most))


def require_role(app: Runtime, user: User, role: str) -> None:
    if app.settings.authenticates and role not in user.roles:
        raise Forbidden(f"This needs the role {role}.")


async def read_body(request: Request, limit: int) -> bytes:
    """Counted while it is read, since a chunked body declares no length."""
    refusal = TooLarge(f"The body is over the limit of {limit:,} bytes (PAUSEPOINT_MAX_BODY_BYTES).")
    declared = request.headers.get("content-length", "")
    if declared.isascii() and declared.isdigit() and (len(declared) > 18 or int(declared) > limit):
        raise refusal
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise refusal
    except ClientDisconnect:
        raise InvalidRequest("The connection closed before the body was complete.") from None
    return bytes(body)


async def read_json(request: Request, app: Runtime) -> JsonObject:
    return read_object(await read_body(request, app.settings.max_body_bytes), app.settings.max_json_depth)


def json_response(value: Json, status: int = 200) -> Response:
    return Response(jsonvalue.encode(value), status, {"cache-control": "no-store"}, "application/json")


def documented_body(example: JsonObject, schema: JsonObject | None = None) -> JsonObject:
    """OpenAPI for a route that reads its own body."""
    content = {"application/json": {"schema": schema or {"type": "object"}, "example": example}}
    return {"requestBody": {"required": True, "content": content}}
