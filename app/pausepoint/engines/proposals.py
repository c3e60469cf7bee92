"""What an engine proposes: a call with validated arguments, and what the gate needs to know of its tool."""

import asyncio
import dataclasses
from dataclasses import dataclass, field

from pausepoint import jsonvalue
from pausepoint.agents.options import ToolOptions
from pausepoint.agents.tool import Tool
from pausepoint.core.call import Call, Executor, Kind, Pause, Style
from pausepoint.core.copying import replace
from pausepoint.core.kinds import KINDS
from pausepoint.core.lifecycle import Status
from pausepoint.core.recordable import MAX_DEPTH
from pausepoint.core.rules import Rules
from pausepoint.errors import InvalidValue
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject

# Larger arguments are validated off the event loop.
_LARGE_BYTES = 50_000


@dataclass(frozen=True, slots=True)
class Proposal:
    """A call that has not passed the gate. `runs/gate.py` alone says whether it runs, pauses or is refused."""

    call: Call
    options: ToolOptions = field(default_factory=ToolOptions)
    # What a person may send: the schema of an edit, or of a form's fields.
    schema: JsonObject | None = None
    secret_fields: tuple[str, ...] = ()
    hints: JsonObject = field(default_factory=dict)
    # Seconds after which whoever proposed it stops waiting.
    lifetime: float | None = None
    # Why it cannot be used, for the model to read.
    problem: str | None = None

    def paused(self, call: Call, rules: Rules, message: str | None, style: Style = Style.INTERRUPT) -> Call:
        """`call` as an open pause. Every pause is built here."""
        assert self.options.kind is not None
        kind = KINDS[self.options.kind]
        if self.lifetime is not None:
            rules = dataclasses.replace(
                rules, expires_in=min(self.lifetime, rules.expires_in or self.lifetime)
            )
        pause = Pause(
            kind=self.options.kind,
            style=style,
            message=jsonvalue.well_formed(message) if message else kind.default_message(call),
            response_schema=kind.response_schema(call, self.schema, rules),
            secret_fields=self.secret_fields,
            hints=self.hints,
            rules=rules,
        )
        return replace(call, status=Status.OPEN, pause=pause, pause_id=new_id("pause"))


@dataclass(slots=True)
class ArrivingCall:
    """A call that is still arriving from a model. Its id is ours: providers repeat theirs, or send none."""

    name: str
    live: bool
    id: str = field(default_factory=lambda: new_id("call"))
    pieces: list[str] = field(default_factory=list)
    provider_fields: JsonObject = field(default_factory=dict)


async def propose(draft: ArrivingCall, message_id: str, tool: Tool | None, *, declared: bool) -> Proposal:
    """A model's complete call as a proposal.

    `declared` says that the client has a tool of this name, which counts only if the server has none.
    """
    text = "".join(draft.pieces)
    call = Call(
        id=draft.id,
        message_id=message_id,
        name=draft.name,
        arguments={},
        streamed=text if draft.live else None,
        shown=draft.live,
        provider_fields=draft.provider_fields,
    )
    try:
        if tool is None and not declared:
            raise InvalidValue(f"There is no tool named {draft.name!r}")
        call = replace(call, arguments=parse_arguments(text, unwrap=tool is not None and not draft.live))
    except InvalidValue as error:
        return Proposal(replace(call, streamed=text), problem=str(error))
    if tool is None:
        return Proposal(replace(call, executor=Executor.CLIENT), ToolOptions(kind=Kind.EXTERNAL))
    return await propose_call(call, tool)


async def propose_call(call: Call, tool: Tool) -> Proposal:
    """Validate a call's arguments for one of the server's tools."""
    try:
        if len(jsonvalue.encode(call.arguments)) > _LARGE_BYTES:
            arguments = await asyncio.to_thread(tool.validate, call.arguments)
        else:
            arguments = tool.validate(call.arguments)
    except InvalidValue as error:
        return Proposal(call, problem=str(error))
    kind = tool.options.kind
    executor = Executor.CLIENT if kind is Kind.EXTERNAL else Executor.SERVER
    return Proposal(
        replace(call, arguments=arguments, validated=kind is not None, tool=tool.traits, executor=executor),
        tool.options,
        schema=tool.edit_schema if kind is Kind.CONFIRMATION else tool.form_schema,
        secret_fields=tool.secret_fields,
        hints=tool.hints,
    )


def parse_arguments(text: str, *, unwrap: bool = False) -> JsonObject:
    """Raises `InvalidValue`, with a message for the model.

    Some servers encode the arguments as JSON twice. That is undone unless a client has had the text already.
    """
    try:
        arguments = jsonvalue.loads(text)
        if unwrap and isinstance(arguments, str) and arguments.lstrip().startswith("{"):
            arguments = jsonvalue.loads(arguments)
    except ValueError:
        raise InvalidValue("The arguments were cut off or are not JSON; send the whole call again") from None
    if not isinstance(arguments, dict):
        raise InvalidValue("The arguments must be a JSON object")
    if jsonvalue.deeper_than(arguments, MAX_DEPTH):
        raise InvalidValue(f"The arguments are more than {MAX_DEPTH} levels deep")
    return arguments
