"""Reading from a person and writing to them. Nothing that is written can drive the terminal."""

import getpass
import io
import re
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pausepoint.cli.text import visible

WATCH_SECONDS = 0.5
# Control characters other than tab and line feed, line separators, changes of direction, and lone surrogates.
# Prose keeps its joiners and special spaces, which emoji and many scripts need.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def prose(text: str) -> str:
    """Running text, with escapes for what a terminal would obey. Unlike `visible`, it keeps line breaks."""
    return _UNSAFE.sub(lambda match: visible(match[0]), text.replace("\r\n", "\n"))


def tolerate_encodings() -> None:
    """A character that the terminal lacks is escaped, and a byte that is not text is replaced."""
    for stream, errors in ((sys.stdin, "replace"), (sys.stdout, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=errors)


class Terminal:
    """Standard input and output. A question may raise `EOFError` or `KeyboardInterrupt`; neither is an answer."""

    def __init__(self) -> None:
        self.interactive = sys.stdin.isatty()
        self._mid_line = False
        self._watch: Callable[[], None] | None = None
        self._unbuffered = _unbuffered_input()
        if self.interactive:
            with suppress(ImportError):
                import readline  # noqa: F401 - importing it gives input() line editing

    def stream(self, text: str) -> None:
        """Print a piece of a longer text, and leave the line open."""
        if text:
            print(prose(text), end="", flush=True)
            self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        """End the current line, if one is open."""
        if self._mid_line:
            self.stream("\n")

    def say(self, *lines: str, end: str = "\n") -> None:
        """Print whole lines, starting on a fresh one."""
        self.end_line()
        print(*map(visible, lines), sep="\n", end=end, flush=True)
        self._mid_line = not end

    @contextmanager
    def watching(self, watch: Callable[[], None]) -> Iterator[None]:
        """While a menu waits, `watch` is called every `WATCH_SECONDS`. It may raise to end the question."""
        self._watch = watch
        try:
            yield
        finally:
            self._watch = None

    def ask(self, prompt: str, *, secret: bool = False, watched: bool = False) -> str:
        """Read one line. A `secret` is not echoed. If `watched`, the function given to `watching` runs meanwhile."""
        self.end_line()
        self._mid_line = True
        hidden = secret and self.interactive
        typed = (
            getpass.getpass(visible(prompt))
            if hidden
            else self._read(visible(prompt), self._watch if watched else None)
        )
        self._mid_line = False
        if not self.interactive:
            print("" if secret else prose(typed))
        return typed.removesuffix("\r")

    def pick(self, *actions: str) -> str:
        """One of `actions`, by its name or its first letter. There is no default."""
        menu = ", ".join(f"[{action[0]}]{action[1:]}" for action in actions)
        while True:
            typed = self.ask(f"{menu}? ", watched=True).strip().lower()
            for action in actions:
                if typed in (action, action[0]):
                    return action
            self.say(f"Type one of: {', '.join(actions)}.")

    def drop_typeahead(self) -> None:
        """What was typed or pasted before a question appeared is not its answer."""
        if self.interactive and sys.platform != "win32":
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)

    def _read(self, prompt: str, watch: Callable[[], None] | None) -> str:
        # input() gives line editing, but nothing can be done while it waits.
        if self._unbuffered is None or (self.interactive and not watch):
            return input(prompt)
        print(prompt, end="", flush=True)
        while watch and not select.select([self._unbuffered], [], [], WATCH_SECONDS)[0]:
            watch()
            if not self._mid_line:
                print(prompt, end="", flush=True)
                self._mid_line = True
        if not (line := self._unbuffered.readline()):
            raise EOFError
        return line.decode(sys.stdin.encoding, "replace").removesuffix("\n")


def _unbuffered_input() -> io.FileIO | None:
    """Standard input as `select` can watch it: a line that waited in a buffer would go unnoticed."""
    with suppress(OSError):
        if sys.platform != "win32":
            return io.FileIO(sys.stdin.fileno(), closefd=False)
    return None
