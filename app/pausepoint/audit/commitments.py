"""Salted commitments, which stand for users' values in an erasable log. Nothing here does I/O.

A commitment is CHAP's content hash of `{"salt", "value"}`. That object, its *opening*, is stored beside the
chain. Erasing it leaves the chain whole, and leaves nothing against which a guess could be tested.

Each value's salt is derived from a secret that its call holds, so every entry about the call, and a later
verification, arrives at the same commitment. The secret is deleted with the call's thread.
"""

import hmac
import re
from collections.abc import Mapping
from typing import TypeAlias

from pausepoint import jsonvalue
from pausepoint.audit import artefacts, canonical
from pausepoint.audit.chain import MALFORMED, BrokenLog
from pausepoint.audit.records import texts_in
from pausepoint.jsonvalue import Json, JsonObject

# The stored text of openings, by commitment. One that has been erased is None.
Openings: TypeAlias = Mapping[str, str | None]

ERASED = "[erased]"
# What a programmer would call a field. Any other key may be a user's text.
FIELD_NAME = re.compile(r"[a-z_][A-Za-z0-9_]{0,63}")

# An object with more fields is committed to as one value under this key, so that its entry stays small.
_MAX_FIELDS = 100
_ALL_FIELDS = "*"


class Committer:
    """Turns values into commitments, and keeps their openings. With no secret it leaves values as they are."""

    def __init__(self, secret: str | None) -> None:
        self._secret = secret
        self._openings: dict[str, str] = {}

    def value(self, value: Json) -> Json:
        if self._secret is None:
            return value
        packed = artefacts.pack({"value": value})
        opening = {"salt": self._keyed(canonical.encode(packed))[:32], **packed}
        commitment = canonical.digest(opening)
        self._openings[commitment] = jsonvalue.dumps(opening)
        return commitment

    def fields(self, fields: Json) -> Json:
        """One commitment for each field, so that one can be erased and the others still read."""
        if self._secret is None:
            return fields
        if not isinstance(fields, dict):
            return self.value(fields)
        if len(fields) > _MAX_FIELDS:
            return {_ALL_FIELDS: self.value(fields)}
        return {
            name if FIELD_NAME.fullmatch(name) else self.value(name): self.value(value)
            for name, value in fields.items()
        }

    def digest(self, content: bytes) -> str:
        """A hash of what is never recorded itself, such as a result.

        It is keyed in an erasable log, since a plain hash could confirm a guess at an erased value.
        """
        return (
            canonical.sha256(content)
            if self._secret is None
            else f"hmac-sha256:{self._keyed(b':' + content)}"
        )

    def openings_in(self, params: JsonObject) -> dict[str, str]:
        if not self._openings:
            return {}
        return {text: self._openings[text] for text in texts_in(params) if text in self._openings}

    def _keyed(self, content: bytes) -> str:
        return hmac.digest(str(self._secret).encode(), content, "sha256").hex()


def listed(entry: Json) -> list[str]:
    """The commitments that an entry lists. Only these are opened, so no user's text can be taken for one."""
    try:
        return [str(each) for each in entry["envelope"]["params"].get("commitments", ())]
    except MALFORMED:
        return []


def opened(commitment: str, openings: Openings, seq: int) -> Json:
    """The value that entry `seq` committed to."""
    if commitment not in openings:
        raise lost(seq)
    if (opening := openings[commitment]) is None:
        return ERASED
    try:
        document = canonical.DECODER.decode(opening)
        if canonical.digest(document) == commitment:
            return artefacts.unpack(document)["value"]
    except MALFORMED:
        pass
    raise lost(seq)


def lost(seq: int) -> BrokenLog:
    return BrokenLog(f"entry {seq} has a value that was changed, or is missing with no erasure on record")


def reveal(committed: Json, values: Mapping[str, Json]) -> Json:
    """With each commitment replaced by what `values` has for it."""
    if isinstance(committed, str):
        return values.get(committed, committed)
    if isinstance(committed, list):
        return [reveal(item, values) for item in committed]
    if not isinstance(committed, dict):
        return committed
    if isinstance(whole := committed.get(_ALL_FIELDS), str) and isinstance(values.get(whole), dict):
        return values[whole]
    revealed: JsonObject = {}
    for key, item in committed.items():
        name = values.get(key, key)
        # Two erased names must not become one field.
        revealed[f"{name} {len(revealed) + 1}" if name in revealed else name] = reveal(item, values)
    return revealed
