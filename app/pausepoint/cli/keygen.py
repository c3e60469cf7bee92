"""`pausepoint keygen`."""

from __future__ import annotations

import argparse


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "keygen",
        help="make a key for signing records",
        description="Print a new signing key and its public half, as lines for .env.",
    )
    parser.set_defaults(run=_run)


def _run(_: argparse.Namespace) -> int:
    from pausepoint.audit import keys

    private = keys.generate()
    print("# Keep the next line secret. Give auditors the public key, for `pausepoint audit verify --key`.")
    print(f"PAUSEPOINT_SIGNING_KEY={private}")
    print(f"# Public key: {keys.SigningKey(private).public}")
    return 0
