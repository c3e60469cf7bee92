"""Pydantic AI's stream events as our chunks."""

from collections.abc import Sequence

from pydantic_ai import messages as ai

from pausepoint import jsonvalue
from pausepoint.errors import ModelError
from pausepoint.models.extras import history
from pausepoint.models.protocol import (
    CallArguments,
    CallStart,
    Chunk,
    Reasoning,
    Text,
    ToolSpec,
    Truncated,
    Usage,
)
from pausepoint.models.refusals import UNFINISHED
from pausepoint.models.tools import legal_name, real_names


class EventReader:
    """Reads one response.

    With `states_arguments`, the API writes `{}` for a call with no arguments, so none at all means they were lost.
    """

    def __init__(self, model: str, tools: Sequence[ToolSpec], *, states_arguments: bool) -> None:
        self._model = model
        self._real_names = real_names(tools)
        self._need_arguments = {
            legal_name(tool.name)
            for tool in tools
            if states_arguments and (tool.parameters or {}).get("properties")
        }
        # By the index of each call's part: its index among the calls, and the arguments passed on so far.
        self._calls: dict[int, tuple[int, list[str]]] = {}
        self._has_reasoned = False

    def read(self, event: ai.ModelResponseStreamEvent) -> list[Chunk]:
        match event:
            case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)) if text:
                return [Text(text)]
            case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(text))) if text:
                self._has_reasoned = True
                return [Reasoning(text)]
            case ai.PartDeltaEvent(index=at, delta=ai.ToolCallPartDelta(args_delta=arguments)):
                return self._arguments(at, arguments)
            case ai.PartStartEvent(part=ai.TextPart(content=text)) if text:
                return [Text(text)]
            case ai.PartStartEvent(part=ai.ThinkingPart(content=text)) if text:
                gap, self._has_reasoned = "\n\n" * self._has_reasoned, True
                return [Reasoning(gap + text)]
            case ai.PartStartEvent(index=at, part=ai.ToolCallPart() as call) if at not in self._calls:
                start = CallStart(len(self._calls), self._real_names.get(call.tool_name, call.tool_name))
                self._calls[at] = (start.index, [])
                return [start, *self._arguments(at, call.args)]
        return []

    def finish(self, response: ai.ModelResponse) -> list[Chunk]:
        """The last chunks. Raises `ModelError` unless the response arrived whole."""
        reason = response.finish_reason
        # The SDKs end quietly when a stream just stops. A model with no address runs in this process.
        if not (reason or (response.provider_details or {}).get("finish_reason")) and response.provider_url:
            raise ModelError(UNFINISHED)
        calls = [part for part in response.parts if isinstance(part, ai.ToolCallPart)]
        if len(calls) != len(self._calls):
            raise ModelError("The model took back a call while it was streaming.")
        cut = [Truncated(reason)] if reason in ("length", "content_filter", "error") else []
        if not cut and any(not call.args and call.tool_name in self._need_arguments for call in calls):
            raise ModelError(
                "A call's arguments were lost: the server's Responses API differs from OpenAI's. "
                "Choose it with PAUSEPOINT_MODEL_PROVIDER=openai, or use its Chat Completions API."
            )
        chunks: list[Chunk] = []
        for call, (index, pieces) in zip(calls, self._calls.values(), strict=True):
            chunks += _remaining_arguments(call, index, "".join(pieces))
        return [*chunks, *history.fields_of(response, self._model), *cut, *_usage(response, self._model)]

    def _arguments(self, at: int, arguments: object) -> list[Chunk]:
        """Arguments that come as an object may still change, so they wait for the end."""
        if not (at in self._calls and isinstance(arguments, str) and arguments):
            return []
        index, pieces = self._calls[at]
        pieces.append(arguments)
        return [CallArguments(index, arguments)]


def _remaining_arguments(call: ai.ToolCallPart, index: int, streamed: str) -> list[Chunk]:
    whole = call.args if isinstance(call.args, str) else jsonvalue.dumps(call.args) if call.args else ""
    if not whole.startswith(streamed):
        raise ModelError("The model changed a call's arguments while it was streaming.")
    return [CallArguments(index, whole[len(streamed) :])] if whole != streamed else []


def _usage(response: ai.ModelResponse, model: str) -> list[Chunk]:
    """Pydantic AI counts an unreported figure as 0, so zeros are left out."""
    usage = response.usage
    counts = {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "totalTokens": usage.input_tokens + usage.output_tokens,
        "reasoningTokens": usage.output_reasoning_tokens,
        "cachedInputTokens": usage.cache_read_tokens,
        "cacheWriteInputTokens": usage.cache_write_tokens,
    }
    tokens = {"provider": response.provider_name, "model": response.model_name or model, **counts}
    return [Usage({name: value for name, value in tokens.items() if value})] if any(counts.values()) else []
