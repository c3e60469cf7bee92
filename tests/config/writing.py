from pathlib import Path

from pausepoint import config
from pausepoint.settings import load_settings


def load(text, **environment):
    Path("agents.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return config.load("agents.toml", load_settings(), environment or None)
