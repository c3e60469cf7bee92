"""Where stored JSON holds a text, in any letter case and however it is escaped. Nothing here does I/O."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from pausepoint import jsonvalue
from pausepoint.audit.commitments import ERASED, FIELD_NAME
from pausepoint.audit.erasure import words
from pausepoint.core import call, lifecycle
from pausepoint.errors import InvalidRequest
from pausepoint.jsonvalue import Json

_SHORTEST = 3
# Many Chinese and Japanese names have no more.
_SHORTEST_UNSPACED = 2
_SURROUNDINGS = 24

# A short text occurs by chance in what machines wrote: "Ted" in "created_at", "Stan" in "assistant", "Ada" in a
# UUID, "2291" in a time. That is not even a longer match, or taking those would delete strangers' threads.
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
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/nrt])+')


class Occurrence(NamedTuple):
    before: str
    # The whole word, number or address.
    text: str
    after: str
    # It is more than the text that was asked for.
    longer: bool


class Matcher:
    """The text that is to be erased. With `longer`, so is every word, number or address that it is part of."""

    def __init__(self, text: str, *, longer: bool = False) -> None:
        self._wanted = _plain(text)
        if len(self._wanted) < (_SHORTEST_UNSPACED if words.is_unspaced(self._wanted) else _SHORTEST):
            raise InvalidRequest(
                f"matching must have at least {_SHORTEST} characters, "
                f"or {_SHORTEST_UNSPACED} in a script without spaces."
            )
        self._longer = longer
        self._edges = words.Edges(self._wanted)

    def takes(self, occurrence: Occurrence) -> bool:
        return self._longer or not occurrence.longer

    def is_in(self, value: Json) -> bool:
        return any(map(self.takes, self.in_value(value)))

    def may_be_in(self, stored: str) -> bool:
        """Most JSON can be ruled out without being parsed, if it has no escape that could hide the text."""
        return "\\" in stored or self._wanted in _plain(stored)

    def in_json(self, stored: str) -> Iterator[Occurrence]:
        if not self.may_be_in(stored):
            return iter(())
        try:
            return self.in_value(jsonvalue.loads(stored))
        except ValueError:
            return self._in_text(stored)

    def in_value(self, value: Json) -> Iterator[Occurrence]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._in_text(key, generated=FIELD_NAME.fullmatch(key) is not None)
                if not (isinstance(item, float) and _TIME.fullmatch(key)):
                    yield from self.in_value(item)
        elif isinstance(value, list):
            for item in value:
                yield from self.in_value(item)
        elif isinstance(value, str):
            yield from self._in_string(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            # 4711.0 is the number 4711, and no longer one.
            written = jsonvalue.dumps(value)
            yield from self._in_text(written if "." in self._wanted else re.sub(r"\.0+$", "", written))

    def without(self, text: str) -> str:
        """The text, with the erased one taken out."""
        pattern = r"\s+".join(map(re.escape, self._wanted.split()))
        shown = re.sub(pattern, ERASED, text, flags=re.IGNORECASE)
        return ERASED if self._wanted in _plain(shown.replace(ERASED, "\0")) else shown

    def _in_string(self, value: str) -> list[Occurrence]:
        if value.lstrip().startswith(("{", "[")):
            # Arguments and results are often JSON inside a string, with escapes of their own.
            try:
                found = list(self.in_value(jsonvalue.loads(value)))
            except ValueError:
                pass
            else:
                # A long text may span the JSON's own punctuation.
                return found or (list(self._in_text(value)) if len(self._wanted) >= _UNMISTAKABLE else [])
        if "\\" not in value:
            generated = value in _OUR_WORDS or _RANDOM.fullmatch(value) is not None
            return list(self._in_text(value, generated=generated))
        # It may be JSON that is quoted in prose or was cut short, where \n ends a line. Or it is C:\nancy.
        escaped, literal = (
            list(self._in_text(_unescaped(value, each))) for each in (_ESCAPES, _UNICODE_ESCAPES)
        )
        return escaped if any(not each.longer for each in escaped) else literal or escaped

    def _in_text(self, text: str, *, generated: bool = False) -> Iterator[Occurrence]:
        cased = _tidy(text)
        plain = cased.casefold()
        # Folding changes the length of a few letters, such as ß, and positions then hold for `plain` alone.
        shown = cased if len(cased) == len(plain) else plain
        by_chance = generated and len(self._wanted) < _UNMISTAKABLE
        at = -1
        while (at := plain.find(self._wanted, at + 1)) >= 0:
            stop = at + len(self._wanted)
            if by_chance and (plain[at - 1 : at].isalnum() or plain[stop : stop + 1].isalnum()):
                continue
            start, end = self._edges.around(plain, at, stop)
            before, after = shown[max(0, start - _SURROUNDINGS) : start], shown[end : end + _SURROUNDINGS]
            yield Occurrence(before, shown[start:end], after, longer=(start, end) != (at, stop))


def _tidy(text: str) -> str:
    """One spelling for every composition of accents and run of white space."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _plain(text: str) -> str:
    return _tidy(text).casefold()


def _unescaped(text: str, escapes: re.Pattern[str]) -> str:
    return escapes.sub(lambda found: jsonvalue.loads(f'"{found[0]}"'), text)
