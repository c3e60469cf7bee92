"""The bytes of a Chat Completions stream as chunks. No I/O, and no trust in the shape of a frame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic_core import from_json

from pausepoint import jsonvalue
from pausepoint.errors import ModelError
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models import replay
from pausepoint.models.chat.thinking import ThinkTags
from pausepoint.models.chat.usage import token_usage
from pausepoint.models.endpoint import reason_in, reason_in_body
from pausepoint.models.protocol import (
    CallArguments,
    CallFields,
    CallStart,
    Chunk,
    MessageFields,
    Reasoning,
    Text,
    Truncated,
    Usage,
)
from pausepoint.models.refusals import UNFINISHED, stream_failure
from pausepoint.models.sse import FrameTooLarge, SseDecoder

MAX_FRAME_BYTES = 16 * 1024 * 1024
REASONING_NAMES = ("reasoning_content", "reasoning")
# Thinking models want their reasoning back in the form that they gave it: under one of the names above, as
# OpenRouter's `reasoning_details`, or as Mistral's `thinking` part.
REASONING_KEY = f"{replay.OURS}reasoning"
ID_KEY = f"{replay.OURS}id"

_CALL_KEYS = ("index", "id", "type", "function")
# Words to look for in a finish reason, which each server spells in its own way.
_TOKEN_LIMIT = ("length", "max_tokens", "context_window")
_FILTER = ("filter", "safety", "recitation", "prohibited", "blocklist", "spii", "refusal", "guardrail")
_BAD_CALL = ("malformed", "unexpected_tool_call")
_FAILED = ("error", "abort", "insufficient_system_resource")
_OPENING_BYTES = 4096


@dataclass(slots=True)
class _Call:
    provider_id: str
    position: int | None
    name: str = ""
    # Given when the name is known.
    index: int = -1
    arguments: list[str] = field(default_factory=list)
    fields: JsonObject = field(default_factory=dict)


class ResponseParser:
    """Call `feed` for each read until `ended` or the end of the body, then `finish`."""

    def __init__(
        self,
        model: str,
        provider: str | None = None,
        quote: Callable[[str], str] = str,
        real_names: Mapping[str, str] | None = None,
    ) -> None:
        self.ended = False
        self.finish_reason = ""
        self._model = model
        self._provider = provider
        self._quote = quote
        self._real_names = real_names or {}
        self._decoder = SseDecoder(MAX_FRAME_BYTES)
        self._chunks: list[Chunk] = []
        self._failure: ModelError | None = None
        self._answered = False
        # Kept until a choice arrives, in case the body is an error and no stream at all.
        self._opening = b""
        self._usage_frame: JsonObject | None = None
        self._reasoning_name = ""
        self._reasoning: list[str] = []
        self._details: list[JsonObject] = []
        self._tags = ThinkTags()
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
        chunks += [*self._tags.rest(), *self._to_send_back()]
        if cut := self._cut():
            chunks.append(cut)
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
                if "tool_calls" in delta and jsonvalue.has_float(delta):
                    # Some servers send the arguments as an object, whose numbers must keep their digits.
                    delta = (_parsed([event.decode()]) or frame)["choices"][0]["delta"]
                self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                self._answered = True
                # OpenRouter reports Gemini's malformed call as "stop" or "error", with the cause beside it.
                native = _text(choice.get("native_finish_reason")).lower()
                self.finish_reason = native if _has(native, _BAD_CALL) else str(reason).lower()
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
        if len(delta) == 1 and type(content) is str and content and self._tags.answering:
            self._add(Text, content)
            return
        self._read_reasoning(delta)
        if text := _text(content) or _text(delta.get("refusal")):
            for piece in [Text(text)] if self._tags.answering else self._tags.split(text):
                self._add(type(piece), piece.text)
        if type(fragments := delta.get("tool_calls")) is list:
            for fragment in fragments:
                if type(fragment) is dict:
                    self._read_call(fragment)

    def _read_reasoning(self, delta: JsonObject) -> None:
        # Servers that are changing from one form to another send the same text in both.
        forms = [(name, delta.get(name)) for name in REASONING_NAMES]
        if type(parts := delta.get("content")) is list:
            forms += [("thinking", part.get("thinking")) for part in parts if type(part) is dict]
        name, thought = next(((name, text) for name, value in forms if (text := _text(value))), ("", ""))
        if thought:
            self._reasoning_name = name
            self._reasoning.append(thought)
        if type(details := delta.get("reasoning_details")) is list:
            self._details += (detail for detail in details if type(detail) is dict)
            thought = thought or _text(details)
        if thought:
            self._add(Reasoning, thought)

    def _add(self, kind: type[Text | Reasoning], text: str) -> None:
        if self._chunks and type(last := self._chunks[-1]) is kind:
            last.text += text
        else:
            self._chunks.append(kind(text))

    def _read_call(self, fragment: JsonObject) -> None:
        function = fragment["function"] if type(fragment.get("function")) is dict else {}
        name, arguments = _text(function.get("name")), function.get("arguments")
        if type(arguments) is not str:
            arguments = "" if arguments is None else jsonvalue.dumps(arguments)
        position = fragment["index"] if type(fragment.get("index")) is int else None
        provider_id = _text(fragment.get("id"))
        if call := self._repeated(position, provider_id, name, arguments):
            arguments = ""
        else:
            call = self._call_for(position, provider_id, name, arguments)
        call.fields.update(
            (key, value) for key, value in fragment.items() if key not in _CALL_KEYS and value is not None
        )
        if arguments:
            call.arguments.append(arguments)
        if name and not call.name:
            call.name, call.index = name, self._named
            self._named += 1
            self._chunks.append(CallStart(call.index, self._real_names.get(name, name)))
            arguments = "".join(call.arguments)
        if arguments and call.name:
            last = self._chunks[-1] if self._chunks else None
            if isinstance(last, CallArguments) and last.index == call.index:
                last.text += arguments
            else:
                self._chunks.append(CallArguments(call.index, arguments))

    def _repeated(self, position: int | None, provider_id: str, name: str, arguments: str) -> _Call | None:
        """The call that this fragment only says again, as some servers do in their last frame."""
        if not arguments.lstrip().startswith(("{", '"')) or (value := _unwrapped([arguments])) is None:
            return None
        for call in self._calls:
            if provider_id and call.provider_id:
                alike = provider_id == call.provider_id
            else:
                alike = position in (None, call.position)
            if alike and name in ("", call.name) and jsonvalue.same(value, _unwrapped(call.arguments)):
                return call
        return None

    def _call_for(self, position: int | None, provider_id: str, name: str, arguments: str) -> _Call:
        """Neither `index` nor `id` tells calls apart alone: servers repeat, omit and blank each of them."""
        call = self._by_id.get((position, provider_id)) or self._latest_at.get(position)
        if call is None or _starts_another(call, provider_id, name, arguments):
            call = _Call(provider_id, position)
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
            raise ModelError(UNFINISHED)
        if any(call.arguments and not call.name for call in self._calls):
            raise ModelError("The model made a call with no name.")

    def _cut(self) -> Truncated | None:
        if _has(self.finish_reason, _BAD_CALL):
            return Truncated("error")
        if _has(self.finish_reason, _TOKEN_LIMIT):
            return Truncated("length")
        if _has(self.finish_reason, _FILTER):
            return Truncated("content_filter")
        if not self.finish_reason and any(call.name and not call.arguments for call in self._calls):
            return Truncated("error")
        return None

    def _to_send_back(self) -> list[Chunk]:
        calls = sorted((call for call in self._calls if call.name), key=lambda call: call.index)
        reasoning: JsonObject = {self._reasoning_name: "".join(self._reasoning)} if self._reasoning else {}
        if self._details:
            reasoning["reasoning_details"] = _joined(self._details)
        if reasoning:
            reasoning["model"] = self._model
        if not calls:
            return [MessageFields({REASONING_KEY: reasoning})] if reasoning else []
        if reasoning:
            calls[0].fields[REASONING_KEY] = reasoning
        for call in calls:
            if call.provider_id:
                call.fields[ID_KEY] = {"model": self._model, "id": call.provider_id}
        return [CallFields(call.index, call.fields) for call in calls if call.fields]

    def _failed(self, reason: str) -> ModelError:
        return stream_failure(self._quote(reason))


def _has(finish_reason: str, words: tuple[str, ...]) -> bool:
    return any(word in finish_reason for word in words)


def _joined(fragments: list[JsonObject]) -> list[JsonObject]:
    """OpenRouter streams a block of reasoning in fragments, with its signature last, and wants the block back."""
    blocks: list[tuple[JsonObject, str, list[str]]] = []
    for fragment in fragments:
        key = "summary" if fragment.get("type") == "reasoning.summary" else "text"
        last = blocks[-1][0] if blocks else {}
        continues = all(fragment.get(name) == last.get(name) for name in ("type", "index"))
        if continues and fragment.get("type") == f"reasoning.{key}" and not last.get("signature"):
            last.update((name, value) for name, value in fragment.items() if value)
        else:
            blocks.append((dict(fragment), key, []))
        if type(fragment.get(key)) is str:
            blocks[-1][2].append(fragment[key])
    return [block | {key: "".join(pieces)} if pieces else block for block, key, pieces in blocks]


def _starts_another(call: _Call, provider_id: str, name: str, arguments: str) -> bool:
    if not (name and call.name):
        return False
    if name != call.name or (provider_id and call.provider_id and provider_id != call.provider_id):
        return True
    # Some servers repeat the name in every fragment, so only a second object shows a second call.
    return arguments.lstrip().startswith("{") and _parsed(call.arguments) is not None


def _parsed(arguments: list[str]) -> Json:
    """None unless they are whole."""
    try:
        return jsonvalue.loads("".join(arguments))
    except ValueError:
        return None


def _unwrapped(arguments: list[str]) -> JsonObject | None:
    """The object that they are, however often it was encoded as JSON."""
    value = _parsed(arguments)
    while isinstance(value, str):
        value = _parsed([value])
    return value if isinstance(value, dict) else None


def _reason_outside_events(opening: bytes) -> str:
    return reason_in_body(opening) if opening.lstrip().startswith((b"{", b"[")) else ""


def _text(value: Json) -> str:
    if type(value) is list:
        return "".join(_text(part.get("text")) for part in value if type(part) is dict)
    return value if type(value) is str else ""
