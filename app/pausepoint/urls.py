"""Checking the addresses that settings and declarations give."""

from urllib.parse import urlsplit


def is_web_url(text: str) -> bool:
    """Whether it is http or https, with a host and a port that can be connected to."""
    try:
        url = urlsplit(text.strip())
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
