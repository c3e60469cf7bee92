"""`pausepoint inbox`, `approve`, `reject`, `cancel`, `settle` and `grants`."""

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
    inbox.add_argument(
        "--search", metavar="TEXT", help="only those whose arguments, tool, people or ids have it"
    )
    inbox.add_argument("--everyone", action="store_true", help="everyone's, for an admin")
    inbox.add_argument("--limit", type=_positive, default=100, help="the newest so many (default: 100)")

    approve = commands.add_parser("approve", help="approve pauses, or one with an edit or a grant")
    reject = commands.add_parser("reject", help="reject pauses")
    cancel = commands.add_parser("cancel", help="close pauses without deciding them")
    settle = commands.add_parser("settle", help="record what became of a call whose outcome is unknown")
    for parser in (approve, reject, cancel):
        parser.add_argument("ids", nargs="+", metavar="ID", help="as `pausepoint inbox` lists them")
    settle.add_argument("id", metavar="ID", help="as `pausepoint inbox` lists it")
    for parser in (approve, reject, settle):
        parser.add_argument("--note", help="your reason, for the record")
    edits = approve.add_mutually_exclusive_group()
    edits.add_argument(
        "--set", action="append", metavar="KEY=VALUE", help="change one argument; may be repeated"
    )
    edits.add_argument("--edit", metavar="JSON", help="replace the arguments whole")
    settle.add_argument("outcome", choices=["succeeded", "failed"])

    grant = approve.add_argument_group("a grant, which also approves later calls like this one")
    grant.add_argument("--grant", metavar="TIME", help="for so long, such as 30m or 8h")
    grant.add_argument(
        "--when",
        nargs=3,
        action="append",
        default=[],
        metavar=("ARGUMENT", "TEST", "VALUE"),
        help="such as: amount at_most 50; all must hold",
    )
    grant.add_argument("--uses", metavar="N", help="at most so many calls")
    grant.add_argument(
        "--budget", action="append", default=[], metavar="ARGUMENT=TOTAL", help="such as amount=500"
    )
    grant.add_argument(
        "--preview", action="store_true", help="approve nothing; show what it would have covered"
    )

    grants = commands.add_parser(
        "grants", help="list standing approvals with what is left of them, or end one"
    )
    grants.add_argument("--end", metavar="ID", help="end this one")

    for action in ("inbox", "approve", "reject", "cancel", "settle", "grants"):
        parser = commands.choices[action]
        parser.add_argument("--json", action="store_true", help="print each as one line of JSON")
        connection.add_options(parser)
        parser.set_defaults(run=_run, action=action)


def _run(args: argparse.Namespace) -> int:
    from pausepoint.cli.inbox.commands import COMMANDS

    with connection.connect(args.url, args.token) as client:
        COMMANDS[args.action](client, args)
    return 0


def _positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 10**9):
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
