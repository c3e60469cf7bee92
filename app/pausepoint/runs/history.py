"""Joining a request's messages with the stored conversation. Pure."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from pausepoint.ids import new_id
from pausepoint.pauses import conversation
from pausepoint.pauses.answers import text_of
from pausepoint.pauses.call import Call
from pausepoint.pauses.thread import Message, Thread


def has_new_user_message(thread: Thread, messages: Sequence[Message]) -> bool:
    """Whether the last user message is new or edited. One that a call on record follows is neither."""
    for message in reversed(messages):
        if message["role"] == "user":
            said = message["id"]
            return not any(_same_words(message, stored) for stored in thread.messages if stored["id"] == said)
        if any(entry["id"] in thread.calls for entry in message.get("toolCalls", ())):
            return False
    return False


def is_own_result(call: Call, message: Message) -> bool:
    """Whether a ToolMessage is the result that the server gave, as a newer or an older client holds it."""
    if message["id"] == call.result_id:
        return True
    return call.result is not None and text_of(message["content"]) == text_of(call.result)


def with_stored_id(thread: Thread, messages: list[Message]) -> list[Message]:
    """For a request with `resume[]`. A script may give the message that led to the pause a new id each time."""
    stored = next((m for m in reversed(thread.messages) if m["role"] == "user"), None)
    if stored is None or not messages or any(m["id"] == stored["id"] or "toolCalls" in m for m in messages):
        return messages
    last = messages[-1]
    return (
        [*messages[:-1], stored]
        if (last["role"], last.get("content")) == ("user", stored["content"])
        else messages
    )


def lost_its_place(thread: Thread, messages: Sequence[Message]) -> bool:
    """Whether a page that was reloaded, and so repeats nothing, would drop a decided turn that nobody saw."""
    if not thread.progress.unseen or not any(call.decisions for call in thread.calls.values()):
        return False
    stored = {message["id"] for message in thread.messages}
    return stored.isdisjoint(message["id"] for message in messages) and thread.calls.keys().isdisjoint(
        conversation.call_ids(messages)
    )


def without_stray_answers(
    thread: Thread, messages: list[Message], answer_keys: Mapping[str, Sequence[str]]
) -> list[Message]:
    """Drop the answers to calls that are not on record, as in a deleted thread.

    No result would replace them, so a secret would be stored, and a model would take an approval for success.
    """
    strays = [m for m in messages if m["role"] == "tool" and m["toolCallId"] not in thread.calls]
    if not strays:
        return messages
    names = {e["id"]: e["function"]["name"] for message in messages for e in message.get("toolCalls", ())}

    def is_answer(message: Message) -> bool:
        tools = [names[message["toolCallId"]]] if message["toolCallId"] in names else answer_keys
        text = text_of(message["content"])
        return any(f'"{key}"' in text for tool in tools for key in answer_keys.get(tool, ()))

    dropped = {id(message) for message in strays if is_answer(message)}
    return [message for message in messages if id(message) not in dropped]


def onto_stored(thread: Thread, messages: Sequence[Message]) -> list[Message]:
    """The stored conversation, with whatever the request has besides."""
    positions = {stored["id"]: position for position, stored in enumerate(thread.messages)}
    holders = {e["id"]: n for n, stored in enumerate(thread.messages) for e in stored.get("toolCalls", ())}
    joined = list(thread.messages)
    before: dict[int, list[Message]] = defaultdict(list)
    unknown: list[Message] = []
    for message in messages:
        position = positions.get(message["id"])
        if position is None:
            position = next(
                (holders[e["id"]] for e in message.get("toolCalls", ()) if e["id"] in holders), None
            )
        if position is None:
            unknown.append(message)
        elif message["role"] != joined[position]["role"] or (
            message["role"] == "user" and not _same_words(message, joined[position])
        ):
            # An id that was used before, as scripts do.
            unknown.append({**message, "id": new_id("msg")})
        else:
            joined[position] = {**message, **joined[position]}
            before[position] += unknown
            unknown = []
    return [
        m for position, stored in enumerate(joined) for m in (*before.get(position, ()), stored)
    ] + unknown


def with_missed_turns(
    thread: Thread, messages: Sequence[Message], repeated: Collection[str]
) -> list[Message]:
    """The request's conversation, with the stored messages that its client cannot have seen.

    Any other message that it leaves out was dropped on purpose, by an edit or a regeneration. A client has not
    seen what was made with nobody attached, nor what followed a call whose result it lacks or whose answer it
    repeats.
    """
    if messages[: len(thread.messages)] == thread.messages:
        return [*thread.messages, *messages[len(thread.messages) :]]
    if not thread.calls and not thread.progress.unseen:
        return list(messages)
    by_id = {message["id"]: message for message in messages}
    holders = {entry["id"]: message for message in messages for entry in message.get("toolCalls", ())}
    results = conversation.tool_messages(messages)
    unseen = set(thread.progress.unseen)
    after: dict[str, list[Message]] = defaultdict(list)
    # A repeated answer may have come with a message, whose reply is then part of the answer's outcome.
    last_said = next((message for message in reversed(messages) if message["role"] == "user"), None)
    anchor: str | None = None
    behind = False
    # What the request leaves out since the anchor. It led to any unseen message that follows.
    gap: list[Message] = []
    for stored in thread.messages:
        if stored["role"] == "tool":
            call = thread.calls.get(stored["toolCallId"])
            if call is not None and call.id in holders:
                held = results.get(call.id)
                behind |= call.id in repeated or held is None or not is_own_result(call, held)
            continue
        mine = by_id.get(stored["id"]) or next(
            (holders[entry["id"]] for entry in stored.get("toolCalls", ()) if entry["id"] in holders), None
        )
        is_user = stored["role"] == "user"
        if mine is not None:
            anchor = None if is_user and not _same_words(mine, stored) else mine["id"]
            behind &= not is_user or (bool(repeated) and mine is last_said)
            gap = []
        elif anchor and (
            stored["id"] in unseen or (behind and not is_user and not _retyped(stored, messages))
        ):
            after[anchor] += [*gap, stored]
            gap = []
        elif is_user:
            anchor, behind = None, False
        elif anchor and not _retyped(stored, messages):
            gap.append(stored)
    if not after:
        return list(messages)
    return [merged for message in messages for merged in (message, *after.pop(message["id"], ()))]


def _same_words(message: Message, stored: Message) -> bool:
    return bool(message["id"] == stored["id"] and message["content"] == stored.get("content"))


def _retyped(stored: Message, messages: Sequence[Message]) -> bool:
    """A script that builds its history by hand gives the assistant's words ids of its own."""
    text = stored.get("content")
    return "toolCalls" not in stored and any(
        m["role"] == stored["role"] and m.get("content") == text for m in messages
    )
