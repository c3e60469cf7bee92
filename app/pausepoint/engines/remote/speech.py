"""The remote's text and reasoning, and the ids of the messages that hold them.

A message keeps the remote's id where it can, since a remote with a history of its own merges ours into it by id.
"""

from collections.abc import Iterator

from pausepoint.engines import protocol as out
from pausepoint.engines.protocol import Delta
from pausepoint.engines.remote.reading import field, maybe
from pausepoint.engines.remote.stored import Checkpoint
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject
from pausepoint.wire.history import Message

_LONGEST_ID = 256


class Speech:
    """The remote's text and reasoning in one run, under message ids of ours."""

    def __init__(self, earlier_ids: set[str], checkpoint: Checkpoint) -> None:
        self._earlier_ids = earlier_ids | {draft.message_id for draft in checkpoint.held}
        self._taken = set(earlier_ids)
        self._checkpoint = checkpoint
        # The id that a message has upstream from now on, by the id in the stream. They differ if it was used before.
        self._upstream: dict[str, str] = {}
        # Our id for the latest part of a message, by its upstream id.
        self._own: dict[str, str] = {}
        # By the id in the stream.
        self._open: dict[str, str] = {}
        self._reasonings: dict[str, str] = {}
        # Messages that are not the assistant's, which are not relayed.
        self._foreign: set[str] = set()
        self._texts: dict[str, list[str]] = {}
        self._last = ""
        # The message for calls that name none.
        self._default_parent = new_id("msg")

    @property
    def said_anything(self) -> bool:
        return bool(self._texts)

    def take(self, event: JsonObject) -> Iterator[Delta]:
        family, _, stage = event["type"].rpartition("_")
        message_id = self._last = maybe(event, "messageId", str) or self._last
        delta = field(event, "delta", str) if stage == "CONTENT" else maybe(event, "delta", str)
        if family != "TEXT_MESSAGE":
            if delta:
                yield out.Reasoning(self._reasoning_id(message_id), delta)
            elif stage == "END":
                self._reasonings.pop(message_id, None)
            return
        if event.get("role") not in (None, "assistant"):
            self._foreign.add(message_id)
        if delta and message_id not in self._foreign:
            yield self._text(message_id, delta)
        elif stage == "END" and self._open.pop(message_id, None) and not self._open:
            yield out.ResponseEnd()

    def whole(self, message_id: str, text: str) -> Iterator[Delta]:
        """A complete message, which came only in a snapshot."""
        if text:
            yield self._text(message_id, text)
            yield out.ResponseEnd()
            self.end_response()

    def parent(self, message_id: str | None) -> str:
        """The upstream id of a call's message."""
        if not message_id:
            return self._default_parent
        if message_id not in self._upstream:
            self._upstream[message_id] = message_id if self._usable(message_id) else new_id("msg")
        return self._upstream[message_id]

    def holder(self, upstream_id: str) -> str:
        """Our id for the message that holds a call. One that is stored already cannot be added to."""
        return self._own.get(upstream_id) or self._new_part(upstream_id)

    def recognises(self, message: Message) -> bool:
        """Whether a snapshot's message is known, perhaps under another id, which is then remembered."""
        if message["id"] in self._earlier_ids or message["id"] in self._upstream:
            return True
        for own_id, pieces in reversed(self._texts.items()):
            if "".join(pieces) == message.get("content"):
                self._checkpoint.ids[own_id] = message["id"]
                return True
        return False

    def end_response(self) -> None:
        """A client's message has ended, so any more of it goes into another."""
        self._open.clear()
        self._reasonings.clear()
        self._default_parent = new_id("msg")

    def _text(self, message_id: str, delta: str) -> Delta:
        if (own_id := self._open.get(message_id)) is None:
            own_id = self._open[message_id] = self._new_part(self.parent(message_id))
            self._texts[own_id] = []
            self._reasonings.clear()
        self._texts[own_id].append(delta)
        return out.Text(own_id, delta)

    def _reasoning_id(self, message_id: str) -> str:
        if message_id not in self._reasonings:
            usable = self._usable(message_id) and message_id not in self._upstream
            self._reasonings[message_id] = message_id if usable else new_id("msg")
            self._taken.add(self._reasonings[message_id])
        return self._reasonings[message_id]

    def _new_part(self, upstream_id: str) -> str:
        own_id = self._own[upstream_id] = new_id("msg") if upstream_id in self._taken else upstream_id
        self._taken.add(own_id)
        if own_id != upstream_id:
            self._checkpoint.ids[own_id] = upstream_id
        return own_id

    def _usable(self, message_id: str) -> bool:
        return (
            message_id not in self._taken and 0 < len(message_id) <= _LONGEST_ID and message_id.isprintable()
        )
