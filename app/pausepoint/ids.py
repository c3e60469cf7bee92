"""Random identifiers."""

import base64
import os

_TO_CROCKFORD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", b"0123456789ABCDEFGHJKMNPQRSTVWXYZ")


def new_id(prefix: str) -> str:
    """125 random bits, spelled like a ULID so that a CHAP task can share the suffix."""
    return f"{prefix}_0{base64.b32encode(os.urandom(20))[:25].translate(_TO_CROCKFORD).decode()}"
