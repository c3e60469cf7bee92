"""`pausepoint token`."""

from __future__ import annotations

import argparse

from pausepoint.errors import ConfigurationError

_MOST_HOURS = 10 * 365 * 24


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("token", help="mint a token from PAUSEPOINT_JWT_SECRET")
    parser.add_argument("name", help="the user, as records will name them")
    parser.add_argument("--role", action="append", default=[], help="may be repeated")
    parser.add_argument("--hours", type=float, default=12, help="how long it is valid (default: 12)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from pausepoint.http.identity.tokens import mint
    from pausepoint.settings import load_settings

    if not 0 < args.hours <= _MOST_HOURS:
        raise ConfigurationError(f"--hours must be above 0 and at most {_MOST_HOURS}.")
    print(mint(load_settings(), args.name, args.role, args.hours * 3600))
    return 0
