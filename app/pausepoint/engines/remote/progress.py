"""The remote's steps and activities. They are only for show, so one that is malformed is skipped."""

from collections.abc import Iterator
from contextlib import suppress

import jsonpatch

from pausepoint import jsonvalue
from pausepoint.engines import protocol as out
from pausepoint.engines.protocol import Delta
from pausepoint.engines.remote.errors import Malformed
from pausepoint.engines.remote.reading import field, shallow
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject

# Each `copy` in a patch can double an activity.
_LARGEST_ACTIVITY = 1_000_000
_BAD_PATCH = (
    jsonpatch.JsonPatchException,
    jsonpatch.JsonPointerException,
    LookupError,
    TypeError,
    ValueError,
)


class Progress:
    """An activity is passed on whole, so that a follower can join between two of its deltas."""

    def __init__(self) -> None:
        # By the remote's id. Ours differs, since an activity replaces whatever message has its id.
        self._activities: dict[str, out.Activity] = {}

    def take(self, event: JsonObject) -> Iterator[Delta]:
        with suppress(Malformed, *_BAD_PATCH):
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
            content = earlier and _patched(earlier.content, field(event, "patch", list))
        else:
            content = None if earlier and event.get("replace") is False else event.get("content")
        if not isinstance(content, dict):
            return None
        own_id = earlier.message_id if earlier else new_id("msg")
        activity = out.Activity(own_id, field(event, "activityType", str), shallow(content, "an activity"))
        self._activities[remote_id] = activity
        return activity


def _patched(content: Json, patch: list[Json]) -> Json:
    content = jsonvalue.copy(content)
    for operation in patch:
        content = jsonpatch.apply_patch(content, [operation], in_place=True)
        if operation["op"] == "copy" and len(jsonvalue.encode(content)) > _LARGEST_ACTIVITY:
            return None
    return content
