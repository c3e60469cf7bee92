"""From a file's bytes to its tables, with each `${NAME}` filled in.

Variables are filled in after parsing, so a value can never change the file's structure.
"""

import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pausepoint import digits
from pausepoint.config.mistakes import Key, Mistakes
from pausepoint.errors import ConfigurationError
from pausepoint.settings.environment import used_by_files

_LINE = re.compile(r"at line (\d+)")
# By what the faulty line has in it. The line itself is never shown, since it may hold a secret.
_ADVICE = {
    "\0": "The file is not UTF-8 text. Save it again as UTF-8.",
    r"^\s*```": "Remove the Markdown fence.",
    "[\u2018\u2019\u201c\u201d]": "Use straight quotes, not curly ones.",
    "[\u00a0\u200b\u202f\u3000\ufeff]": "The line has an invisible character or an unusual space; type it again.",
    r'"[^"]*\\': r"Write a Windows path in single quotes, as in 'C:\notes'.",
    r"^\s*\[.*\.\*": 'Put the star in quotes: "*".',
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"^\s*[\w-]+\s*:": "Write key = value.",
    r"=\s*\[?\s*(?!true|false)[A-Za-z$/.]": "Put text in quotes.",
}


_REFERENCE = re.compile(
    r"(?P<escaped>\$\$\{)|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?", re.ASCII
)


def read_tables(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Raises `ConfigurationError`, with advice for the common errors of syntax."""
    text = _text(path)
    try:
        return tomllib.loads(text, parse_float=digits.read_toml_float)
    except RecursionError:
        raise ConfigurationError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        raise ConfigurationError(f"{path} is not valid TOML: {error}. {_advice(str(error), text)}") from None


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise ConfigurationError(f"There is no file {path}.") from None
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigurationError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def _advice(problem: str, text: str) -> str:
    if problem.startswith(("Cannot declare", "Cannot overwrite", "Duplicate")):
        return "Each key and table may appear only once."
    lines = text.split("\n")
    line = lines[int(number[1]) - 1] if (number := _LINE.search(problem)) else lines[-1]
    found = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, line))
    return next(found, "Look for a missing quote, comma or bracket, there or just before.")


def fill_in(value: Any, environment: Mapping[str, str], mistakes: Mistakes, key: Key = ()) -> Any:
    """A copy of `value` with its variables filled in. One that is not set is noted as a mistake."""

    def look_up(reference: re.Match[str]) -> str:
        name = reference["name"]
        if reference["escaped"]:
            return "${"
        if name:
            used_by_files.add(name)
        if name is None:
            mistakes.add(
                key, "has a ${ that names no variable. Write ${NAME}, or $${ for the characters themselves."
            )
        elif found := environment.get(name):
            mistakes.keep_secret(name, found)
            return found
        elif reference["default"] is not None:
            return reference["default"]
        else:
            # Only a near miss: a key for one service must not be offered for another.
            alike = get_close_matches(name.upper(), environment, n=1, cutoff=0.9)
            hint = f" Did you mean {alike[0]}?" if alike else ""
            mistakes.add(key, f"the variable {name} is not set. Set it in the environment or in .env.{hint}")
        return reference[0]

    if isinstance(value, dict):
        return {name: fill_in(item, environment, mistakes, (*key, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [fill_in(item, environment, mistakes, (*key, index)) for index, item in enumerate(value)]
    return _REFERENCE.sub(look_up, value) if isinstance(value, str) else value
