"""`pausepoint halt` and `pausepoint runs`, for admins."""

from __future__ import annotations

import argparse
import json

from pausepoint.cli import connection
from pausepoint.errors import InvalidValue


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    halt = commands.add_parser("halt", help="stop an agent or a tool everywhere, lift a halt, or list them")
    halt.add_argument("agent", nargs="?", metavar="AGENT", help="or a toolbox; without one, list the halts")
    halt.add_argument("--tool", help="only this tool")
    action = halt.add_mutually_exclusive_group()
    action.add_argument("--reason", help="for the record, and for everyone whom it stops")
    action.add_argument("--lift", action="store_true", help="undo the halt")
    halt.set_defaults(run=_halt)

    runs = commands.add_parser("runs", help="list everyone's running threads, or cancel one")
    runs.add_argument("--agent", help="only this agent's")
    runs.add_argument(
        "--cancel", nargs=3, metavar=("AGENT", "OWNER", "THREAD"), help="stop its run, and cancel its pauses"
    )
    runs.set_defaults(run=_runs)

    for parser in (halt, runs):
        parser.add_argument("--json", action="store_true", help="list them as JSON, one to a line")
        connection.add_options(parser)


def _halt(args: argparse.Namespace) -> int:
    from pausepoint.cli.text import as_json, print_lines, to_the_second

    # In an emergency, a command that halts nothing must not look like one that did.
    if not args.agent and (args.reason is not None or args.lift or args.tool):
        raise InvalidValue("Name the agent: pausepoint halt AGENT --reason TEXT")
    if args.agent and not (args.reason or args.lift):
        raise InvalidValue("Nothing was halted. Say why with --reason, or undo a halt with --lift.")
    with connection.connect(args.url, args.token, args.agent) as client:
        if args.lift:
            client.lift_halt(tool=args.tool)
        elif args.agent:
            client.halt(args.reason, tool=args.tool)
        halts = client.halts()
    lines = [
        f"{halt['agent']}{'/' + halt['tool'] if 'tool' in halt else ''} was halted by "
        f"{halt.get('byName', halt['by'])} at {to_the_second(halt['at'])}: {as_json(halt['reason'])}"
        for halt in halts
    ]
    print_lines(map(json.dumps, halts) if args.json else lines or ["Nothing is halted."])
    return 0


def _runs(args: argparse.Namespace) -> int:
    from pausepoint.cli.text import columns, print_lines

    agent, owner, thread_id = args.cancel or (None, None, None)
    with connection.connect(args.url, args.token, agent) as client:
        if thread_id is not None:
            client.cancel(thread_id, owner=owner)
            print("Cancelled. A tool that has started still finishes.")
            return 0
        threads = client.running(agent=args.agent)
    rows = [[thread["agent"], thread["owner"], thread["threadId"]] for thread in threads]
    table = columns([["AGENT", "OWNER", "THREAD"], *rows]) if rows else ["Nothing is running."]
    print_lines(map(json.dumps, threads) if args.json else table)
    return 0
