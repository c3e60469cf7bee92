"""A progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pausepoint.cli.text import visible

_BAR_WIDTH = 30


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal."""
    done, drawn = 0, -1

    def advance(amount: int) -> None:
        nonlocal done, drawn
        done += amount
        percent = 100 * done // max(total, done, 1)
        if percent != drawn and sys.stderr.isatty():
            drawn = percent
            bar = "#" * (_BAR_WIDTH * percent // 100)
            # Once it is full it is wiped, ready for whatever is printed next.
            line = f"{visible(label)[:40]} [{bar:<{_BAR_WIDTH}}] {percent}%" if percent < 100 else ""
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        advance(total)
