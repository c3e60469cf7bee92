"""The emitter of a follower's runs, which sends a snapshot only where events have not said the same."""

from collections.abc import Sequence

from pausepoint import jsonvalue
from pausepoint.agui.emitter import Emitter, Sink
from pausepoint.agui.request import RunRequest
from pausepoint.conversation.readers import Share
from pausepoint.wire import history
from pausepoint.wire.history import Message
from pausepoint.wire.messages import for_older_client, loses_media

# More than this goes in a snapshot, which all of a thread's followers share and which can link to its media.
_MOST_INPUT_BYTES = 1_000_000


class DifferenceEmitter(Emitter):
    """Applies its own events as a client does, and so knows which messages the client holds.

    It records only what every client takes from an event. So anything else, such as an edited call or a result's
    error, shows as a difference from the stored thread, and brings a snapshot.
    """

    def __init__(
        self,
        request: RunRequest,
        sink: Sink,
        share: Share,
        messages: Sequence[Message],
        earlier: "DifferenceEmitter | None",
    ) -> None:
        """`messages` are the thread's as the run begins. `earlier` wrote the run before this one."""
        self._share = share
        # A stream's first run is a restore, which always has its snapshots.
        self._restores = earlier is None
        self._held: dict[str, Message] = earlier._settled() if earlier else {}
        # The text and the arguments that have been streamed since `_held` was last settled.
        self._text: dict[str, list[str]] = {}
        self._arguments: dict[str, tuple[str, list[str]]] = {}
        added = self._added(messages)
        self._held |= {message["id"]: message for message in added}
        super().__init__(request, sink, earlier, added if request.modern else [*map(for_older_client, added)])

    def text(self, message_id: str, delta: str) -> None:
        super().text(message_id, delta)
        self._say(message_id, "assistant", delta)

    def reasoning(self, message_id: str, delta: str) -> None:
        super().reasoning(message_id, delta)
        self._say(message_id, "reasoning", delta)

    def start_call(self, call_id: str, name: str, message_id: str) -> None:
        if not self.holds_call(call_id):
            message = self._held.get(message_id, {"id": message_id, "role": "assistant"})
            calls = [*message.get("toolCalls", ()), history.wire_call(call_id, name, "")]
            self._held[message_id] = message | {"toolCalls": calls}
            self._arguments[call_id] = (message_id, [])
        super().start_call(call_id, name, message_id)

    def call_arguments(self, call_id: str, delta: str) -> None:
        super().call_arguments(call_id, delta)
        if call_id in self._calls and call_id in self._arguments:
            self._arguments[call_id][1].append(delta)

    def result(self, message: Message) -> None:
        super().result(message)
        # Older clients keep both copies of a result that comes twice, which the empty message stands for.
        told = () if message["id"] in self._held else ("id", "role", "toolCallId", "content")
        self._held[message["id"]] = {key: message[key] for key in told}

    def messages(self, messages: Sequence[Message], *, stored: bool = True, exact_order: bool = True) -> bool:
        self.end_response()
        if not self._restores and list(self._settled().values()) == messages:
            self._note_held(messages)
        elif not super().messages(messages, stored=stored, exact_order=exact_order):
            return False
        self._held, self._text, self._arguments = {message["id"]: message for message in messages}, {}, {}
        return True

    def _snapshot(self, messages: Sequence[Message]) -> bytes:
        return self._share.encode_once(messages, super()._snapshot)

    def _added(self, messages: Sequence[Message]) -> Sequence[Message]:
        """The messages that follow those which the client holds, if that is all that has changed."""
        held = list(self._held.values())
        added = messages[len(held) :] if held and messages[: len(held)] == held else ()
        fits = len(jsonvalue.encode(added)) <= _MOST_INPUT_BYTES
        return added if fits and not any(map(loses_media, added)) else ()

    def _say(self, message_id: str, role: str, delta: str) -> None:
        if delta:
            self._held.setdefault(message_id, {"id": message_id, "role": role})
            self._text.setdefault(message_id, []).append(delta)

    def _settled(self) -> dict[str, Message]:
        """Join what was streamed to its messages. They may be the thread's own, so they are replaced."""
        held = self._held
        for message_id, pieces in self._text.items():
            held[message_id] = held[message_id] | {
                "content": held[message_id].get("content", "") + "".join(pieces)
            }
        for call_id, (message_id, pieces) in self._arguments.items():
            calls = [
                history.wire_call(call_id, call["function"]["name"], "".join(pieces))
                if call["id"] == call_id
                else call
                for call in held[message_id]["toolCalls"]
            ]
            held[message_id] = held[message_id] | {"toolCalls": calls}
        self._text, self._arguments = {}, {}
        return held
