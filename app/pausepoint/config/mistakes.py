"""Mistakes in a file. Each names its key and never its value, which may be a secret."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from pausepoint.errors import ConfigurationError

Key: TypeAlias = tuple[str | int, ...]

_BARE = re.compile(r"[A-Za-z0-9_-]+")
# Hiding a value such as "1" would garble every message.
_SHORTEST_SECRET = 4


def dotted(key: Key) -> str:
    """A key as it is written in TOML."""
    parts = (
        f"[{part}]" if isinstance(part, int) else f".{part if _BARE.fullmatch(part) else json.dumps(part)}"
        for part in key
    )
    return "".join(parts).removeprefix(".")


class Mistakes:
    """Gathers a file's mistakes, so that one attempt shows them all."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: list[str] = []
        self._secrets: dict[str, str] = {}

    def add(self, key: Key, problem: str) -> None:
        """Note a mistake at `key`. An empty key stands for the whole file."""
        self._found.append(f"{dotted(key)}: {problem}" if key else problem)

    def keep_secret(self, variable: str, value: str) -> None:
        """Have `quote` hide this variable's value."""
        if len(value) >= _SHORTEST_SECRET:
            self._secrets[value] = f"${{{variable}}}"

    def quote(self, text: str) -> str:
        """Text that may hold a variable's value, with the variable's name in its place."""
        for value in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(value, self._secrets[value]).replace(repr(value)[1:-1], self._secrets[value])
        return text

    @contextmanager
    def at(self, key: Key, *, subject: str = "") -> Iterator[None]:
        """Note a `ConfigurationError` in the block as a mistake at `key`, without the `subject` that begins it."""
        try:
            yield
        except ConfigurationError as error:
            self.add(key, self.quote(str(error).removeprefix(subject)).removesuffix(".") + ".")

    def raise_any(self) -> None:
        """Raise one `ConfigurationError` that lists the mistakes so far, if there are any."""
        if len(self._found) == 1:
            raise ConfigurationError(f"{self._path}: {self._found[0]}")
        if self._found:
            raise ConfigurationError(
                "\n  ".join([f"{self._path} has {len(self._found)} mistakes:", *self._found])
            )
