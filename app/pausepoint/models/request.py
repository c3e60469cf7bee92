"""A prompt as the body of a Chat Completions request.

The strictest chat templates set the shape: a system message may only come first, and neither the user nor the
assistant may speak twice in a row.
"""

import json
import re
from typing import NamedTuple, TypeAlias

from pausepoint import jsonvalue
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.media import Unusable, chat_part, text_part
from pausepoint.models.protocol import Prompt, ToolSpec
from pausepoint.models.providers import Provider
from pausepoint.models.response import REASONING_KEY, REASONING_NAMES
from pausepoint.pauses.thread import Message

Content: TypeAlias = str | list[JsonObject]

# OpenAI refuses these in a request that has no tools, and longer ids than this in any.
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")
_LONGEST_CALL_ID = 40


class Request(NamedTuple):
    body: bytes
    # What was skipped since the model last spoke. Anything older was reported in its own turn.
    notices: list[str]
    media: set[str]


def build_request(prompt: Prompt, model: str, settings: JsonObject, provider: Provider) -> Request:
    conversation = _Conversation(model, provider)
    body = {
        "model": model,
        "stream": True,
        "stream_options": {"include_usage": True},
        **settings,
        "messages": conversation.render(prompt),
    }
    if prompt.tools:
        body["tools"] = [_tool(spec) for spec in prompt.tools]
    else:
        body.update(dict.fromkeys(_NEED_TOOLS))
    if prompt.output_schema is not None:
        body["response_format"] = _response_format(prompt.output_schema)
    encoded = _encode({name: value for name, value in body.items() if value is not None})
    return Request(encoded, list(dict.fromkeys(conversation.notices)), conversation.media)


class _Conversation:
    def __init__(self, model: str, provider: Provider) -> None:
        self._model = model
        self._provider = provider
        self._messages: list[JsonObject] = []
        # A tool message takes only text, and nothing may come between the results of one response.
        self._tool_media: list[JsonObject] = []
        self.notices: list[str] = []
        self.media: set[str] = set()

    def render(self, prompt: Prompt) -> list[JsonObject]:
        if prompt.system:
            self._messages.append({"role": "system", "content": prompt.system})
        for message in prompt.messages:
            role = message["role"]
            if role == "user":
                self._add_user(self._content(message.get("content")))
            elif role == "assistant":
                self._add_assistant(message)
            elif role == "tool":
                self._add_result(message)
            elif role in ("system", "developer") and (note := self._content(message.get("content"))):
                self._add_user(_join("[Note from the user's application]", note, "\n"))
        self._flush_tool_media()
        if prompt.trailer:
            self._add_trailer(f"<context>\n{prompt.trailer}\n</context>")
        return self._messages

    def _add_user(self, content: Content) -> None:
        if self._tool_media:
            self._flush_tool_media()
        if self._messages and (last := self._messages[-1])["role"] == "user":
            last["content"] = _join(last["content"], content)
        else:
            self._messages.append({"role": "user", "content": content})

    def _add_assistant(self, message: Message) -> None:
        text, calls = message.get("content") or "", message.get("toolCalls")
        if not (text or calls):
            return
        if self._tool_media:
            self._flush_tool_media()
        self.notices.clear()
        if self._messages and self._messages[-1]["role"] == "assistant":
            text = _join(self._messages.pop()["content"] or "", text)
        turn: JsonObject = {"role": "assistant", "content": text or None}
        if calls:
            turn["tool_calls"] = [self._call(call, turn) for call in calls]
        self._messages.append(turn)

    def _call(self, call: JsonObject, turn: JsonObject) -> JsonObject:
        function = call["function"]
        rendered = {
            "id": _call_id(call["id"]),
            "type": "function",
            "function": {"name": function["name"], "arguments": function.get("arguments") or "{}"},
        }
        if not isinstance(fields := call.get("providerFields"), dict):
            return rendered
        rendered = fields | rendered
        reasoning = rendered.pop(REASONING_KEY, None)
        # Another model's server may refuse a field that it never wrote.
        if isinstance(reasoning, dict) and reasoning.get("model") == self._model:
            turn.update((name, reasoning[name]) for name in REASONING_NAMES if name in reasoning)
        return rendered

    def _add_result(self, message: Message) -> None:
        call_id = _call_id(message["toolCallId"])
        content = self._content(message.get("content"))
        if not isinstance(content, str):
            self._tool_media.append(text_part(f"[Attached to the result of tool call {call_id}]"))
            self._tool_media += (part for part in content if part["type"] != "text")
            content = "\n".join(part.get("text", "[Attachment: follows the results]") for part in content)
        if error := message.get("error"):
            content = content if error == content else _join(error, content)
            content = f"Error: {content}"
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": content})

    def _flush_tool_media(self) -> None:
        if self._tool_media:
            self._messages.append({"role": "user", "content": self._tool_media})
            self._tool_media = []

    def _add_trailer(self, text: str) -> None:
        # Some templates refuse a user message after a result, and others take it for the start of a new turn.
        if self._messages and (last := self._messages[-1])["role"] == "tool":
            last["content"] = _join(last["content"], text)
        else:
            self._add_user(text)

    def _content(self, content: Json) -> Content:
        """Plain text unless there is media, since some servers take nothing else."""
        if isinstance(content, str):
            return content
        parts = [self._part(part) for part in content or ()]
        if all(part["type"] == "text" for part in parts):
            return "\n".join(part["text"] for part in parts)
        return [part for part in parts if part.get("text") != ""]

    def _part(self, part: JsonObject) -> JsonObject:
        kind = part.get("type")
        try:
            rendered = chat_part(part, self._provider)
        except Unusable as reason:
            self.notices.append(f"Skipped a part of type {kind}: {reason}.")
            return text_part(f"[An attachment ({kind}) was left out: you cannot see it.]")
        if rendered["type"] != "text":
            self.media.add(part["type"])
        return rendered


def _join(first: Content, second: Content, separator: str = "\n\n") -> Content:
    if not (first and second):
        return first or second
    if isinstance(first, str) and isinstance(second, str):
        return first + separator + second
    return _parts(first) + _parts(second)


def _parts(content: Content) -> list[JsonObject]:
    return [text_part(content)] if isinstance(content, str) else content


def _call_id(call_id: str) -> str:
    return call_id if len(call_id) <= _LONGEST_CALL_ID else jsonvalue.fingerprint(call_id)


def _tool(spec: ToolSpec) -> JsonObject:
    parameters = {"type": "object", "properties": {}, **(spec.parameters or {})}
    return {
        "type": "function",
        "function": {"name": spec.name, "description": spec.description, "parameters": parameters},
    }


def _response_format(schema: JsonObject) -> JsonObject:
    # Not `strict`: that mode refuses schemas with optional fields, and the caller validates the answer.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", str(schema.get("title") or "output"))[:64]
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}


def _encode(body: JsonObject) -> bytes:
    try:
        return jsonvalue.encode(body)
    except ValueError:
        # Text from Python code, such as a file name, can hold a lone surrogate.
        return jsonvalue.well_formed(json.dumps(body, ensure_ascii=False)).encode()
