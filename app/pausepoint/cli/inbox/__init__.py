"""`pausepoint inbox`, `approve`, `reject` and `settle`."""

from __future__ import annotations

import argparse

from pausepoint.cli import connection


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    inbox = commands.add_parser("inbox", help="list the pauses that you own or may decide, or show one")
    inbox.add_argument("id", nargs="?", metavar="ID", help="show this pause, with its conversation")
    inbox.add_argument(
        "--status",
        default="open,unknown",
        help="all, closed, or statuses separated by commas (default: open,unknown)",
    )
    inbox.add_argument("--agent", help="only this agent's")
    inbox.add_argument("--for-me", action="store_true", help="only those that you may decide")
    inbox.add_argument("--limit", type=_positive, default=100, help="the newest so many (default: 100)")

    approve = commands.add_parser("approve", help="approve a pause, as it is or edited")
    reject = commands.add_parser("reject", help="reject a pause")
    settle = commands.add_parser("settle", help="record what became of a call whose outcome is unknown")
    for parser in (approve, reject, settle):
        parser.add_argument("id", metavar="ID", help="as `pausepoint inbox` lists it")
        parser.add_argument("--note", help="your reason, for the record")
    edits = approve.add_mutually_exclusive_group()
    edits.add_argument(
        "--set", action="append", metavar="KEY=VALUE", help="change one argument; may be repeated"
    )
    edits.add_argument("--edit", metavar="JSON", help="replace the arguments whole")
    settle.add_argument("outcome", choices=["succeeded", "failed"])

    for action, parser in {"inbox": inbox, "approve": approve, "reject": reject, "settle": settle}.items():
        parser.add_argument("--json", action="store_true", help="print each pause as one line of JSON")
        connection.add_options(parser)
        parser.set_defaults(run=run, action=action)


def run(args: argparse.Namespace) -> int:
    from pausepoint.cli.inbox.commands import COMMANDS

    with connection.connect(args.url, args.token) as client:
        COMMANDS[args.action](client, args)
    return 0


def _positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 10**9):
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
