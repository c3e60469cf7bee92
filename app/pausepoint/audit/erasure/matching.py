"""Whether stored JSON holds a text, in any letter case and however it is escaped. Nothing here does I/O."""

import re
import unicodedata
from contextlib import suppress

from pausepoint import jsonvalue
from pausepoint.audit.commitments import ERASED, FIELD_NAME
from pausepoint.errors import InvalidRequest
from pausepoint.jsonvalue import Json
from pausepoint.pauses import call, lifecycle

_SHORTEST = 3

# A short text occurs by chance in what machines wrote: "Ted" in "created_at", "Stan" in "assistant", "Ada" in a
# UUID, "2291" in a time. A false match would delete a stranger's thread, so there it counts only as a whole word.
# A text of this length counts anywhere.
_UNMISTAKABLE = 8
_ENUMS = (
    call.Kind,
    call.Style,
    call.Executor,
    call.Verdict,
    call.CancelReason,
    call.Gating,
    lifecycle.Status,
)
_OUR_WORDS = frozenset(
    ("user", "assistant", "tool", "function", "text", *(w for enum in _ENUMS for w in enum))
)
# An id, a digest or base64: long, with digits and no spaces.
_RANDOM = re.compile(r"(?=\D*\d)[\w+/=:-]{20,}", re.ASCII)
# The keys under which the server keeps times.
_TIME = re.compile(r"(?:\w+_)?at|duration\w*")


class Matcher:
    """The text that is to be erased."""

    def __init__(self, text: str) -> None:
        self._wanted = _plain(text)
        if len(self._wanted) < _SHORTEST:
            raise InvalidRequest(f"matching must have at least {_SHORTEST} characters.")
        self._as_word = re.compile(f"(?<![a-z0-9]){re.escape(self._wanted)}(?![a-z0-9])")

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
            keys = (self._in_text(key, generated=FIELD_NAME.fullmatch(key) is not None) for key in value)
            items = (
                item for key, item in value.items() if not (type(item) is float and _TIME.fullmatch(key))
            )
            return any(keys) or any(map(self.in_value, items))
        if isinstance(value, list):
            return any(map(self.in_value, value))
        if not isinstance(value, str):
            return type(value) in (int, float) and self._wanted in jsonvalue.dumps(value)
        if value.lstrip().startswith(("{", "[")):
            # Arguments and results are often JSON inside a string, with escapes of their own.
            with suppress(ValueError):
                whole = len(self._wanted) >= _UNMISTAKABLE and self._wanted in _plain(value)
                return whole or self.in_value(jsonvalue.loads(value))
        generated = value in _OUR_WORDS or _RANDOM.fullmatch(value) is not None
        return self._in_text(value, generated=generated) or self._in_text(
            _unescaped(value), generated=generated
        )

    def without(self, text: str) -> str:
        """The text, with the erased one taken out."""
        pattern = r"\s+".join(map(re.escape, self._wanted.split()))
        shown = re.sub(pattern, ERASED, text, flags=re.IGNORECASE)
        return ERASED if self._wanted in _plain(shown.replace(ERASED, "\0")) else shown

    def _in_text(self, text: str, *, generated: bool) -> bool:
        if generated and len(self._wanted) < _UNMISTAKABLE:
            return self._as_word.search(_plain(text)) is not None
        return self._wanted in _plain(text)


def _plain(text: str) -> str:
    """One spelling for every letter case, composition of accents and run of white space."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _unescaped(text: str) -> str:
    """For JSON that is quoted in prose, or was cut short."""
    return re.sub(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/nrt])+', lambda m: jsonvalue.loads(f'"{m[0]}"'), text)
