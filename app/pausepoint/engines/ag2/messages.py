"""AG2's messages, which are plain dictionaries, and the artefact that a person is shown for one.

text             "Refund 100?"
one tool call    {"tool": "refund", "arguments": {"amount": 100}}
several          a list of those
"""

import json

from pausepoint import jsonvalue
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject


def functions(message: JsonObject) -> list[JsonObject]:
    """What AG2 would run. Where a message has the older `function_call`, it runs that alone."""
    if message.get("function_call"):
        return [message["function_call"]]
    return [call.get("function", {}) for call in message.get("tool_calls") or ()]


def text_of(message: Json) -> str:
    content = message.get("content") if isinstance(message, dict) else message
    if isinstance(content, list):
        return "\n".join(part.get("text", f"[{part.get('type')}]") for part in content)
    return "" if content is None else jsonvalue.well_formed(str(content))


def _proposed(function: JsonObject) -> JsonObject:
    name = function.get("name", "")
    try:
        arguments = jsonvalue.plain(jsonvalue.loads(function.get("arguments") or "{}"))
    except (ValueError, AttributeError):
        arguments = None
    if not isinstance(arguments, dict):
        raise InvalidValue(f"The arguments of {name} are cut off or are not a JSON object")
    return {"tool": name, "arguments": arguments}


def artefact_of(message: JsonObject) -> Json:
    """Raises `InvalidValue` if a call's arguments are not a JSON object."""
    calls = [_proposed(function) for function in functions(message)]
    return (calls if len(calls) > 1 else calls[0]) if calls else text_of(message)


def calls_in(artefact: Json) -> list[JsonObject]:
    if isinstance(artefact, str):
        return []
    return artefact if isinstance(artefact, list) else [artefact]


def rewritten(message: JsonObject, artefact: Json) -> JsonObject:
    """The message with the artefact's text or arguments in place of its own."""
    if isinstance(artefact, str):
        return message if artefact == text_of(message) else {**message, "content": artefact}
    written = [
        {**function, "name": call["tool"], "arguments": json.dumps(call["arguments"], ensure_ascii=False)}
        for function, call in zip(functions(message), calls_in(artefact), strict=True)
    ]
    if message.get("function_call"):
        return {**message, "function_call": written[0]}
    entries = zip(message["tool_calls"], written, strict=True)
    return {**message, "tool_calls": [{**entry, "function": function} for entry, function in entries]}


def spoken(message: JsonObject, words: str) -> JsonObject:
    """A person's reply to `message`, as AG2 itself makes it. It runs nothing."""
    responses = _responses(message, "USER INTERRUPTED")
    return {"role": "user", "content": words} | ({"tool_responses": responses} if responses else {})


def reported(message: JsonObject, text: str) -> JsonObject:
    """`text` as the result of each call in `message`. Providers refuse a history with an unanswered call."""
    responses = _responses(message, text)
    return {"content": text} | ({"role": "tool", "tool_responses": responses} if responses else {})


def prefaced(reply: JsonObject, preface: str) -> JsonObject:
    """Put `preface` before each of `tool_responses`, which a model reads, and the content, which code may read."""
    responses = [prefaced(response, preface) for response in reply.get("tool_responses", ())]
    return {**reply, "content": preface + text_of(reply)} | (
        {"tool_responses": responses} if responses else {}
    )


def _responses(message: JsonObject, text: str) -> list[JsonObject]:
    older = [message["function_call"]] if message.get("function_call") else []
    return [{"role": "function", "name": function.get("name", ""), "content": text} for function in older] + [
        {"role": "tool", "tool_call_id": call.get("id", ""), "content": text}
        for call in message.get("tool_calls") or ()
    ]
