"""`pausepoint call`."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from pausepoint.cli import connection
from pausepoint.errors import InvalidValue

if TYPE_CHECKING:
    from pausepoint.jsonvalue import JsonObject

# 1 and 2 are taken, by a request that failed and by a mistake in the command line.
_REFUSED = 3
_WAITING = 4
_EXIT_STATUSES = {"succeeded": 0, "unknown": 5, "failed": 6}


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "call",
        help="call a toolbox's tool, once, and wait for its outcome",
        epilog="Exit status: 0 succeeded, 1 the request failed, 3 refused, 4 still waiting, 5 outcome unknown, "
        "6 the tool failed.",
    )
    parser.add_argument("tool")
    parser.add_argument(
        "arguments", nargs="?", default="{}", help="a JSON object, or - to read one from input"
    )
    parser.add_argument("--key", required=True, help="names this call: the same key never runs it again")
    parser.add_argument("--toolbox", help="default: the server's first")
    parser.add_argument(
        "--wait", type=_seconds, metavar="SECONDS", help="at most this long (default: until it ends)"
    )
    parser.add_argument("--json", action="store_true", help="print the call as one line of JSON")
    connection.add_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from pausepoint import jsonvalue
    from pausepoint.cli.terminal import prose
    from pausepoint.core.answers import text_of

    arguments = _arguments(args.arguments)
    with connection.connect(args.url, args.token, args.toolbox) as client:
        call = client.call(args.tool, arguments, key=args.key)
        if call.status == "open":
            print(f"Waiting for a person: pausepoint inbox {call.pause_id}", file=sys.stderr, flush=True)
        call.wait(args.wait)

    if args.json:
        print(jsonvalue.dumps(call.data))
    elif call.status == "succeeded":
        # A program that reads the result gets it as it is. Only a terminal needs protecting from it.
        result = text_of(call.result or "")
        print(prose(result) if sys.stdout.isatty() else result)
    else:
        why = text_of(call.result or "") if call.finished else "Run the same command again to go on waiting."
        print(prose(f"{call.status}: {why}"), file=sys.stderr)
    return _EXIT_STATUSES.get(call.status, _REFUSED) if call.finished else _WAITING


def _arguments(given: str) -> JsonObject:
    from pausepoint import jsonvalue

    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig") if given == "-" else given
        arguments = jsonvalue.plain(jsonvalue.loads(text))
    except ValueError as error:
        raise InvalidValue(f"The arguments are not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise InvalidValue('The arguments must be a JSON object, such as {"order": "A1"}.')
    return arguments


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError("must be a number of seconds")
    return float(text)
