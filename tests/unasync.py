"""Generates the blocking client from the asyncio one. `make client` runs it, and a test fails if it is due."""

import re
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "app" / "pausepoint" / "client" / "asynchronous.py"
TARGET = SOURCE.with_name("synchronous.py")

REPLACEMENTS = {
    r'\A""".*': '"""The blocking client. `make client` generates it from asynchronous.py, so edit that file."""',
    r"\ban `async with`": "a `with`",
    r"\b(?:async|await) ": "",
    r"\bAsync(?=[A-Z])": "",
    r"\basyncio\b": "time",
    r"\basynccontextmanager\b": "contextmanager",
    r"\b(_*)a(close|closing|read|iter_bytes|enter__|exit__)\b": r"\1\2",
}


def generate():
    text = SOURCE.read_text()
    for pattern, replacement in REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    # Ruff sorts the imports again, and turns loops that only yield into `yield from`.
    return ruff(ruff(text, "check", "--fix-only", "--unsafe-fixes"), "format")


def ruff(text, *arguments):
    command = [sys.executable, "-m", "ruff", *arguments, "--no-cache", "--stdin-filename", TARGET, "-"]
    return subprocess.run(
        command, input=text, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True
    ).stdout


if __name__ == "__main__":
    TARGET.write_text(generate())
