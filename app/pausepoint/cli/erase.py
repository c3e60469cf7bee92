"""`pausepoint erase`. It goes through the server, so that the erasure is on record under whoever signed in."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from pausepoint.cli import connection
from pausepoint.errors import PausepointError

if TYPE_CHECKING:
    from pausepoint.jsonvalue import JsonObject

_MOST_LISTED = 20


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "erase",
        help="remove a text from an agent's records and threads",
        description="Show what holds a text, ask, and remove it for good. Exits with 1 if some of it is kept.",
    )
    parser.add_argument(
        "text", nargs="?", metavar="TEXT", help="leave it out to keep it from the shell's history"
    )
    parser.add_argument("--agent", help="by default, the server's first")
    parser.add_argument("--reason", required=True, help="for the record")
    parser.add_argument(
        "--longer", action="store_true", help="also take the words, numbers and addresses that it is part of"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--dry-run", action="store_true", help="only show what would be removed")
    choice.add_argument("--yes", action="store_true", help="do not ask")
    connection.add_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from pausepoint.cli.terminal import Terminal

    terminal = Terminal()
    with connection.connect(args.url, args.token, args.agent) as client:
        try:
            text = args.text or terminal.ask("The text to erase: ")
            found = client.erase(text, args.reason, dry_run=True, longer=args.longer)
            terminal.say(
                *_matches(found, longer=args.longer),
                f"From {client.agent()}, this would remove:",
                *_describe(found),
            )
            if args.dry_run:
                return 0
            terminal.drop_typeahead()
            agreed = (
                args.yes or terminal.ask('It cannot be undone. Type "erase" to go on: ').strip() == "erase"
            )
        except EOFError:
            raise PausepointError(
                "Nothing was erased. Where nobody can be asked, give the text and --yes."
            ) from None
        if not agreed:
            raise PausepointError("Nothing was erased.")
        erased = client.erase(text, args.reason, longer=args.longer)
    terminal.say(
        "Removed:",
        *_describe(erased),
        "Backups, earlier exports, PostgreSQL's dead rows and the model's provider may still have it.",
    )
    # Whoever names an agent means that one. Whoever names none may think that all were covered.
    return int(bool(erased["kept"] or (erased["otherAgents"] and not args.agent)))


def _matches(erasure: JsonObject, *, longer: bool) -> Iterator[str]:
    headings = {False: "Matches:", True: "Longer matches, taken too:" if longer else "Longer matches, left:"}
    for is_longer, matches in groupby(erasure["matches"], lambda match: match["longer"]):
        yield headings[is_longer]
        yield from (f"  {m['count']:>5,}  {m['before']}[{m['text']}]{m['after']}" for m in matches)
    if erasure["moreMatches"]:
        yield "There are more matches than these. A longer text would have fewer."


def _describe(erasure: JsonObject) -> Iterator[str]:
    from pausepoint.cli.text import plural

    records = plural(len(erasure["records"]), "record", "records")
    yield f"  {plural(erasure['values'], 'value', 'values')} in {records}"
    yield from _listed(erasure["records"])
    yield f"  {plural(len(erasure['threads']), 'whole thread', 'whole threads')}"
    yield from _listed([f"{thread['owner']}/{thread['threadId']}" for thread in erasure["threads"]])
    yield f"  {plural(erasure['messages'], 'queued message', 'queued messages')}"
    if erasure["grants"]:
        yield f"  {plural(len(erasure['grants']), 'grant', 'grants')}"
        yield from _listed(erasure["grants"])
    for why in dict.fromkeys(kept["why"] for kept in erasure["kept"]):
        yield f"Not erased. {why}"
        yield from _listed([f"{kept['what']} {kept['id']}" for kept in erasure["kept"] if kept["why"] == why])
    if erasure["longerMatches"]:
        left = plural(erasure["longerMatches"], "place has", "places have")
        yield f"Not erased. {left} it only inside a longer word, number or address. --longer takes those too."
    if erasure["otherAgents"]:
        yield "Not erased. Other agents hold it too. Erase from each, with --agent."
        yield from (f"    {name}" for name in erasure["otherAgents"])


def _listed(names: list[str]) -> Iterator[str]:
    yield from (f"    {name}" for name in names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        yield f"    and {len(names) - _MOST_LISTED:,} more"
