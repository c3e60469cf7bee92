"""MCP's methods, as commands on a toolbox's calls."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import anyio
import mcp_types as types
from mcp import Method
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from pausepoint.agents.toolbox import Toolbox
from pausepoint.core.lifecycle import Status
from pausepoint.core.rules import User
from pausepoint.errors import InvalidRequest, NotFound, Overloaded, PausepointError
from pausepoint.gate.commands.asking import CallRequest, CallState
from pausepoint.jsonvalue import JsonObject
from pausepoint.mcp_endpoint import shapes
from pausepoint.release import version
from pausepoint.runtime import Runtime

Context: TypeAlias = ServerRequestContext[Any, Any]

TASKS = "io.modelcontextprotocol/tasks"
KEY = "pausepoint/key"

_LONGEST_CLIENT_NAME = 100
_PROGRESS_SECONDS = 1.0


class _TaskParams(types.RequestParams):
    task_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class McpRequest:
    """What the transport knows of a request, and the SDK does not pass on."""

    # As Pausepoint read it. The SDK's own reading rounds long numbers.
    message: JsonObject
    # The caller's program, for a message that does not name it.
    client: str | None
    # Set once nobody waits for the answer any longer.
    abandoned: asyncio.Event

    def is_awaited(self) -> bool:
        return not self.abandoned.is_set()


class ToolboxServer:
    """One toolbox, for one request of one caller."""

    def __init__(self, app: Runtime, toolbox: Toolbox, user: User, request: McpRequest) -> None:
        self._app = app
        self._toolbox = toolbox
        self._user = user
        self._request = request
        self._began = time.monotonic()

    def build(self) -> Server[Any]:
        """The SDK's server, with this object's methods as its handlers."""
        server: Server[Any] = Server(
            self._toolbox.name,
            version=version(),
            instructions=f"{self._toolbox.description}\n\n{shapes.INSTRUCTIONS}".strip(),
            # Nothing here is routed by `Mcp-Param` headers, so a client need not send them.
            get_tool_input_schema=lambda name: None,
        )
        server.add_request_handler("tools/list", types.PaginatedRequestParams, self._list_tools)
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call_tool)
        server.extensions[TASKS] = {}
        handlers: dict[str, Any] = {
            "tasks/get": self._get_task,
            "tasks/cancel": self._cancel_task,
            "tasks/update": self._update_task,
        }
        for name, handler in handlers.items():
            server.add_method(Method(name, _TaskParams, types.Result, name_param="taskId"), handler)
        return server

    async def _list_tools(self, ctx: Context, params: object) -> JsonObject:
        tools = await self._toolbox.current_tools()
        listed = [
            shapes.tool(tool, modern=_is_modern(ctx)) for tool in tools.values() if not tool.options.external
        ]
        # An upstream that is itself a toolbox has a result tool too, which knows nothing of our calls.
        others = [tool for tool in listed if tool["name"] != shapes.RESULT_TOOL["name"]]
        return {
            "resultType": "complete",
            "tools": [*others, shapes.RESULT_TOOL],
            "ttlMs": 0,
            "cacheScope": "private",
        }

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> JsonObject:
        try:
            if params.name == shapes.RESULT_TOOL["name"]:
                return await self._fetch_result(ctx, params.arguments or {})
            state = await self._start(ctx, params)
        except PausepointError as error:
            # As a result and not a protocol error, so that the client's model reads it and can mend its call.
            return shapes.refusal(error)
        # A keyed request is a program's, which gets the same structured result each time.
        joined, retried, wait_seconds = state.joined, state.was_joined, self._app.settings.mcp_wait_seconds
        if _takes_tasks(ctx):
            state = await self._wait(ctx, state, for_people=0, in_all=wait_seconds)
            if not state.finished:
                return shapes.task(state, joined=joined) | {"resultType": "task"}
        else:
            # A client that gives up has no id to come back with. Only one that follows progress is kept waiting.
            patience = shapes.LONGEST_WAIT if _follows_progress(params) else shapes.SHORT_WAIT
            state = await self._wait(ctx, state, for_people=wait_seconds, in_all=max(wait_seconds, patience))
        return await self._result(ctx, state, joined=joined, retried=retried)

    async def _start(self, ctx: Context, params: types.CallToolRequestParams) -> CallState:
        key = (params.meta or {}).get(KEY)
        if not (key is None or (isinstance(key, str) and key.strip())):
            raise InvalidRequest(f'_meta["{KEY}"] must be a string that is not empty.')
        about = ctx.session.client_params.client_info if ctx.session.client_params else None
        client = client_name(about.name, about.version) if about else self._request.client
        arguments = self._request.message["params"].get("arguments") or {}
        asked = CallRequest(tool=params.name, arguments=arguments, key=key, client=client, external=False)
        starting = self._app.calls.make(self._toolbox.name, asked, self._user)
        try:
            return await _shielded(starting)
        except NotFound as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

    async def _fetch_result(self, ctx: Context, arguments: JsonObject) -> JsonObject:
        call_id, seconds = arguments.get("id"), arguments.get("wait")
        if not isinstance(call_id, str):
            raise InvalidRequest("id must be the call's id, as a string.")
        if seconds is None:
            seconds = self._app.settings.mcp_wait_seconds
        elif type(seconds) in (int, float) and seconds >= 0:
            seconds = min(seconds, shapes.LONGEST_WAIT)
        else:
            raise InvalidRequest(f"wait must be a number of seconds, from 0 to {shapes.LONGEST_WAIT}.")
        state = await self._wait(ctx, await self._get(call_id), for_people=seconds, in_all=seconds)
        await self._deliver(state)
        return shapes.result(state, self._app.settings.public_url, modern=_is_modern(ctx))

    async def _get_task(self, ctx: Context, params: _TaskParams) -> JsonObject:
        _require_tasks(ctx)
        state = await _for_task(self._get(params.task_id))
        task = shapes.task(state)
        if task["status"] == "completed":
            task["result"] = await self._result(ctx, state, joined=state.was_joined, retried=state.was_joined)
        else:
            await self._deliver(state)
        return task

    async def _cancel_task(self, ctx: Context, params: _TaskParams) -> JsonObject:
        _require_tasks(ctx)
        state = await _for_task(self._cancel(params.task_id))
        if state.status is Status.CANCELLED:
            # A caller that has withdrawn its call knows how it ended.
            await self._deliver(state)
        return {}

    async def _update_task(self, ctx: Context, params: _TaskParams) -> JsonObject:
        """A task never asks its client for input, so there is nothing that an update could answer."""
        _require_tasks(ctx)
        await _for_task(self._get(params.task_id))
        return {}

    async def _wait(self, ctx: Context, state: CallState, *, for_people: float, in_all: float) -> CallState:
        """Wait for the call to end: for `in_all` seconds, or only `for_people` while it waits for a person."""
        # The call is on record. If it cannot be read just now, its caller must still be given its id.
        with suppress(Overloaded):
            while not state.finished and self._request.is_awaited():
                waited = time.monotonic() - self._began
                left = (for_people if state.status is Status.OPEN else in_all) - waited
                if left <= 0 or self._app.draining:
                    break
                await ctx.session.report_progress(waited, message=shapes.progress(state))
                state = await self._get(state.id, wait=min(left, _PROGRESS_SECONDS))
        return state

    async def _result(self, ctx: Context, state: CallState, *, joined: bool, retried: bool) -> JsonObject:
        """The result of a call of the tool itself, which clients check against that tool's output schema."""
        modern = _is_modern(ctx)
        result = shapes.result(state, self._app.settings.public_url, modern=modern, joined=joined)
        succeeded, schema = state.status is Status.SUCCEEDED, None
        if succeeded and (retried or "structuredContent" not in result):
            tool = (await self._toolbox.current_tools()).get(state.tool or "")
            schema = shapes.tool(tool, modern=modern).get("outputSchema") if tool else None
        if retried:
            result = shapes.with_note(result, schema)
        await self._deliver(state)
        return shapes.without_structure(result) if schema and "structuredContent" not in result else result

    async def _deliver(self, state: CallState) -> None:
        with anyio.CancelScope(shield=True):
            await self._app.calls.deliver(state, self._request.is_awaited)

    async def _get(self, call_id: str, wait: float = 0) -> CallState:
        return await _shielded(self._app.calls.get(self._toolbox.name, call_id, self._user, wait=wait))

    async def _cancel(self, call_id: str) -> CallState:
        return await _shielded(self._app.calls.cancel(self._toolbox.name, call_id, self._user))


def client_name(*words: str) -> str:
    """A program's name for the inbox: short and printable. Nothing checks that it is true."""
    text = " ".join(words).strip()[:_LONGEST_CLIENT_NAME]
    return "".join(character if character.isprintable() else " " for character in text)


async def _shielded(command: Awaitable[CallState]) -> CallState:
    """Let `command` finish even if the SDK cancels its handler, as it does when the client disconnects."""
    with anyio.CancelScope(shield=True):
        state = await command
    return state  # noqa: RET504 (mypy allows for a scope that swallows an exception)


async def _for_task(command: Awaitable[CallState]) -> CallState:
    """Run `command`, with Pausepoint's errors raised as the protocol's."""
    try:
        return await command
    except PausepointError as error:
        code = types.INVALID_PARAMS if isinstance(error, NotFound) else types.INTERNAL_ERROR
        raise MCPError(code, str(error), {"code": error.code}) from None


def _is_modern(ctx: Context) -> bool:
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS


def _takes_tasks(ctx: Context) -> bool:
    capabilities = ctx.session.client_capabilities
    return _is_modern(ctx) and capabilities is not None and TASKS in (capabilities.extensions or {})


def _require_tasks(ctx: Context) -> None:
    if not _takes_tasks(ctx):
        raise MCPError(
            types.MISSING_REQUIRED_CLIENT_CAPABILITY,
            f"Tasks are for clients that declare the extension {TASKS}. Others call {shapes.RESULT_TOOL['name']}.",
            {"requiredCapabilities": {"extensions": {TASKS: {}}}},
        )


def _follows_progress(params: types.CallToolRequestParams) -> bool:
    return (params.meta or {}).get("progress_token") is not None
