"""Messages between the wire's versions and the one form used inside: AG-UI 1.0, with no null and no unknown key."""

from collections import Counter

from pausepoint.core.call import Content
from pausepoint.errors import InvalidRequest
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject, fingerprint
from pausepoint.wire.history import Message, wire_call
from pausepoint.wire.reading import expect, objects, optional, required

_MEDIA = ("image", "audio", "video", "document")
_TEXT_ROLES = ("user", "assistant", "system", "developer", "reasoning")
# Fields of a message or a call that are the client's own, and go back to it as they came.
_OPAQUE: dict[str, type] = {"encryptedValue": str, "encryptedValueType": str, "metadata": dict}


def part_type(mime_type: str) -> str:
    family = mime_type.partition("/")[0].lower()
    return family if family in _MEDIA else "document"


def read_messages(raw_messages: list[Json], warnings: list[str], *, all_new: bool = False) -> list[Message]:
    """`all_new` says that the sender does not repeat its history, so that a message with no id is a new one."""
    messages = []
    unnamed = False
    for number, raw in enumerate(raw_messages):
        # Most of a long history is plain text, which needs no copy.
        if (
            type(raw) is dict
            and len(raw) == 3
            and raw.get("role") in _TEXT_ROLES
            and type(raw.get("id")) is str
            and raw["id"]
            and type(raw.get("content")) is str
        ):
            messages.append(raw)
        elif message := _read_message(
            expect(raw, dict, f"messages[{number}]"), f"messages[{number}].", warnings
        ):
            messages.append(message)
            unnamed = unnamed or not message["id"]
    if unnamed:
        _name(messages, new_id("msg") if all_new else "")
    return messages


def _name(messages: list[Message], after: str) -> None:
    """Give an id to each message that has none, as in the .NET and Go clients' requests.

    It is the same whenever the history is sent again, since it depends only on what the message says and on the
    last message before it that has an id of its own. Saying "yes" twice gives two ids.
    """
    seen = Counter[str]()
    for message in messages:
        if message["id"]:
            after = message["id"]
            continue
        said = fingerprint([after, message])
        seen[said] += 1
        message["id"] = f"msg_{fingerprint([said, seen[said]])}"


def for_older_client(message: Message) -> Message:
    """A message in the shapes that clients before AG-UI 1.0 accept."""
    if "subagentRunId" in message:
        message = {key: value for key, value in message.items() if key != "subagentRunId"}
    content = message.get("content")
    if not isinstance(content, list):
        return message
    if message["role"] == "tool":
        return {**message, "content": "".join(part.get("text", "") for part in content)}
    return {**message, "content": [_older_part(part) for part in content]}


def loses_media(message: Message) -> bool:
    """Whether `for_older_client` drops part of this message."""
    content = message.get("content")
    return (
        message["role"] == "tool" and isinstance(content, list) and any("source" in part for part in content)
    )


def _older_part(part: JsonObject) -> JsonObject:
    source = part.get("source", {})
    if source.get("type") != "file":
        return part
    return {
        "type": "binary",
        "id": source["value"],
        "mimeType": source.get("mimeType", "application/octet-stream"),
    }


def _read_message(raw: JsonObject, path: str, warnings: list[str]) -> Message | None:
    role = required(raw, "role", str, path)
    if role not in (*_TEXT_ROLES, "tool", "activity"):
        warnings.append(f"Skipped {path[:-1]}: the role {role[:40]!r} is unknown.")
        return None
    message = {"id": optional(raw, path, id=str).get("id", ""), "role": role}
    message |= optional(raw, path, name=str, subagentRunId=str, **_OPAQUE)
    if role == "user":
        return message | {"content": _read_content(raw, path, warnings)}
    if role == "tool":
        content = "" if raw.get("content") is None else _read_content(raw, path, warnings)
        error = {"error": error} if (error := optional(raw, path, error=str).get("error")) else {}
        return message | {"toolCallId": required(raw, "toolCallId", str, path), "content": content} | error
    if role == "assistant":
        calls = {
            call["id"]: call for at, item in objects(raw, "toolCalls", path) if (call := _read_call(item, at))
        }
        return (
            message | optional(raw, path, content=str) | ({"toolCalls": [*calls.values()]} if calls else {})
        )
    if role == "activity":
        activity_type = required(raw, "activityType", str, path)
        return message | {"activityType": activity_type, "content": required(raw, "content", dict, path)}
    # The Go and C++ clients leave out a text that is empty.
    return message | {"content": ""} | optional(raw, path, content=str)


def _read_call(raw: JsonObject, path: str) -> JsonObject:
    function = required(raw, "function", dict, path)
    name = required(function, "name", str, f"{path}function.")
    arguments = optional(function, f"{path}function.", arguments=str).get("arguments", "")
    call = wire_call(required(raw, "id", str, path), name, arguments)
    return call | optional(raw, path, **_OPAQUE)


def _read_content(raw: JsonObject, path: str, warnings: list[str]) -> Content:
    content = raw.get("content")
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise InvalidRequest(f"{path}content must be a string or an array of parts.")
    return [
        part for at, item in objects(raw, "content", path) if (part := _read_part(item, at, warnings))
    ] or ""


def _read_part(raw: JsonObject, path: str, warnings: list[str]) -> JsonObject | None:
    kind = required(raw, "type", str, path)
    if kind == "binary":
        return _read_binary(raw, path)
    part = {"type": kind} | optional(raw, path, id=str, metadata=object)
    if kind == "text":
        return part | {"text": ""} | optional(raw, path, text=str)
    if kind not in _MEDIA:
        warnings.append(f"Skipped {path[:-1]}: the part type {kind[:40]!r} is unknown.")
        return None
    source, path = required(raw, "source", dict, path), f"{path}source."
    origin = required(source, "type", str, path)
    if origin not in ("data", "url", "file"):
        warnings.append(f"Skipped {path[:-1]}: the source type {origin[:40]!r} is unknown.")
        return None
    if origin == "data":
        required(source, "mimeType", str, path)
    located = {"type": origin, "value": required(source, "value", str, path)}
    return part | {"source": located | optional(source, path, mimeType=str, provider=str)}


def _read_binary(raw: JsonObject, path: str) -> JsonObject:
    mime_type = required(raw, "mimeType", str, path)
    fields = optional(raw, path, data=str, url=str, id=str, filename=str)
    for key, origin in (("data", "data"), ("url", "url"), ("id", "file")):
        if fields.get(key):
            source = {"type": origin, "value": fields[key], "mimeType": mime_type}
            metadata = {"metadata": {"filename": fields["filename"]}} if "filename" in fields else {}
            return {"type": part_type(mime_type), "source": source} | metadata
    raise InvalidRequest(f"{path[:-1]} is a binary part, and needs data, url or id.")
