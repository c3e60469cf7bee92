"""From a call as the model wrote it to a call fit for the record."""

from dataclasses import dataclass, field, replace
from typing import Any

from pausepoint import jsonvalue
from pausepoint.agents.context import RunContext
from pausepoint.agents.tool import Tool
from pausepoint.errors import InvalidValue
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses import outcomes
from pausepoint.pauses.call import Call, Executor, Kind, Pause, ToolTraits
from pausepoint.pauses.kinds import KINDS
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.recordable import MAX_DEPTH, check_recordable


@dataclass(slots=True)
class Draft:
    """A call that is still arriving. Its id is ours: providers repeat theirs, or send none."""

    name: str
    live: bool
    id: str = field(default_factory=lambda: new_id("call"))
    pieces: list[str] = field(default_factory=list)
    provider_fields: JsonObject = field(default_factory=dict)


async def propose(
    draft: Draft, message_id: str, tool: Tool | None, ctx: RunContext, *, declared: bool
) -> Call:
    """`declared`: the client has a tool of this name, which counts only if the server has none."""
    text = "".join(draft.pieces)
    call = Call(
        id=draft.id,
        message_id=message_id,
        name=draft.name,
        arguments={},
        status=Status.CLAIMED,
        streamed=text if draft.live else None,
        shown=draft.live,
        provider_fields=draft.provider_fields,
    )
    try:
        if tool is None and not declared:
            raise InvalidValue(f"There is no tool named {draft.name!r}")
        arguments = parse_arguments(text)
        if tool is None:
            return _paused(replace(call, arguments=arguments), Kind.EXTERNAL)
        return await _for_tool(replace(call, arguments=tool.validate(arguments)), tool, ctx)
    except InvalidValue as error:
        return replace(call, status=Status.INVALID, streamed=text, result=outcomes.invalid(f"{error}."))


def parse_arguments(text: str) -> JsonObject:
    try:
        arguments = jsonvalue.loads(text)
    except ValueError:
        raise InvalidValue("The arguments were cut off or are not JSON; send the whole call again") from None
    if not isinstance(arguments, dict):
        raise InvalidValue("The arguments must be a JSON object")
    if jsonvalue.deeper_than(arguments, MAX_DEPTH):
        raise InvalidValue(f"The arguments are more than {MAX_DEPTH} levels deep")
    return arguments


async def _for_tool(call: Call, tool: Tool, ctx: RunContext) -> Call:
    call = replace(
        call,
        tool=ToolTraits(fingerprint=tool.fingerprint, takes_context=tool.takes_context),
        validated=tool.options.kind is not None,
    )
    kind = await tool.pause_kind(ctx, call.id, call.arguments)
    if kind is None:
        return call
    if kind is not Kind.EXTERNAL:
        check_recordable(call.arguments, "The arguments")
    return _paused(
        call,
        kind,
        hints=tool.hints,
        message=tool.options.message or KINDS[kind].default_message(call),
        response_schema=tool.response_schema(call.arguments),
        secret_fields=tool.secret_fields,
        rules=tool.options.rules,
    )


def _paused(call: Call, kind: Kind, **fields: Any) -> Call:
    executor = Executor.CLIENT if kind is Kind.EXTERNAL else Executor.SERVER
    return replace(
        call,
        status=Status.OPEN,
        pause=Pause(kind=kind, **fields),
        executor=executor,
        pause_id=new_id("pause"),
    )
