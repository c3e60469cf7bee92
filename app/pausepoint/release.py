"""Which release of Pausepoint this is."""

from functools import cache
from importlib import metadata


@cache
def version() -> str:
    """Read once, since finding it means parsing all of the package's metadata."""
    return metadata.version("pausepoint")
