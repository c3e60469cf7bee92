"""Where a server is. Any part of that may be a secret, so no message quotes it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

from pausepoint.errors import ConfigurationError
from pausepoint.models.endpoint import HEADER_NAME, HEADER_VALUE
from pausepoint.urls import is_web_url

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, repr=False)
class Program:
    """An MCP server that is started as a child process."""

    command: tuple[str, ...]
    env: dict[str, str]
    cwd: Path | None

    @property
    def name(self) -> str:
        return Path(self.command[0]).name


@dataclass(frozen=True, slots=True, repr=False)
class HttpAddress:
    """An MCP server that is reached over HTTP."""

    url: str
    headers: dict[str, str]

    @property
    def name(self) -> str:
        return urlsplit(self.url).hostname or ""


def split_command(line: str) -> list[str]:
    """Quotes group words. A backslash is no escape, since it is part of a Windows path."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        return list(words)
    except ValueError:
        raise ConfigurationError("command has a quote that is not closed") from None


def program(command: str | Sequence[PathLike], env: Mapping[str, str], cwd: PathLike | None) -> Program:
    words = split_command(command) if isinstance(command, str) else list(command)
    if not (words and words[0] and all(isinstance(word, str | os.PathLike) for word in words)):
        raise ConfigurationError("command must be a program and its arguments, as strings")
    if not all(isinstance(text, str) for pair in env.items() for text in pair):
        raise ConfigurationError("env must map names to strings")
    folder = None if cwd is None else Path(cwd).absolute()
    return Program(tuple(os.fspath(word) for word in words), dict(env), folder)


def endpoint(url: str, headers: Mapping[str, str]) -> HttpAddress:
    if not is_web_url(url):
        raise ConfigurationError("url must be an http or https URL, such as http://127.0.0.1:8000/mcp")
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            raise ConfigurationError("headers has a name that HTTP does not allow")
        if not (isinstance(value, str) and HEADER_VALUE.fullmatch(value.strip())):
            raise ConfigurationError(f"headers.{name} must be one line of ASCII text")
    return HttpAddress(url.strip(), {name: value.strip() for name, value in headers.items()})
