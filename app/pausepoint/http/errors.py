"""Errors before a stream has begun: a status and `{"code", "message"}`."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from pausepoint.errors import Overloaded, PausepointError, Unauthorized


def error_response(error: PausepointError) -> Response:
    headers = {}
    if isinstance(error, Unauthorized):
        headers["www-authenticate"] = "Bearer"
    elif isinstance(error, Overloaded):
        headers["retry-after"] = "1"
    return _coded(error.status, error.code, str(error), headers)


def add_handlers(app: FastAPI) -> None:
    @app.exception_handler(PausepointError)
    async def ours(request: Request, error: PausepointError) -> Response:
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        problems = (
            f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}" for problem in error.errors()
        )
        return _coded(422, "invalid_request", "; ".join(problems))

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        code = "not_found" if error.status_code == 404 else "invalid_request"
        return _coded(
            error.status_code, code, f"{error.detail}. /docs lists the routes.", dict(error.headers or {})
        )

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return _coded(500, "internal", "The server hit an internal error; its log has the details.")


def _coded(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"code": code, "message": message}, status, headers)
