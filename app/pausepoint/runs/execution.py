"""Running one claimed call's function, and making sense of however it ends."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pausepoint import jsonvalue, telemetry
from pausepoint.agents.context import RunContext
from pausepoint.agents.results import to_content
from pausepoint.agents.tool import Tool
from pausepoint.agui.emitter import Emitter
from pausepoint.errors import OutcomeUnknown, ToolError
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses import outcomes
from pausepoint.pauses.answers import MASK
from pausepoint.pauses.call import Call, Content
from pausepoint.pauses.lifecycle import Event
from pausepoint.pauses.resolver import Secrets

log = logging.getLogger(__name__)

# The parser stops at 200 levels, and a thread whose state it cannot read could never be loaded again.
_MAX_STATE_DEPTH = 190


class NewState(NamedTuple):
    """A wrapper, since null is a state too."""

    value: Json


@dataclass(frozen=True, slots=True)
class Ending:
    event: Event
    result: Content
    state: NewState | None = None


LOST = Ending(Event.LOSE, outcomes.UNKNOWN)


class Redactor:
    """Masks a form's secrets in all that its function hands back."""

    def __init__(self, secrets: Secrets, state: Json) -> None:
        self._texts = sorted(
            filter(None, (secret.get_secret_value() for secret in secrets.values())), key=len
        )[::-1]
        self._texts += [escaped for text in self._texts if (escaped := jsonvalue.dumps(text)[1:-1]) != text]
        # A short secret can occur by chance in what was there before, which must not be damaged.
        self._earlier = set(_strings(state)) if self._texts else set()

    def __bool__(self) -> bool:
        return bool(self._texts)

    def __call__(self, value: Json) -> Json:
        if not self._texts:
            return value
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, str) and value not in self._earlier:
            for text in self._texts:
                value = value.replace(text, MASK)
        return value

    def part(self, part: JsonObject) -> JsonObject:
        """Only what the function wrote: a short secret can occur by chance in a part's keys, or in its base64."""
        if "text" in part:
            return part | {"text": self(part["text"])}
        if (source := part["source"])["type"] == "url":
            part = part | {"source": source | {"value": self(source["value"])}}
        if "metadata" in part:
            part = part | {"metadata": {"filename": self(part["metadata"]["filename"])}}
        return part


class ToolChannel:
    """Carries a tool's events from its thread to the stream, until its call has ended."""

    def __init__(self, out: Emitter, redact: Redactor) -> None:
        self._open = True
        self._out = out
        self._redact = redact
        self._loop = asyncio.get_running_loop()

    def state(self, state: Json) -> None:
        self._post(lambda: self._out.change_state(self._redact(state)))

    def custom(self, name: str, value: Json) -> None:
        self._post(lambda: self._out.custom(self._redact(name), self._redact(value)))

    def close(self) -> None:
        self._open = False

    def _post(self, write: Callable[[], None]) -> None:
        if self._open:
            self._loop.call_soon_threadsafe(lambda: write() if self._open else None)


async def invoke(
    tool: Tool, call: Call, ctx: RunContext, secrets: Secrets, redact: Redactor, limit: int
) -> Ending:
    """Never raises for the function's sake, and never passes on an exception's text, which may hold anything."""
    try:
        with telemetry.span(
            f"execute_tool {call.name}", {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
        ):
            returned = await tool.invoke(call, ctx, secrets)
    except OutcomeUnknown:
        return LOST
    except ToolError as error:
        return Ending(Event.FAIL, outcomes.failed(redact(jsonvalue.well_formed(str(error)))[:limit]))
    except (Exception, SystemExit) as error:
        log.error("tool %s raised %s", call.name, type(error).__name__, exc_info=not redact)
        return Ending(Event.FAIL, outcomes.failed(f"It raised {type(error).__name__}."))
    # The function returned, so its action took effect: whatever is wrong from here on, the record says so.
    try:
        state = NewState(redact(jsonvalue.plain(ctx.state))) if call.tool.takes_context else None
        if state and jsonvalue.deeper_than(state.value, _MAX_STATE_DEPTH):
            raise ValueError(f"it is more than {_MAX_STATE_DEPTH} levels deep")
    except ValueError as error:
        return Ending(
            Event.SUCCEED,
            f"Error: the tool ran, but its change to the state was dropped: {redact(str(error))}.",
        )
    try:
        result = to_content(returned)
    except Exception:
        return Ending(
            Event.SUCCEED,
            f"Error: the tool ran, but its {type(returned).__name__} result is not JSON.",
            state,
        )
    if (size := len(jsonvalue.encode(result))) > limit:
        result = f"Error (too_large): the tool ran, but its result of {size:,} bytes is over the limit of {limit:,}."
    if isinstance(result, list):
        return Ending(Event.SUCCEED, [redact.part(part) for part in result], state)
    return Ending(Event.SUCCEED, redact(result), state)


def _strings(value: Json) -> list[str]:
    if isinstance(value, dict):
        return [*value, *_strings(list(value.values()))]
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []
