"""The `pausepoint` command.

Each command, or family of commands, is a module or a package with a `register` function. All of them are
imported to build the help, so they import what does the work only when they run.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from pausepoint.cli import admin, audit, call, chat, check, inbox, mcp, reconcile, serve, setup
from pausepoint.cli.audit import erase
from pausepoint.errors import PausepointError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, with the process's arguments unless `argv` is given. Returns the exit status."""
    parser = argparse.ArgumentParser(
        prog="pausepoint", description="An AG-UI server for agents whose actions need a person's say."
    )
    parser.add_argument("--version", action="version", version=version("pausepoint"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (serve, check, chat, inbox, call, mcp, admin, reconcile, audit, erase, setup):
        module.register(commands)
    args = parser.parse_args(argv)
    try:
        return int(args.run(args))
    except PausepointError as error:
        print(f"pausepoint: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
