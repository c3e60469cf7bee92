"""`pausepoint migrate`."""

from __future__ import annotations

import argparse


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    commands.add_parser("migrate", help="bring the database to this release's format").set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from pausepoint.settings import load_settings
    from pausepoint.store.database import Database
    from pausepoint.store.migrate import migrate

    database = Database(load_settings().database_url)
    try:
        print(f"The database has format {migrate(database)}.")
    finally:
        database.close()
    return 0
