"""Approving, editing and rejecting, alike for a confirmation and for a turn."""

from pausepoint import jsonvalue
from pausepoint.cli.pauses.fields import Field, field_like, fields_of
from pausepoint.client import Answer, Pause
from pausepoint.jsonvalue import JsonObject

KINDS = ("confirmation", "turn")


def proposal(pause: Pause) -> tuple[str, JsonObject]:
    """The tool and the arguments under review. For a turn about one call, they are that call's."""
    return _call_in(pause) or (pause.tool, pause.arguments)


def editable(pause: Pause) -> dict[str, Field]:
    """The fields that an edit may set; none where an edit would be refused."""
    if pause.data.get("quorum", 1) > 1 or len(pause.stages) > 1:
        return {}
    shown = {name: field_like(name, value) for name, value in proposal(pause)[1].items()}
    if pause.kind == "turn":
        return shown
    root = pause.response_schema or {}
    schema = root.get("properties", {}).get("editedArgs")
    return {} if schema is None else shown | fields_of(schema, root)


def approval(
    pause: Pause, note: str | None, edited: JsonObject | None = None, grant: JsonObject | None = None
) -> Answer:
    """The answer that approves, with any edited arguments and any grant."""
    if pause.kind != "turn":
        return pause.approve(note, edited_args=edited, grant=grant)
    answer = pause.reply(decision="approve", note=note) if edited is None else _override(pause, note, edited)
    return answer if grant is None else pause.resolve(answer.payload | {"grant": grant})


def _override(pause: Pause, note: str | None, edited: JsonObject) -> Answer:
    call = _call_in(pause)
    revised = {"tool": call[0], "arguments": edited} if call else edited.get("message", "")
    reply = revised if isinstance(revised, str) else jsonvalue.dumps(revised)
    return pause.reply(reply, decision="override", note=note)


def rejection(pause: Pause, note: str | None) -> Answer:
    """The answer that rejects."""
    return pause.reply(decision="reject", note=note) if pause.kind == "turn" else pause.reject(note)


def _call_in(pause: Pause) -> tuple[str, JsonObject] | None:
    message = pause.arguments.get("message")
    if pause.kind == "turn" and isinstance(message, dict) and message.keys() == {"tool", "arguments"}:
        return message["tool"], message["arguments"]
    return None
