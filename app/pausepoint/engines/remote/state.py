"""The remote's state, as its snapshots and deltas leave it."""

import jsonpatch

from pausepoint import jsonvalue
from pausepoint.engines import protocol as out
from pausepoint.engines.remote.errors import Malformed
from pausepoint.engines.remote.reading import shallow
from pausepoint.jsonvalue import Json

# LangGraph's state has the whole conversation, with calls that nobody has been asked about yet.
_GRAPH_KEYS = ("messages", "tools", "ag-ui", "copilotkit", "jump_to", "hitl_edited_tool_calls")


class SharedState:
    """The remote's state, as its snapshots and patches leave it."""

    def __init__(self, sent: Json, held: Json) -> None:
        self._state = sent
        self._held = held
        self.is_a_graphs = False

    def replace(self, state: Json) -> out.State:
        self._state = state
        if _is_a_graphs(state):
            self.is_a_graphs = True
            # In mid-run, a graph's snapshot may have only what its last node wrote.
            held = self._held if isinstance(self._held, dict) else {}
            state = held | {key: value for key, value in state.items() if key not in _GRAPH_KEYS}
        self._held = shallow({} if state is None else state, "the state")
        return out.State(self._held)

    def patch(self, delta: list[Json]) -> out.State:
        try:
            patched = jsonpatch.apply_patch(self._state, jsonvalue.copy(delta))
        except (
            jsonpatch.JsonPatchException,
            jsonpatch.JsonPointerException,
            LookupError,
            TypeError,
            ValueError,
        ):
            raise Malformed("a STATE_DELTA does not apply") from None
        return self.replace(patched)


def _is_a_graphs(state: Json) -> bool:
    if not isinstance(state, dict):
        return False
    messages = state.get("messages")
    first = messages[0] if isinstance(messages, list) and messages else None
    return "ag-ui" in state or (isinstance(first, dict) and "additional_kwargs" in first)
