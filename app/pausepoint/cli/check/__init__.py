"""`pausepoint check`."""

from __future__ import annotations

import argparse


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("check", help="show each agent's tools and who must approve them")
    parser.add_argument("target", metavar="FILE", nargs="?", help="a .toml file, a .py file or a module")
    parser.add_argument(
        "--model",
        action="store_true",
        help="make one small real request to each model, or to PAUSEPOINT_MODEL",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from pausepoint.cli.check.report import check

    return check(args.target, ask_models=args.model)
