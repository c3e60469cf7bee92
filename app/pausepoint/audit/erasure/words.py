"""Where a word, a number or an address ends. Nothing here does I/O.

Erasing "ann@example.com" must leave "joann@example.com" alone. Where a match may be part of something longer it
is taken to be so, since what is left is reported and can still be erased, and what is erased is gone.
"""

import regex

# In these scripts nothing marks the end of a word.
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
# Korean puts spaces between words, but attaches its particles even to a foreign one.
_NOT_HANGUL = rf"[{_LETTER}--\p{{Hangul}}]"
# Between two letters or digits these do not end a word: C-104-2, jo.ann, jo_ann, ann@example, jo+ann, O'Brien.
_JOINER = r"[-\u2010\u2011._@+'\u2019\u200c\u200d]"
_POSSESSIVE = r"['\u2019]s\b"
# No word is followed further than this, so that a long run of base64 costs little.
_LONGEST_STEP = 60


def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERSION1)


_IS_LETTER = _compiled(_LETTER)
_IS_UNSPACED = _compiled(f"[{_UNSPACED}]+")
_IS_HANGUL = _compiled(r"\p{Hangul}")


def is_unspaced(text: str) -> bool:
    return _IS_UNSPACED.fullmatch(text) is not None


class Edges:
    """Tells how far the word around each occurrence of one text reaches."""

    def __init__(self, text: str) -> None:
        self._before = self._after = None
        if letter := _letter_beside(text[0]):
            ways = [f"{letter}{_JOINER}?"]
            if "@" in text:
                ways += [rf"{letter}[-._+%']{{2,9}}", "_"]
            if regex.match(r"\d{1,3}(?!\d)", text):
                # A decimal comma, or one between thousands. In "4711,4712" it separates two numbers.
                ways.append(r"(?<!\d)\d{1,3},")
            self._before = _compiled(f"(?r)(?:{'|'.join(ways)})")
            self._start = _compiled(f"(?r)(?:{letter}{_JOINER}?){{0,{_LONGEST_STEP}}}")
        if letter := _letter_beside(text[-1]):
            step = f"(?!{_POSSESSIVE}){_JOINER}?{letter}"
            comma = r"|,\d{1,3}(?!\d)" if text[-1].isdecimal() else ""
            self._after = _compiled(f"(?:{step}{comma})(?:{step}){{0,{_LONGEST_STEP}}}")

    def around(self, text: str, start: int, end: int) -> tuple[int, int]:
        """The span of the whole word. It is `start` to `end` if the occurrence stands alone."""
        if self._before and (joined := self._before.match(text, 0, start)):
            word = self._start.match(text, 0, joined.start())
            start = (word or joined).start()
        if self._after and (joined := self._after.match(text, end)):
            end = joined.end()
        return start, end


def _letter_beside(edge: str) -> str | None:
    """The characters that would go on with a word that has this one at its edge, if any could."""
    if not _IS_LETTER.match(edge):
        return None
    return _LETTER if _IS_HANGUL.match(edge) else _NOT_HANGUL
