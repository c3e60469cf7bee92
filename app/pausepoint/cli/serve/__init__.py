"""`pausepoint serve`."""

from __future__ import annotations

import argparse


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("serve", help="serve agents over AG-UI")
    parser.add_argument(
        "target", nargs="?", help="a .py file, a .toml file or a module (default: the demo agents)"
    )
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=9001, help="default: %(default)s")
    parser.add_argument("--workers", type=int, default=1, help="number of processes (default: 1)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from pausepoint.cli.serve.server import serve

    return serve(args.target, args.host, args.port, args.workers)
