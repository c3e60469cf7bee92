"""The bytes of a Chat Completions stream as chunks. No I/O, and no trust in the shape of a frame."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic_core import from_json

from pausepoint import jsonvalue
from pausepoint.errors import ModelError
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.endpoint import reason_in, reason_in_body
from pausepoint.models.protocol import (
    CallArguments,
    CallFields,
    CallStart,
    Chunk,
    Reasoning,
    Text,
    Truncated,
    Usage,
)
from pausepoint.models.sse import FrameTooLarge, SseDecoder
from pausepoint.models.usage import token_usage

MAX_FRAME_BYTES = 16 * 1024 * 1024
REASONING_NAMES = ("reasoning_content", "reasoning")
# Thinking models want the reasoning behind a call back with it, under the name that they gave it. It is kept
# with the call, under this key of its fields, so that it outlasts a pause and no client's echo is needed.
REASONING_KEY = "pausepoint.reasoning"

_CALL_KEYS = ("index", "id", "type", "function")
_CUT_SHORT = ("length", "max_tokens", "model_length", "content_filter", "safety")
_FAILED = ("error", "abort", "insufficient_system_resource")
_OPENING_BYTES = 4096


@dataclass(slots=True)
class _Call:
    provider_id: str
    name: str = ""
    # Given when the name is known.
    index: int = -1
    arguments: list[str] = field(default_factory=list)
    fields: JsonObject = field(default_factory=dict)


class ResponseParser:
    """Call `feed` for each read until `ended` or the end of the body, then `finish`."""

    def __init__(self, model: str, provider: str | None = None, quote: Callable[[str], str] = str) -> None:
        self.ended = False
        self.finish_reason = ""
        self._model = model
        self._provider = provider
        self._quote = quote
        self._decoder = SseDecoder(MAX_FRAME_BYTES)
        self._chunks: list[Chunk] = []
        self._failure: ModelError | None = None
        self._answered = False
        # Kept until a choice arrives, in case the body is an error and no stream at all.
        self._opening = b""
        self._usage_frame: JsonObject | None = None
        self._reasoning_name = ""
        self._reasoning: list[str] = []
        self._calls: list[_Call] = []
        self._named = 0
        self._latest_at: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str], _Call] = {}

    def feed(self, data: bytes) -> list[Chunk]:
        """Never raises: what came before a fault is delivered, and `finish` reports the fault."""
        if not self._answered:
            self._opening += data[: _OPENING_BYTES - len(self._opening)]
        try:
            for event in self._decoder.feed(data):
                if self.ended:
                    break
                self._read_event(event)
        except FrameTooLarge as error:
            self.ended, self._failure = True, ModelError(f"The model's stream was refused: {error}.")
        except ModelError as error:
            self.ended, self._failure = True, error
        chunks, self._chunks = self._chunks, []
        return chunks

    def finish(self) -> list[Chunk]:
        """The last chunks. Raises `ModelError` unless the response arrived whole."""
        # Some servers close without the blank line that ends the last event.
        chunks = [] if self.ended else self.feed(b"\n\n")
        if self._failure:
            raise self._failure
        self._check_whole()
        chunks += self._call_fields()
        if self._may_be_cut_short():
            chunks.append(Truncated())
        if self._usage_frame and (tokens := token_usage(self._usage_frame, self._model, self._provider)):
            chunks.append(Usage(tokens))
        return chunks

    def _read_event(self, event: bytes) -> None:
        try:
            frame = from_json(event)
        except ValueError:
            frame = self._read_unusual(event.strip())
        if type(frame) is not dict:
            return
        if frame.get("error") or frame.get("object") == "error":
            raise self._failed(reason_in(frame))
        if frame.get("usage"):
            self._usage_frame = frame
        choices = frame.get("choices")
        if type(choices) is list and choices and type(choice := choices[0]) is dict:
            if type(delta := choice.get("delta")) is dict:
                self._answered = True
                self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                self._answered = True
                self.finish_reason = str(reason).lower()
                if self.finish_reason in _FAILED:
                    raise self._failed(reason_in(choice) or f"finish_reason is {self.finish_reason}")

    def _read_unusual(self, event: bytes) -> Json:
        if event == b"[DONE]":
            self.ended = True
        elif event:
            try:
                return jsonvalue.loads(event)
            except ValueError:
                raise ModelError("The model's stream has an event that is cut off or is not JSON.") from None
        return None

    def _read_delta(self, delta: JsonObject) -> None:
        content = delta.get("content")
        # Nearly every frame is one more token of text.
        if (
            len(delta) == 1
            and type(content) is str
            and self._chunks
            and type(last := self._chunks[-1]) is Text
        ):
            last.text += content
            return
        for name in REASONING_NAMES:
            # Servers that are changing from one name to the other send the same text under both.
            if thought := _text(delta.get(name)):
                self._reasoning_name = name
                self._reasoning.append(thought)
                self._add(Reasoning, thought)
                break
        if text := _text(content) or _text(delta.get("refusal")):
            self._add(Text, text)
        if type(fragments := delta.get("tool_calls")) is list:
            for fragment in fragments:
                if type(fragment) is dict:
                    self._read_call(fragment)

    def _add(self, kind: type[Text | Reasoning], text: str) -> None:
        if self._chunks and isinstance(last := self._chunks[-1], kind):
            last.text += text
        else:
            self._chunks.append(kind(text))

    def _read_call(self, fragment: JsonObject) -> None:
        function = fragment["function"] if type(fragment.get("function")) is dict else {}
        name, arguments = _text(function.get("name")), function.get("arguments")
        if type(arguments) is not str:
            arguments = "" if arguments is None else jsonvalue.dumps(arguments)
        call = self._call_for(fragment, name, arguments)
        call.fields.update(
            (key, value) for key, value in fragment.items() if key not in _CALL_KEYS and value is not None
        )
        if arguments:
            call.arguments.append(arguments)
        if name and not call.name:
            call.name, call.index = name, self._named
            self._named += 1
            self._chunks.append(CallStart(call.index, name))
            arguments = "".join(call.arguments)
        if arguments and call.name:
            last = self._chunks[-1] if self._chunks else None
            if isinstance(last, CallArguments) and last.index == call.index:
                last.text += arguments
            else:
                self._chunks.append(CallArguments(call.index, arguments))

    def _call_for(self, fragment: JsonObject, name: str, arguments: str) -> _Call:
        """Neither `index` nor `id` tells calls apart alone: servers repeat, omit and blank each of them."""
        position = fragment["index"] if type(fragment.get("index")) is int else None
        provider_id = _text(fragment.get("id"))
        call = self._by_id.get((position, provider_id)) or self._latest_at.get(position)
        if call is None or _starts_another(call, provider_id, name, arguments):
            call = _Call(provider_id)
            self._calls.append(call)
        self._latest_at[position] = call
        if provider_id:
            call.provider_id = call.provider_id or provider_id
            self._by_id[position, provider_id] = call
        return call

    def _check_whole(self) -> None:
        if not self._answered:
            if reason := self._quote(_reason_outside_events(self._opening)):
                raise ModelError(f"The model server did not stream a response: {reason}.")
            raise ModelError(
                "The model server did not stream a response. "
                "Check that OPENAI_BASE_URL is an OpenAI-compatible API; it usually ends in /v1."
            )
        if not (self.ended or self.finish_reason):
            raise ModelError("The model's stream ended before its response was complete.")
        if any(call.arguments and not call.name for call in self._calls):
            raise ModelError("The model made a call with no name.")

    def _may_be_cut_short(self) -> bool:
        if self.finish_reason:
            return self.finish_reason.startswith(_CUT_SHORT)
        return any(call.name and not call.arguments for call in self._calls)

    def _call_fields(self) -> list[CallFields]:
        calls = [call for call in self._calls if call.name]
        if calls and self._reasoning:
            reasoning = {"model": self._model, self._reasoning_name: "".join(self._reasoning)}
            calls[0].fields[REASONING_KEY] = reasoning
        return [CallFields(call.index, call.fields) for call in calls if call.fields]

    def _failed(self, reason: str) -> ModelError:
        return ModelError(f"The model failed in mid-response: {self._quote(reason) or 'it gave no reason'}.")


def _starts_another(call: _Call, provider_id: str, name: str, arguments: str) -> bool:
    if not (name and call.name):
        return False
    if name != call.name or (provider_id and call.provider_id and provider_id != call.provider_id):
        return True
    # Some servers repeat the name in every fragment, so only a second object shows a second call.
    return arguments.lstrip().startswith("{") and _is_whole(call.arguments)


def _is_whole(arguments: list[str]) -> bool:
    try:
        from_json("".join(arguments))
    except ValueError:
        return False
    return True


def _reason_outside_events(opening: bytes) -> str:
    return reason_in_body(opening) if opening.lstrip().startswith((b"{", b"[")) else ""


def _text(value: Json) -> str:
    if type(value) is list:
        return "".join(_text(part.get("text")) for part in value if type(part) is dict)
    return value if type(value) is str else ""
