"""`pausepoint chat`."""

from __future__ import annotations

import argparse

from pausepoint.cli import connection


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("chat", help="talk to an agent, and answer its pauses at the terminal")
    parser.add_argument("address", nargs="?", metavar="URL", help=connection.URL_HELP)
    parser.add_argument("--agent", help="default: the server's first")
    parser.add_argument("--thread", help="go on with this thread, and with any pause that it waits on")
    connection.add_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from pausepoint.cli.chat.session import Chat
    from pausepoint.cli.terminal import Terminal

    with connection.connect(args.address or args.url, args.token, args.agent) as client:
        return Chat(client, Terminal(), args.thread).run()
