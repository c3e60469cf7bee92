"""`pausepoint audit`: its options. The commands are in commands.py, imported only when one runs."""

from __future__ import annotations

import argparse
import re

_STATUSES = [
    "open", "approved", "edited", "rejected", "answered", "cancelled", "expired", "unasked",
    "allowed", "denied", "granted", "settled",
]  # fmt: skip


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "audit",
        help="read, verify or export the records",
        description="List who decided what, from the database in PAUSEPOINT_DATABASE_URL or from an export.",
    )
    parser.add_argument("--agent", help="only this agent")
    parser.add_argument("--tool", help="only calls of this tool")
    parser.add_argument("--user", help="only calls that this user asked for or decided")
    parser.add_argument("--status", choices=_STATUSES, metavar="STATUS", help=", ".join(_STATUSES))
    parser.add_argument("--search", metavar="TEXT", help="only records that hold this text, in any case")
    parser.add_argument("--since", metavar="WHEN", help="decided from this ISO date or time on (UTC)")
    parser.add_argument("--until", metavar="WHEN", help="up to and including this date or time")
    parser.add_argument("--limit", type=_whole_number, metavar="N", help="the latest N (20; with --csv, all)")
    parser.add_argument("--file", help="read an export instead of the database")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument(
        "--json", action="store_true", help="one JSON record to a line, with nothing shortened"
    )
    formats.add_argument("--csv", action="store_true", help="a spreadsheet, newest first")
    parser.set_defaults(run=_run, action="show")
    actions = parser.add_subparsers(title="commands", metavar="{verify,export}")

    verify = actions.add_parser(
        "verify",
        help="check that the log is as it was written",
        description="Check the logs in the database, or an export. Exits with 1 if one is broken.",
    )
    verify.add_argument("export", nargs="?", metavar="FILE", help="an export")
    verify.add_argument("--key", action="append", default=[], help="the public key that must have signed it")
    verify.add_argument("--count", type=_whole_number, help="the count from an earlier verification")
    verify.add_argument("--head", type=_head, help="the head from the same verification")
    verify.set_defaults(action="verify")

    export = actions.add_parser(
        "export", help="write an agent's log as JSON", description="Write an agent's log as one JSON file."
    )
    export.add_argument("-o", "--output", metavar="FILE", help="instead of standard output")
    export.set_defaults(action="export")

    for action in (verify, export):
        # With a default of its own, this would undo `audit --agent NAME verify`.
        action.add_argument("--agent", default=argparse.SUPPRESS, help="only this agent")


def _run(args: argparse.Namespace) -> int:
    from pausepoint.cli.audit.commands import COMMANDS

    return COMMANDS[args.action](args)


def _whole_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError("must be a whole number")
    return int(text)


def _head(text: str) -> str:
    digits = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise argparse.ArgumentTypeError('must be "sha256:" and 64 hexadecimal digits')
    return f"sha256:{digits}"
