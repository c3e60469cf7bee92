"""`${NAME}` in strings. It is filled in after parsing, so a value can never change the file's structure."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pausepoint.config.mistakes import Key, Mistakes
from pausepoint.settings.environment import used_by_files

_REFERENCE = re.compile(
    r"(?P<escaped>\$\$\{)|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?", re.ASCII
)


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
