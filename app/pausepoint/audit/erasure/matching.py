"""Whether stored JSON holds a text, in any letter case and however it is escaped. Nothing here does I/O."""

import re
import unicodedata
from contextlib import suppress

from pausepoint import jsonvalue
from pausepoint.audit.commitments import ERASED, FIELD_NAME
from pausepoint.errors import InvalidRequest
from pausepoint.jsonvalue import Json
from pausepoint.pauses import call, lifecycle

SHORTEST = 3

# A short name occurs by chance in the server's own words: "Ted" in "created_at", "Stan" in "assistant", "Ada" in a
# digest. It is not looked for in those. A text of this length is looked for everywhere.
_UNMISTAKABLE = 12
_ENUMS = (call.Kind, call.Style, call.Executor, call.Verdict, call.CancelReason, call.Gate, lifecycle.Status)
_OUR_WORDS = frozenset(
    ("user", "assistant", "tool", "function", "text", *(w for enum in _ENUMS for w in enum))
)
_RANDOM = re.compile(r"(?:[a-z]+_)?0[0-9A-HJKMNP-TV-Z]{25}\w*|(?:[\w-]+:)?(?:[0-9a-f]{32}){1,2}")


class Matcher:
    """The text that is to be erased."""

    def __init__(self, text: str) -> None:
        self._wanted = _plain(text)
        if len(self._wanted) < SHORTEST:
            raise InvalidRequest(f"matching must have at least {SHORTEST} characters.")

    def may_be_in(self, stored: str) -> bool:
        """Most JSON has no escape, and can be ruled out without being parsed."""
        return "\\" in stored or self._wanted in _plain(stored)

    def in_json(self, stored: str) -> bool:
        if not self.may_be_in(stored):
            return False
        try:
            return self.in_value(jsonvalue.loads(stored))
        except ValueError:
            return self._wanted in _plain(stored)

    def in_value(self, value: Json) -> bool:
        if isinstance(value, dict):
            keys = (self._in_text(key, ours=FIELD_NAME.fullmatch(key) is not None) for key in value)
            return any(keys) or any(map(self.in_value, value.values()))
        if isinstance(value, list):
            return any(map(self.in_value, value))
        if not isinstance(value, str):
            return type(value) in (int, float) and self._wanted in jsonvalue.dumps(value)
        if value.lstrip().startswith(("{", "[")):
            # Arguments and results are often JSON inside a string, with escapes of their own.
            with suppress(ValueError):
                whole = len(self._wanted) >= _UNMISTAKABLE and self._wanted in _plain(value)
                return whole or self.in_value(jsonvalue.loads(value))
        ours = value in _OUR_WORDS or _RANDOM.fullmatch(value) is not None
        return self._in_text(value, ours=ours) or self._in_text(_unescaped(value), ours=ours)

    def without(self, text: str) -> str:
        """The text, with the erased one taken out."""
        pattern = r"\s+".join(map(re.escape, self._wanted.split()))
        shown = re.sub(pattern, ERASED, text, flags=re.IGNORECASE)
        return ERASED if self._wanted in _plain(shown.replace(ERASED, "\0")) else shown

    def _in_text(self, text: str, *, ours: bool) -> bool:
        if ours and len(self._wanted) < _UNMISTAKABLE:
            return self._wanted == _plain(text)
        return self._wanted in _plain(text)


def _plain(text: str) -> str:
    """One spelling for every letter case, composition of accents and run of white space."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _unescaped(text: str) -> str:
    """For JSON that is quoted in prose, or was cut short."""
    return re.sub(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/nrt])+', lambda m: jsonvalue.loads(f'"{m[0]}"'), text)
