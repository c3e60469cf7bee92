"""What the remote sends as snapshots and patches: its state and its activities. Its steps are here too."""

from collections.abc import Iterator
from contextlib import suppress

import jsonpatch

from pausepoint import jsonvalue
from pausepoint.engines import protocol as out
from pausepoint.engines.protocol import Delta
from pausepoint.engines.remote.connection import MAX_EVENT_BYTES
from pausepoint.engines.remote.errors import Malformed
from pausepoint.engines.remote.reading import field, shallow
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject

# LangGraph's state has the whole conversation, with calls that nobody has been asked about yet.
_GRAPH_KEYS = ("messages", "tools", "ag-ui", "copilotkit", "jump_to", "hitl_edited_tool_calls")
_LARGEST_ACTIVITY = 1_000_000


class SharedState:
    """The remote's state, as its snapshots and patches leave it."""

    def __init__(self, sent: Json, held: Json) -> None:
        # The remote's copy, to which its patches apply, and the thread's, which clients see.
        self._state = sent
        self._held = held
        self.is_langgraph = False

    def replace(self, state: Json) -> out.State:
        self._state = state
        if _is_langgraph(state):
            self.is_langgraph = True
            # In mid-run, a graph's snapshot may have only what its last node wrote.
            held = self._held if isinstance(self._held, dict) else {}
            state = held | {key: value for key, value in state.items() if key not in _GRAPH_KEYS}
        self._held = shallow({} if state is None else state, "the state")
        return out.State(self._held)

    def patch(self, delta: list[Json]) -> out.State:
        return self.replace(_patched(self._state, delta, MAX_EVENT_BYTES))


class Progress:
    """The remote's steps and activities. They are only for show, so one that is malformed is skipped.

    An activity is passed on whole, so that a follower can join between two of its deltas.
    """

    def __init__(self) -> None:
        # By the remote's id. Ours differs, since an activity replaces whatever message has its id.
        self._activities: dict[str, out.Activity] = {}

    def take(self, event: JsonObject) -> Iterator[Delta]:
        with suppress(Malformed):
            if event["type"] == "STEP_STARTED":
                yield out.StepStarted(field(event, "stepName", str))
            elif event["type"] == "STEP_FINISHED":
                yield out.StepFinished(field(event, "stepName", str))
            elif activity := self._activity(event):
                yield activity

    def _activity(self, event: JsonObject) -> out.Activity | None:
        remote_id = field(event, "messageId", str)
        earlier = self._activities.get(remote_id)
        if event["type"] == "ACTIVITY_DELTA":
            content = earlier and _patched(earlier.content, field(event, "patch", list), _LARGEST_ACTIVITY)
        else:
            content = None if earlier and event.get("replace") is False else event.get("content")
        if not isinstance(content, dict):
            return None
        own_id = earlier.message_id if earlier else new_id("msg")
        activity = out.Activity(own_id, field(event, "activityType", str), shallow(content, "an activity"))
        self._activities[remote_id] = activity
        return activity


def _patched(value: Json, patch: list[Json], limit: int) -> Json:
    """A patched copy. Each `copy` operation can double it, so it is refused once one takes it past `limit` bytes."""
    try:
        value = jsonvalue.copy(value)
        for operation in jsonvalue.copy(patch):
            value = jsonpatch.apply_patch(value, [operation], in_place=True)
            if operation["op"] == "copy" and len(jsonvalue.encode(value)) > limit:
                raise Malformed(f"a patch makes a value of more than {limit:,} bytes")
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError, TypeError, ValueError):
        raise Malformed("a patch does not apply") from None
    return value


def _is_langgraph(state: Json) -> bool:
    if not isinstance(state, dict):
        return False
    messages = state.get("messages")
    first = messages[0] if isinstance(messages, list) and messages else None
    return "ag-ui" in state or (isinstance(first, dict) and "additional_kwargs" in first)
