"""Streamable HTTP, with nothing kept between requests, so that any replica can serve any of them."""

import re
import secrets
from functools import partial
from urllib.parse import quote, unquote

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from pausepoint import jsonvalue
from pausepoint.agents.toolbox import Toolbox
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.mcp_endpoint.server import ToolboxServer, client_name
from pausepoint.pauses.rules import User
from pausepoint.runs.runtime import Runtime

_SESSION = "mcp-session-id"
_OUR_SESSION = re.compile(r"[0-9a-f]{32}\.(?P<client>.+)")


async def respond(
    app: Runtime,
    toolbox: Toolbox,
    user: User,
    message: JsonObject,
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    """Answer one JSON-RPC message. The caller has authenticated `user`, and read `message` from the body."""
    headers = Headers(scope=scope)
    session = _OUR_SESSION.fullmatch(headers.get(_SESSION, ""))
    client = unquote(session["client"]) if session else headers.get("user-agent")
    body = jsonvalue.encode(message)
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    if message.get("method") == "initialize":
        send = partial(_send_with_session, send, _new_session(message.get("params")))
    server = ToolboxServer(app, toolbox, user, client).build()
    # Our own guard has checked the Host, the Origin and the body's size.
    manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=1 << 62)
    async with manager.run():
        await manager.handle_request(scope, receive_again, send)


def _new_session(params: Json) -> str | None:
    """A 2025 client names itself only once, but repeats its session id. So the id holds its name, and nothing else."""
    match params:
        case {"clientInfo": {"name": str(name), "version": str(version)}} if name:
            return f"{secrets.token_hex(16)}.{quote(client_name(name, version), safe='')}"
    return None


async def _send_with_session(send: Send, session: str | None, message: Message) -> None:
    if session and message["type"] == "http.response.start":
        MutableHeaders(scope=message)[_SESSION] = session
    await send(message)
