"""`pausepoint reconcile`: its options. The command is in command.py, imported only when it runs."""

from __future__ import annotations

import argparse

from pausepoint.cli import connection


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "reconcile",
        help="go on after the database has been restored from a backup",
        description="List the calls that a restore has left in doubt, settle those that an export proves, "
        "and lift the halt. It needs an admin's token.",
    )
    parser.add_argument(
        "exports", nargs="*", metavar="EXPORT", help="an agent's export from after the backup"
    )
    parser.add_argument(
        "--key",
        action="append",
        default=[],
        help="the public key that signed the exports (default: the server's)",
    )
    parser.add_argument("--agent", help="only this agent")
    parser.add_argument("--lift", action="store_true", help="then lift the restore's halt")
    parser.add_argument(
        "--restored",
        action="store_true",
        help="before the server starts, tell the database in PAUSEPOINT_DATABASE_URL that it is from a snapshot",
    )
    connection.add_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from pausepoint.cli.reconcile.command import reconcile

    return reconcile(args)
