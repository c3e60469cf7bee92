"""Asking a server for a refund and approving it, as that server's own clients do.

These functions make and read bodies, and send nothing, so any HTTP client can use them.
"""

import json
import uuid

HEADERS = {"accept": "text/event-stream"}


def new_id():
    return uuid.uuid4().hex


def request(text, history=(), thread_id=None):
    return {
        "threadId": thread_id or new_id(),
        "runId": new_id(),
        "messages": [*history, {"id": new_id(), "role": "user", "content": text}],
        "state": {},
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }


def events_of(body):
    return [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data:")]


def text_of(events):
    kinds = ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK")
    return "".join(event.get("delta", "") for event in events if event["type"] in kinds)


def messages_after(asked, events):
    """The conversation that a client holds once the run is over."""
    messages = {message["id"]: message for message in asked["messages"]}
    functions = {}
    for event in events:
        match event["type"]:
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK":
                message = _assistant(messages, event["messageId"])
                message["content"] = message.get("content", "") + event["delta"]
            case "TOOL_CALL_START":
                call_id = event["toolCallId"]
                functions[call_id] = {"name": event["toolCallName"], "arguments": ""}
                calls = _assistant(messages, event.get("parentMessageId") or call_id).setdefault(
                    "toolCalls", []
                )
                calls.append({"id": call_id, "type": "function", "function": functions[call_id]})
            case "TOOL_CALL_ARGS":
                functions[event["toolCallId"]]["arguments"] += event["delta"]
            case "TOOL_CALL_RESULT":
                result = {"role": "tool", "toolCallId": event["toolCallId"], "content": event["content"]}
                messages[event["messageId"]] = {"id": event["messageId"], **result}
            case "MESSAGES_SNAPSHOT":
                messages = {message["id"]: message for message in event["messages"]}
    return list(messages.values())


def approval(server, asked, events):
    """The request that approves the refund at which `events` paused. `server` is a peer's name, or "pausepoint"."""
    body = {**asked, "runId": new_id(), "messages": messages_after(asked, events)}
    if server == "agno":
        call_id = next(event["toolCallId"] for event in events if event["type"] == "TOOL_CALL_START")
        reply = {"id": new_id(), "role": "tool", "toolCallId": call_id, "content": '{"accepted": true}'}
        return {**body, "messages": [*body["messages"], reply]}
    [interrupt] = events[-1]["outcome"]["interrupts"]
    answer = {
        "pausepoint": {"payload": {"approved": True}},
        "pydantic-ai": {"payload": {"approved": True}},
        "langgraph": {"payload": {"decisions": [{"type": "approve"}]}},
        "ag2": {"payload": True, "metadata": interrupt.get("metadata")},
    }[server]
    return {**body, "resume": [{"interruptId": interrupt["id"], "status": "resolved", **answer}]}


def _assistant(messages, message_id):
    return messages.setdefault(message_id, {"id": message_id, "role": "assistant"})
