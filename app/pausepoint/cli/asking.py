"""Asking the person at the terminal for their answer to one pause, of any kind."""

from pausepoint.cli import answers, grants, pause_text
from pausepoint.cli.answers import Field, fields_of
from pausepoint.cli.terminal import Terminal
from pausepoint.cli.text import as_json
from pausepoint.client import Answer, Client, ClientError, Pause
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import JsonObject

_CANCEL = "/cancel"


class _Cancelled(Exception):
    pass


def ask(terminal: Terminal, client: Client, pause: Pause) -> Answer:
    """Show a pause, and ask until the person has given an answer or has cancelled it."""
    terminal.drop_typeahead()
    terminal.say("", *pause_text.card(pause))
    try:
        match pause.kind:
            case "confirmation" | "turn":
                return _review(terminal, client, pause)
            case "user_input":
                return _form(terminal, pause)
            case "user_feedback":
                return _choices(terminal, pause)
            case _:
                return _external(terminal, pause)
    except _Cancelled:
        return pause.cancel()


def _review(terminal: Terminal, client: Client, pause: Pause) -> Answer:
    edit = ["edit"] if answers.editable(pause) else []
    grant = ["grant"] if pause.may_grant else []
    say = ["say"] if pause.kind == "turn" else []
    while True:
        match terminal.pick("approve", *edit, *grant, "reject", *say, "cancel"):
            case "approve":
                return answers.approval(pause, None)
            case "reject":
                return answers.rejection(pause, _note(terminal))
            case "cancel":
                return pause.cancel()
            case "edit":
                if answer := _edit(terminal, pause):
                    return answer
            case "grant":
                if answer := _grant(terminal, client, pause):
                    return answer
            case "say":
                # An empty reply would approve.
                if words := _line(terminal, 'Your reply ("exit" ends the chat): ').strip():
                    return pause.reply(words)


def _edit(terminal: Terminal, pause: Pause) -> Answer | None:
    _, shown = answers.proposal(pause)
    edited = dict(shown)
    terminal.say("Type a new value, or press Enter to keep the one shown.")
    for name, field in answers.editable(pause).items():
        now = f" [{pause_text.brief(as_json(shown[name]), 60)}]" if name in shown else ""
        edited |= _value(terminal, field, f"{name}{now}: ", optional=True)
    changes = list(pause_text.changes(shown, edited))
    terminal.say(*changes or ["Nothing was changed."])
    if changes and terminal.pick("approve", "back") == "approve":
        return answers.approval(pause, _note(terminal), edited)
    return None


def _grant(terminal: Terminal, client: Client, pause: Pause) -> Answer | None:
    terminal.say("Approve this call, and later ones like it. Enter leaves a limit out.")
    duration = _line(terminal, "For how long (such as 30m or 8h): ")
    when = []
    while condition := _line(terminal, "Only when (such as amount at_most 50): ").strip():
        when.append(condition.split(maxsplit=2))
    uses = _line(terminal, "At most how many calls: ").strip()
    budgets = _line(terminal, "Up to a total of (such as amount=500): ").split()
    try:
        terms = grants.terms(answers.proposal(pause)[1], duration, when, uses, budgets)
        terminal.say(grants.preview(client.preview_grant(pause, terms)))
    except (InvalidValue, ClientError) as error:
        terminal.say(str(error))
        return None
    if terminal.pick("approve", "back") == "back":
        return None
    return answers.approval(pause, None, grant=terms)


def _form(terminal: Terminal, pause: Pause) -> Answer:
    schema = pause.response_schema or {}
    values: JsonObject = {}
    for field in fields_of(schema, schema).values():
        default = field.get("default")
        absent = "optional" if default is None else f"default {as_json(default)}"
        remarks = [
            field.get("description"),
            field.hint,
            not field.required and absent,
            field.secret and "hidden",
        ]
        about = "; ".join(remark for remark in remarks if remark)
        prompt = f"{field.name} ({about}): " if about else f"{field.name}: "
        values |= _value(terminal, field, prompt, optional=not field.required)
    # Sending a form lets its tool run, so even one with no fields must be confirmed.
    if not schema.get("properties") and terminal.pick("send", "cancel") == "cancel":
        return pause.cancel()
    return pause.resolve(values)


def _value(terminal: Terminal, field: Field, prompt: str, *, optional: bool) -> JsonObject:
    """`{name: value}`, or `{}` for a field that is left alone."""
    while True:
        typed = _line(terminal, prompt, secret=field.secret)
        if not typed and optional:
            return {}
        try:
            if typed:
                return {field.name: field.parse(typed)}
            terminal.say(f"{field.name} is required. Type {_CANCEL} to cancel.")
        except InvalidValue as error:
            terminal.say(str(error))


def _choices(terminal: Terminal, pause: Pause) -> Answer:
    selections = {}
    for question in pause.arguments["questions"]:
        if question["question"] != pause.message:
            terminal.say(question["question"])
        selections[question["question"]] = _choose(terminal, question)
    return pause.choose(selections)


def _choose(terminal: Terminal, question: JsonObject) -> list[str]:
    options, several = question["options"], question.get("multi_select")
    labels = {str(number): option["label"] for number, option in enumerate(options, 1)}
    for number, option in enumerate(options, 1):
        about = f" - {option['description']}" if option.get("description") else ""
        terminal.say(f"  {number}. {option['label']}{about}")
    wanted = "one or more numbers" if several else "one number"
    while True:
        typed = _line(terminal, f"Choose {wanted}: ", watched=True)
        numbers = list(dict.fromkeys(typed.replace(",", " ").split()))
        if numbers and labels.keys() >= set(numbers) and (several or len(numbers) == 1):
            return [labels[number] for number in numbers]
        terminal.say(f"Type {wanted} from 1 to {len(labels)}, or {_CANCEL}.")


def _external(terminal: Terminal, pause: Pause) -> Answer:
    terminal.say("This tool runs on your side.")
    match terminal.pick("result", "fail", "cancel"):
        case "result":
            return pause.resolve(_line(terminal, "Its result: "))
        case "fail":
            return pause.fail(_line(terminal, "What went wrong: ") or "The tool failed.")
        case _:
            return pause.cancel()


def _note(terminal: Terminal) -> str | None:
    return _line(terminal, "Note (optional): ").strip() or None


def _line(terminal: Terminal, prompt: str, *, secret: bool = False, watched: bool = False) -> str:
    typed = terminal.ask(prompt, secret=secret, watched=watched)
    if typed.strip() == _CANCEL:
        raise _Cancelled
    return typed
