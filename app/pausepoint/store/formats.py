"""Calls and a thread's progress as the database holds them."""

from pydantic import TypeAdapter

from pausepoint.pauses.call import Call
from pausepoint.pauses.thread import Progress

_CALL = TypeAdapter(Call)
_PROGRESS = TypeAdapter(Progress)


def read_call(text: str) -> Call:
    """Raises `ValueError` for text that is no stored call."""
    return _CALL.validate_json(text)


def write_call(call: Call) -> str:
    return _CALL.dump_json(call).decode()


def read_progress(text: str) -> Progress:
    return _PROGRESS.validate_json(text)


def write_progress(progress: Progress) -> str:
    return _PROGRESS.dump_json(progress).decode()
