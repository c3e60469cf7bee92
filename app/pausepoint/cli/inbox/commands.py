"""What the inbox commands do."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from itertools import islice

from pausepoint import jsonvalue
from pausepoint.cli.pauses import pause_text, reviews
from pausepoint.cli.pauses.fields import field_like
from pausepoint.cli.text import as_json, visible
from pausepoint.client import Client, Pause
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import JsonObject


def inbox(client: Client, args: Namespace) -> None:
    if args.id is not None:
        _report(_find(client, args.id), args, conversation=True)
        return
    found = client.inbox(args.status, agent=args.agent, may_decide=args.for_me or None)
    pauses = list(islice(found, args.limit))
    if args.json:
        _print(json.dumps(pause.data) for pause in pauses)
    else:
        _print(pause_text.table(pauses) if pauses else ["No pauses."])
    if next(found, None):
        print(f"There are more than these {args.limit}; raise --limit to see them.", file=sys.stderr)


def approve(client: Client, args: Namespace) -> None:
    pause = _review(client, args.id)
    _report(client.answer(reviews.approval(pause, _note(args), _edited(pause, args))), args)


def reject(client: Client, args: Namespace) -> None:
    _report(client.answer(reviews.rejection(_review(client, args.id), _note(args))), args)


def settle(client: Client, args: Namespace) -> None:
    _report(client.settle(_find(client, args.id), args.outcome, _note(args) or ""), args)


COMMANDS = {"inbox": inbox, "approve": approve, "reject": reject, "settle": settle}


def _find(client: Client, pause_id: str) -> Pause:
    # Anything else, such as "" or "..", would name another route.
    if not pause_id.strip().isidentifier():
        raise InvalidValue(f"{pause_id!a} is not a pause's id. `pausepoint inbox` lists them.")
    return client.pause(pause_id.strip())


def _review(client: Client, pause_id: str) -> Pause:
    pause = _find(client, pause_id)
    if pause.kind not in reviews.KINDS:
        needs = (
            "an answer: use the console, or `pausepoint chat --thread`"
            if pause.kind
            else "`pausepoint settle`"
        )
        raise InvalidValue(visible(f"{pause.tool} is not approved or rejected. It takes {needs}."))
    return pause


def _note(args: Namespace) -> str | None:
    return jsonvalue.well_formed(args.note) if args.note else None


def _edited(pause: Pause, args: Namespace) -> JsonObject | None:
    if args.edit is not None:
        try:
            whole = jsonvalue.plain(jsonvalue.loads(args.edit))
        except ValueError as error:
            raise InvalidValue(f"--edit is not JSON: {error}.") from None
        if not isinstance(whole, dict):
            raise InvalidValue("--edit must be a JSON object with all of the arguments.")
        return whole
    if not args.set:
        return None
    edited, fields = dict(reviews.proposal(pause)[1]), reviews.editable(pause)
    for setting in args.set:
        name, equals, text = jsonvalue.well_formed(setting).partition("=")
        if not equals:
            raise InvalidValue(f"--set takes KEY=VALUE, unlike {setting!a}.")
        if fields and name not in fields:
            raise InvalidValue(visible(f"There is no argument {name!a}. There are: {', '.join(fields)}."))
        edited[name] = fields.get(name, field_like(name, edited.get(name))).parse(text)
    return edited


def _report(pause: Pause, args: Namespace, *, conversation: bool = False) -> None:
    if args.json:
        _print([json.dumps(pause.data)])
        return
    owner, thread = pause.data["owner"], as_json(pause.thread_id)
    _print([f"{pause.id}  {pause.status}  {pause.agent}, for {owner} in thread {thread}"])
    if conversation:
        _print(
            ["", *(line for said in pause.data["messages"] for line in pause_text.message_lines(said)), ""]
        )
    _print([*pause_text.card(pause), *pause_text.history(pause)])
    if "result" in pause.data:
        _print([pause_text.result(pause.data["result"])])


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(visible(line))
