"""The `pausepoint` command.

Every command's options are registered to build the help, so a module that is imported here imports what does
the work only when its command runs.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from pausepoint.cli import admin, call, erase, options, serve, setup
from pausepoint.errors import PausepointError

# In the order of the help.
_COMMANDS = (
    serve.register,
    options.add_check,
    options.add_chat,
    options.add_inbox,
    call.register,
    options.add_mcp,
    admin.register,
    options.add_reconcile,
    options.add_audit,
    erase.register,
    setup.register,
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, with the process's arguments unless `argv` is given. Returns the exit status."""
    parser = argparse.ArgumentParser(
        prog="pausepoint", description="An AG-UI server for agents whose actions need a person's say."
    )
    parser.add_argument("--version", action="version", version=version("pausepoint"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for register in _COMMANDS:
        register(commands)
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
