"""From a remote's question to a pause fit for the record, and what an answer to that pause must satisfy."""

from dataclasses import replace

from pausepoint import jsonvalue
from pausepoint.engines.proposals import parse_arguments
from pausepoint.engines.remote import schemas
from pausepoint.engines.remote.errors import Malformed, RemoteError
from pausepoint.engines.remote.memory import Origin, Shape
from pausepoint.engines.remote.policy import Policy
from pausepoint.engines.remote.questions import Question
from pausepoint.errors import InvalidValue
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses import answers, outcomes
from pausepoint.pauses.call import Call, Executor, Kind, Pause, Rules, ToolTraits
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.recordable import check_recordable
from pausepoint.pauses.resolver import Filled

# A form is an object, so an answer that is not one goes in this field.
ANSWER = "answer"
_LONGEST_NAME = 256
_LONGEST_MESSAGE = 10_000
_SHORTEST_LIFE_SECONDS = 0.001
_LONGEST_LIFE_SECONDS = 1e9


def finished(name: str, text: str, message_id: str, origin: Origin, status: Status, result: Json) -> Call:
    """A call that has ended upstream without anyone being asked."""
    try:
        arguments = parse_arguments(text)
    except InvalidValue:
        arguments = {}
    return replace(_call(name, message_id, origin, status), arguments=arguments, streamed=text, result=result)


def pause(question: Question, message_id: str, policy: Policy) -> Call:
    """OPEN, or INVALID if nobody can be asked about it."""
    origin = question.origin
    call = _call(question.name, message_id, origin, Status.OPEN)
    try:
        call = replace(call, arguments=parse_arguments(question.arguments.strip() or "{}"))
        if origin.shape is not Shape.RESULT:
            check_recordable(call.arguments, "The arguments")
    except InvalidValue as error:
        return replace(call, status=Status.INVALID, arguments={}, result=outcomes.invalid(f"{error}."))
    call = replace(call, pause_id=new_id("pause"), tool=ToolTraits(fingerprint=policy.fingerprint))
    if origin.shape is Shape.RESULT:
        return replace(call, pause=Pause(kind=Kind.EXTERNAL), executor=Executor.CLIENT)
    call = replace(
        call,
        pause=Pause(
            kind=Kind.CONFIRMATION,
            rules=_rules(question, policy),
            message=(question.message or "")[:_LONGEST_MESSAGE],
        ),
    )
    return _form(call, origin) if origin.shape in (Shape.FIELDS, Shape.VALUE) else _confirmation(call, origin)


class RemoteSignature:
    def __init__(self, call: Call) -> None:
        self._origin = Origin.of(call)

    def edit(self, shown: JsonObject, edited: JsonObject) -> JsonObject:
        if not self._origin.editable:
            raise InvalidValue(
                "editedArgs: the remote agent would ignore an edit and run the original; decline with a note"
            )
        if self._origin.shape is Shape.APPROVED:
            schemas.validate(self._origin.schema, {"approved": True, "editedArgs": edited})
        return edited

    def fill(self, values: Json) -> Filled:
        if not isinstance(values, dict):
            raise InvalidValue("the answer must be an object")
        if self._origin.shape is Shape.FIELDS:
            schemas.validate(self._origin.schema, values)
        elif values.keys() == {ANSWER} and values[ANSWER] is not None:
            schemas.validate(self._origin.schema, values[ANSWER], ANSWER)
        else:
            raise InvalidValue(f"{ANSWER} is required, and is the only field")
        return Filled(values, {})


def _call(name: str, message_id: str, origin: Origin, status: Status) -> Call:
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise Malformed(f"a tool's name must have 1 to {_LONGEST_NAME} printable characters")
    return Call(
        id=new_id("call"),
        message_id=message_id,
        name=name,
        arguments={},
        status=status,
        executor=Executor.ENGINE,
        engine_data=origin.dump(),
    )


def _rules(question: Question, policy: Policy) -> Rules:
    """A pause ends no later than the remote stops waiting for it."""
    rules = policy.rules_for(question.name)
    if question.lifetime is None:
        return rules
    seconds = min(question.lifetime, rules.expires_in or _LONGEST_LIFE_SECONDS)
    return replace(rules, expires_in=max(seconds, _SHORTEST_LIFE_SECONDS))


def _confirmation(call: Call, origin: Origin) -> Call:
    edit = None
    if origin.editable:
        given = schemas.fields(origin.schema).get("editedArgs")
        edit = given if isinstance(given, dict) else {"type": "object"}
    schema = answers.confirmation_schema(edit, call.rules) | schemas.definitions(origin.schema)
    return replace(
        call,
        pause=replace(
            call.pause, message=call.pause.message or f"Approve {call.name}?", response_schema=schema
        ),
    )


def _form(call: Call, origin: Origin) -> Call:
    if call.rules.quorum > 1:
        raise RemoteError(
            f"The remote agent asks a form for {call.name}, and a form cannot have a quorum. "
            f"Give {call.name} rules of its own, with a quorum of 1."
        )
    schema = jsonvalue.copy(origin.schema or {})
    if origin.shape is Shape.VALUE:
        shared = schemas.definitions(schema)
        value = {key: part for key, part in schema.items() if key not in shared}
        schema = {"type": "object", "properties": {ANSWER: value}, "required": [ANSWER]}
        schema |= {"additionalProperties": False, **shared}
    return replace(
        call,
        pause=replace(
            call.pause,
            kind=Kind.USER_INPUT,
            message=call.pause.message or "The agent needs your input.",
            response_schema=schema,
        ),
    )
