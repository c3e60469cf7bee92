"""Calls and a thread's progress as the database holds them."""

from pydantic import TypeAdapter

from pausepoint.pauses.call import Call

_CALL = TypeAdapter(Call)


def read_call(text: str) -> Call:
    """Raises `ValueError` for text that is no stored call."""
    return _CALL.validate_json(text)
