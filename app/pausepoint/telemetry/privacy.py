"""Keeping errors' texts out of the log lines of erasable agents.

An error's text often quotes its input, as `KeyError('ann@example.com')` does, and no erasure can reach a log. The
text is taken out as each log record is made, so this holds for every logger and every handler in the process,
those of an app that mounts Pausepoint included. The error's type and frames stay.
"""

import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TextIO
from weakref import WeakKeyDictionary

from pausepoint.errors import ConfigurationError
from pausepoint.telemetry import log_fields

# These log from tasks and callbacks of their own, where nothing says whose work failed.
_OUR_STACK = ("pausepoint", "asyncio", "uvicorn", "mcp", "httpx", "httpcore", "aiohttp", "autogen")
# These word their errors themselves, about the server's connections, and an operator cannot do without them.
_ABOUT_THE_SERVER = ("pausepoint.http.identity", "pausepoint.store.database", "pausepoint.agents.mcp")
# Replacing a shorter text would garble the rest of a line.
_SHORTEST_TEXT = 3

# The names of the erasable agents of each app that is running in this process.
_erasable: WeakKeyDictionary[object, frozenset[str]] = WeakKeyDictionary()
_names: frozenset[str] = frozenset()
_every_logger = False


def protect(app: object, agents: Iterable[str], *, every_logger: bool = False) -> None:
    """Hide errors' texts for these agents, in place of those that `app` named before.

    `every_logger` is for a process that is all ours. Otherwise the host's own log lines are left as they are.
    """
    global _names, _every_logger
    _erasable[app] = frozenset(agents)
    _names = frozenset[str]().union(*_erasable.values())
    _every_logger |= every_logger
    if _names and not isinstance(factory := logging.getLogRecordFactory(), _RecordFactory):
        logging.setLogRecordFactory(_RecordFactory(factory))


def hides_errors(logger: str = "pausepoint") -> bool:
    """Whether the current work may be an erasable agent's. Only a run is known to be some other agent's."""
    if not _names:
        return False
    if (fields := log_fields.get()) is not None:
        return "agent" not in fields or fields["agent"] in _names
    return _every_logger or logger.startswith(_OUR_STACK)


class _RecordFactory:
    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self._inner = inner

    def __call__(self, *args: Any, **options: Any) -> logging.LogRecord:
        record = self._inner(*args, **options)
        name = record.name or ""
        if hides_errors(name) and not name.startswith(_ABOUT_THE_SERVER):
            _hide_errors(record)
        return record


def _hide_errors(record: logging.LogRecord) -> None:
    attached = record.exc_info[1] if record.exc_info else None
    args = record.args.values() if isinstance(record.args, dict) else record.args or ()
    # The error that is being handled may have been formatted into the message.
    given = [
        each for each in (attached, sys.exception(), record.msg, *args) if isinstance(each, BaseException)
    ]
    errors = [error for error in _with_causes(given) if not isinstance(error, ConfigurationError)]
    if not errors:
        return
    if attached:
        # Formatters print `exc_text` as it is, and handlers that read `exc_info` find nothing.
        record.exc_info, record.exc_text = None, "\n".join(map(_frames, _with_causes([attached])))
    try:
        message = shown = record.getMessage()
        texts = {text: type(error).__name__ for error in errors for text in _texts_of(error)}
    except Exception:
        # A handler would report the faulty call together with its arguments.
        record.msg, record.args = "a log line could not be formatted", ()
        return
    if record.name == "asyncio":
        # Its further lines quote an abbreviation of the error.
        shown = shown.partition("\n")[0]
    for text in sorted(texts, key=len, reverse=True):
        shown = shown.replace(text, f"[{texts[text]}]")
    if shown != message:
        record.msg, record.args = shown, ()
    elif any(isinstance(each, BaseException) for each in (record.msg, *args)):
        record.msg, record.args = message, ()


def _with_causes(errors: Iterable[BaseException]) -> list[BaseException]:
    """These, and each that led to one of them or is grouped in one."""
    found: dict[int, BaseException] = {}
    waiting: list[BaseException | None] = list(errors)
    while waiting:
        if (error := waiting.pop(0)) is not None and id(error) not in found:
            found[id(error)] = error
            waiting += (error.__cause__, error.__context__)
            waiting += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return list(found.values())


def _texts_of(error: BaseException) -> Iterator[str]:
    texts = (repr(error), str(error), *error.args, *getattr(error, "__notes__", ()))
    return (text for text in texts if isinstance(text, str) and len(text) >= _SHORTEST_TEXT)


def _frames(error: BaseException) -> str:
    places = (
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}\n'
        for frame, line in traceback.walk_tb(error.__traceback__)
    )
    return f"Traceback (most recent call last):\n{''.join(places)}{type(error).__qualname__}"


class ProgramLog:
    """The standard error of a program that serves calls, such as an MCP server.

    It goes to ours, where it explains a start that failed. But the program's errors cannot be told from its other
    lines, so once it has been given an erasable agent's call, the rest is dropped.
    """

    def __init__(self) -> None:
        self._dropped = False

    def open(self) -> TextIO:
        """The file to give to the program. The caller closes it."""
        ours = (sys.__stderr__ or sys.stderr).fileno()
        if not _names:
            return open(ours, "w", closefd=False)
        source, sink = os.pipe()
        threading.Thread(target=self._copy, args=(source, ours), daemon=True).start()
        return open(sink, "w")

    def before_call(self) -> None:
        """Call this before the program is sent a call."""
        self._dropped |= hides_errors()

    def _copy(self, source: int, target: int) -> None:
        with open(source, "rb", buffering=0) as pipe:
            while data := pipe.read(65536):
                # The pipe must be emptied whatever happens, or the program would block on it.
                with suppress(OSError):
                    if not self._dropped:
                        os.write(target, data)
