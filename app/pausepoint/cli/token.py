"""`pausepoint token`."""

from __future__ import annotations

import argparse


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("token", help="mint a token from PAUSEPOINT_JWT_SECRET")
    parser.add_argument("name", help="the user, as records will name them")
    parser.add_argument("--role", action="append", default=[], help="may be repeated")
    parser.add_argument("--hours", type=float, default=12, help="how long it is valid (default: 12)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from pausepoint.http.auth import mint
    from pausepoint.settings import load_settings

    print(mint(load_settings(), args.name, args.role, args.hours * 3600))
    return 0
