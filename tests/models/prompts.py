"""Shorthand for prompts and what comes back."""

from dataclasses import replace

from pausepoint.models.protocol import CallArguments, Prompt, Reasoning, Text


def user(content):
    return {"id": "u", "role": "user", "content": content}


def assistant(content=None, *calls):
    return {"id": "a", "role": "assistant", "content": content, "toolCalls": list(calls)}


def call(call_id, **extra):
    return {"id": call_id, "type": "function", "function": {"name": "look", "arguments": "{}"}, **extra}


def result(call_id, content="ok", **extra):
    return {"id": "t", "role": "tool", "toolCallId": call_id, "content": content, **extra}


async def ask(model, *messages, **prompt):
    return merged(
        [chunk async for chunk in model.stream(Prompt(messages=messages or [user("Hi")], **prompt))]
    )


def merged(chunks):
    """The chunks as they would be had they all come in one read."""
    whole = []
    for chunk in chunks:
        mergeable = whole and isinstance(chunk, Text | Reasoning | CallArguments)
        if mergeable and replace(chunk, text=getattr(whole[-1], "text", "")) == whole[-1]:
            whole[-1] = replace(chunk, text=whole[-1].text + chunk.text)
        else:
            whole.append(chunk)
    return whole
