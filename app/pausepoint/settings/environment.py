"""Reading `.env`, and finding the variables that look like settings and are none.

A misspelt setting would leave its default in force without a word, and many of the defaults are "off".
"""

import io
import os
import re
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from pausepoint.errors import ConfigurationError

PREFIX = "PAUSEPOINT_"
# How `pausepoint serve` tells its workers what to serve.
SERVE_TARGET = "PAUSEPOINT_SERVE_TARGET"
NOT_UTF8 = "is not UTF-8 text. Save it again as UTF-8."
_OF_CLIENTS = ("PAUSEPOINT_URL", "PAUSEPOINT_TOKEN")
# What Kubernetes sets for a service named `pausepoint`, or one such as `pausepoint-postgres`.
_OF_KUBERNETES = re.compile(r"\w+_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)")
_OPTIONS = ("HOST", "PORT", "WORKERS")

# The variables that this process's TOML files have referred to. Like the environment, they belong to the process.
used_by_files: set[str] = set()


def check_dotenv(path: str | os.PathLike[str] = ".env") -> None:
    """Raise `ConfigurationError` for a file from which python-dotenv would drop a setting, and carry on."""
    if not os.path.isfile(path):
        return
    not_utf8 = ConfigurationError(f"{path} {NOT_UTF8}")
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeError:
        raise not_utf8 from None
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise not_utf8
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        is_read = binding.key and binding.value is not None and binding.key.isidentifier()
        if (binding.error or binding.key) and not is_read and PREFIX in written.upper():
            # The line itself is not shown, since it may hold a secret.
            line = binding.original.line + written.removesuffix(written.lstrip()).count("\n")
            raise ConfigurationError(
                f"Line {line} of {path} cannot be read. Write NAME=value, with any quotes in pairs."
            )


def read_environment() -> dict[str, str]:
    """The variables that are set. The environment wins over `.env`, and an empty variable is unset."""
    check_dotenv()
    sources = (dotenv_values(".env", encoding="utf-8-sig"), os.environ)
    return {name: value for source in sources for name, value in source.items() if value}


def unknown_variables(variables: Mapping[str, str | None], settings: Collection[str]) -> list[str]:
    """The names, in capitals, that seem meant for Pausepoint and that it does not read."""
    known = {*settings, *_OF_CLIENTS, SERVE_TARGET}
    given = {name.upper(): value for name, value in variables.items() if value}
    return sorted(
        name
        for name, value in given.items()
        if name not in known and _is_meant_for_us(name, settings) and not _is_from_kubernetes(name, value)
    )


def describe_unknown(names: Iterable[str], settings: Collection[str]) -> str:
    """What to say of those that no TOML file uses. It is empty if there are none."""
    used = {name.upper() for name in used_by_files}
    return " ".join(
        f"{name} is not a setting. {_advice(name, settings)}" for name in names if name not in used
    )


def nearest(name: str, names: Collection[str]) -> str:
    return get_close_matches(name, names, n=1, cutoff=0)[0]


def _is_meant_for_us(name: str, settings: Collection[str]) -> bool:
    """It has the prefix, or a setting's name after a misspelling of the prefix."""
    if name.startswith(PREFIX):
        return True
    endings = (setting.removeprefix(PREFIX) for setting in settings)
    starts = (name.removesuffix(ending) for ending in endings if name.endswith(ending))
    # A longer start, as in MY_PAUSEPOINT_MODEL, is somebody's own variable.
    return any(
        PREFIX not in start and SequenceMatcher(None, start, PREFIX).ratio() > 0.85 for start in starts
    )


def _is_from_kubernetes(name: str, value: str) -> bool:
    is_address = name.endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://"))
    return is_address or _OF_KUBERNETES.fullmatch(name) is not None


def _advice(name: str, settings: Collection[str]) -> str:
    # The prefix that all share would make any two names look alike.
    by_ending = {setting.removeprefix(PREFIX): setting for setting in settings}
    ending = name.removeprefix(PREFIX)
    if ending in _OPTIONS:
        return f"Use `pausepoint serve --{ending.lower()}`."
    return f"Did you mean {by_ending[nearest(ending, by_ending)]}?"
