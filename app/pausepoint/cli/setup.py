"""`pausepoint token`, `keygen` and `migrate`: the commands that prepare a server."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from pausepoint.errors import ConfigurationError

if TYPE_CHECKING:
    from pausepoint.settings import Settings

_MOST_HOURS = 10 * 365 * 24


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    token = commands.add_parser("token", help="mint a token from PAUSEPOINT_JWT_SECRET")
    token.add_argument("name", help="the user, as records will name them")
    token.add_argument("--role", action="append", default=[], help="may be repeated")
    token.add_argument("--hours", type=float, default=12, help="how long it is valid (default: 12)")
    token.set_defaults(run=_token)

    keygen = commands.add_parser(
        "keygen",
        help="make a key for signing records",
        description="Print a new signing key and its public half, as lines for .env.",
    )
    keygen.set_defaults(run=_keygen)

    migrate = commands.add_parser("migrate", help="bring the database to this release's format")
    migrate.set_defaults(run=_migrate)


def _settings() -> Settings:
    from pausepoint.settings import load_settings, unknown_variables

    settings = load_settings()
    # These commands are given no agents' file, so they cannot tell a mistake from a variable that the file uses.
    if unknown := unknown_variables():
        print(f"pausepoint: {unknown}", file=sys.stderr)
    return settings


def _token(args: argparse.Namespace) -> int:
    from pausepoint.http.identity.tokens import mint

    if not 0 < args.hours <= _MOST_HOURS:
        raise ConfigurationError(f"--hours must be above 0 and at most {_MOST_HOURS}.")
    print(mint(_settings(), args.name, args.role, args.hours * 3600))
    return 0


def _keygen(_: argparse.Namespace) -> int:
    from pausepoint.audit import keys

    private = keys.generate()
    print("# Keep the next line secret. Give auditors the public key, for `pausepoint audit verify --key`.")
    print(f"PAUSEPOINT_SIGNING_KEY={private}")
    print(f"# Public key: {keys.SigningKey(private).public}")
    return 0


def _migrate(args: argparse.Namespace) -> int:
    from pausepoint.store.database import Database
    from pausepoint.store.migrate import migrate

    database = Database(_settings().database_url)
    try:
        print(f"The database has format {migrate(database)}.")
    finally:
        database.close()
    return 0
