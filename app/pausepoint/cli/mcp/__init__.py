"""`pausepoint mcp`."""

from __future__ import annotations

import argparse


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "mcp", help="offer a toolbox over stdio, for an MCP client that can only start a program"
    )
    parser.add_argument("url", metavar="URL", help="the toolbox, such as http://127.0.0.1:9001/files/mcp")
    parser.add_argument("--token", help="a bearer token (default: PAUSEPOINT_TOKEN)")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from pausepoint.cli.mcp.bridge import relay

    relay(args.url, args.token)
    return 0
