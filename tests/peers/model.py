"""A scripted OpenAI-compatible model: `python -m tests.peers.model PORT`.

What it does depends on the last message alone, so any number of servers can share it.

    refund A1 [A2 …]       one call of refund(order, amount=10) for each order
    call [[NAME, ARGS]…]   these calls, given as JSON
    stream N [MS]          N tokens, MS milliseconds apart; all at once without MS
    clock N MS             the same, but each token is the time at which it was sent
    recall                 every user message and tool result that it was sent, as JSON
    a tool's result        "Done: " and the results
    anything else          "You said: " and the message
"""

import asyncio
import json
import sys
import time
import uuid

from aiohttp import web

TOKEN = "tok "
AMOUNT = 10
_NOW = "<now>"


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def pairs_calls_with_results(messages):
    """Providers refuse a history in which a call is not directly followed by exactly one result."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return False
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return False
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    return not waiting


def call_deltas(calls):
    for index, (name, arguments) in enumerate(calls):
        head = {"index": index, "id": f"call_{uuid.uuid4().hex[:24]}", "type": "function"}
        yield {"tool_calls": [{**head, "function": {"name": name, "arguments": ""}}]}
        yield {"tool_calls": [{"index": index, "function": {"arguments": json.dumps(arguments)}}]}


def script(messages):
    """The response's deltas, and the seconds between them."""
    # AG2 adds an empty user message after a client's results.
    messages = [message for message in messages if message["role"] != "user" or text_of(message)]
    if messages[-1]["role"] == "tool":
        first = max(n for n, message in enumerate(messages) if message["role"] != "tool") + 1
        return [{"content": "Done: " + " | ".join(map(text_of, messages[first:]))}], 0
    said = text_of(messages[-1])
    command, _, rest = said.partition("\n")[0].partition(" ")
    match command:
        case "refund":
            calls = [("refund", {"order": order, "amount": AMOUNT}) for order in rest.split()]
            return list(call_deltas(calls)), 0
        case "call":
            return list(call_deltas(json.loads(rest))), 0
        case "stream" | "clock":
            count, _, milliseconds = rest.partition(" ")
            token = TOKEN if command == "stream" else _NOW
            return [{"content": token}] * int(count), float(milliseconds or 0) / 1000
        case "recall":
            heard = [text_of(message) for message in messages if message["role"] in ("user", "tool")]
            return [{"content": json.dumps(heard)}], 0
    return [{"content": f"You said: {said}"}], 0


def frames(model, deltas):
    head = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": model,
    }
    ending = "tool_calls" if deltas and "tool_calls" in deltas[0] else "stop"
    choices = [
        {"index": 0, "delta": delta, "finish_reason": None} for delta in [{"role": "assistant"}, *deltas]
    ]
    choices.append({"index": 0, "delta": {}, "finish_reason": ending})
    usage = {"prompt_tokens": 10, "completion_tokens": len(deltas), "total_tokens": 10 + len(deltas)}
    chunks = [*({**head, "choices": [choice]} for choice in choices), {**head, "choices": [], "usage": usage}]
    return [*(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks), b"data: [DONE]\n\n"]


async def complete(request):
    body = await request.json()
    if not body.get("stream"):
        return web.json_response({"error": {"message": "This model only streams."}}, status=400)
    if not pairs_calls_with_results(body["messages"]):
        return web.json_response(
            {"error": {"message": "Each tool call needs exactly one result."}}, status=400
        )
    deltas, pace = script(body["messages"])
    opening, *rest = frames(body["model"], deltas)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    sent = len(deltas) if pace else 0
    if pace:
        # Against the clock, so that a busy machine does not stretch the stream.
        began = asyncio.get_running_loop().time()
        for number, frame in enumerate(rest[:sent]):
            await asyncio.sleep(began + number * pace - asyncio.get_running_loop().time())
            await response.write(opening + frame.replace(_NOW.encode(), b"<%f>" % time.monotonic()))
            opening = b""
    await response.write_eof(opening + b"".join(rest[sent:]))
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=2**28)
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, backlog=4096)
