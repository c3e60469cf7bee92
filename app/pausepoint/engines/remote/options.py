"""What the operator declared about the remote's tools, and what of a client's request may go upstream."""

from collections.abc import Mapping
from dataclasses import dataclass

from pausepoint.agents.options import EVERY_TOOL, ToolOptions, confirmation
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.thread import Inputs

CLIENT_PREFIX = "client_"
# State through which LangChain and AG2 steer a run, or remember what was approved.
_CONTROL_KEYS = ("jump_to", "hitl_edited_tool_calls", "ag-ui", "copilotkit")
_CONTROL_PREFIXES = ("ag:", "a2a:")


@dataclass(frozen=True, slots=True, kw_only=True)
class RemoteOptions:
    """A `RemoteAgent`'s arguments, checked."""

    confirm: tuple[str, ...]
    external: tuple[str, ...]
    rules: Mapping[str, ToolOptions]
    forward_props: tuple[str, ...]
    forward_state: bool
    # Of the remote's address. An approval is for the server that asked.
    fingerprint: str

    def for_tool(self, tool: str) -> ToolOptions:
        return self.rules.get(tool) or self.rules.get(EVERY_TOOL) or confirmation({})

    def client_tools(self, inputs: Inputs) -> dict[str, JsonObject]:
        """The request's tools, by the names that they have upstream.

        A server that pauses in message style reads a client's result and an approval from the same place. A
        client that declared the name of a gated tool could then approve it, so there the names are kept apart.
        """
        return {
            self._upstream_name(tool["name"]): tool
            for tool in inputs.tools
            if tool["name"] not in self.confirm and tool["name"] not in self.rules
        }

    def props(self, inputs: Inputs, user_id: str) -> JsonObject:
        """None of the client's by default: in LangGraph, `command` resumes and `node_name` skips a node."""
        chosen = {key: inputs.prop(key) for key in self.forward_props if inputs.prop(key) is not None}
        return chosen | {"user_id": user_id}

    def state(self, state: Json) -> Json:
        if not self.forward_state:
            return {}
        if not isinstance(state, dict):
            return state
        return {
            key: value
            for key, value in state.items()
            if key not in _CONTROL_KEYS and not key.startswith(_CONTROL_PREFIXES)
        }

    def _upstream_name(self, name: str) -> str:
        return CLIENT_PREFIX + name if self.confirm and name not in self.external else name
