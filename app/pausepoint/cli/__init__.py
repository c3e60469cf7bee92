"""The `pausepoint` command.

Every command's options are registered to build the help, so a module that is imported here imports what does
the work only when its command runs.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

from pausepoint.cli import admin, call, erase, hook, options, serve, setup
from pausepoint.errors import PausepointError

# In the order of the help.
_COMMANDS = (
    serve.register,
    options.add_check,
    options.add_chat,
    options.add_inbox,
    call.register,
    hook.register,
    options.add_mcp,
    admin.register,
    options.add_reconcile,
    options.add_audit,
    erase.register,
    setup.register,
)


class _PrintVersion(argparse.Action):
    """Looks the version up only when it is asked for, since that would double the start-up of a hook."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from pausepoint.release import version

        print(version())
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, with the process's arguments unless `argv` is given. Returns the exit status."""
    parser = argparse.ArgumentParser(
        prog="pausepoint", description="An AG-UI server for agents whose actions need a person's say."
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    own, command = call.split(sys.argv[1:] if argv is None else argv)
    # A coding agent waits for its hook before every tool, and the other commands' options would be a fifth of that.
    for register in [hook.register] if own and own[0] == "hook" else _COMMANDS:
        register(commands)
    args = parser.parse_args(own, argparse.Namespace(command=command))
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
