"""CHAP's canonical JSON (RFC 8785, with integers as the only numbers) and the hashes made from it.

The coordinator has its own, in pure Python. This one is several times as fast, and tests hold the two equal.
"""

import hashlib
import json
import re
from typing import NoReturn

from pausepoint.jsonvalue import Json, JsonObject

ZERO_HASH = "sha256:" + "0" * 64

_sorted_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
_BEYOND_BMP = re.compile("[\U00010000-\U0010ffff]")


def encode(value: Json) -> bytes:
    """The value must hold no float: it comes from `artefacts.pack` or from `DECODER`."""
    text = _sorted_json(value)
    if text.isascii() or not _BEYOND_BMP.search(text):
        return text.encode()
    # The RFC sorts keys by UTF-16 unit, which differs from Python's order only for these characters.
    from chap_coordinator import canonicalize

    return canonicalize(value)


def sha256(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def digest(value: Json) -> str:
    return sha256(encode(value))


def link(envelope: JsonObject, previous: str) -> str:
    """The chain's head once this envelope follows `previous`."""
    return sha256(encode(envelope) + previous.encode())


def _number(text: str) -> float:
    # To CHAP, 10.0 is 10. Any other float is left for the coordinator to refuse in its own words.
    number = float(text)
    return int(number) if number.is_integer() else number


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    # Parsers differ on which of two values wins, so a reader could be shown one that was never hashed.
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("an object has the same key twice")
    return value


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


DECODER = json.JSONDecoder(parse_float=_number, parse_constant=_constant, object_pairs_hook=_object)
