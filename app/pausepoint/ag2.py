"""Records for an AG2 script that runs with no server."""

import asyncio
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pausepoint.agents.agent import AGENT_NAME
from pausepoint.audit.ledger import Ledger
from pausepoint.conversation.storage import ThreadRepository
from pausepoint.core import halts, outcomes, resolver
from pausepoint.core.answers import Answer
from pausepoint.core.call import Call
from pausepoint.core.lifecycle import Event
from pausepoint.core.rules import Rules, User
from pausepoint.core.scope import CallEnd, Scope, ScopeKey
from pausepoint.engines.ag2 import messages, turns
from pausepoint.engines.ag2.seat import Asked, Conversable, Seat
from pausepoint.errors import ConfigurationError, InvalidAnswer, InvalidValue
from pausepoint.gate import restores
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.settings import Settings, load_settings
from pausepoint.store.database import Database
from pausepoint.store.migrate import migrate

__all__ = ["record_turns"]

Ask = Callable[[Json], Any]

_LOST = CallEnd(Event.LOSE, outcomes.UNKNOWN)


def record_turns(
    agent: Conversable,
    *,
    name: str = "ag2",
    user: str = "local",
    ask: Ask | None = None,
    settings: Settings | None = None,
) -> None:
    """Record each decision that a person makes at `agent`'s turns, before it is acted on.

    Args:
        agent: The AG2 agent that asks for human input.
        name: The agent's name in the records, which `pausepoint audit` reads.
        user: The person who decides.
        ask: Gets the message under review, and returns text or `{"reply", "decision", "note"}`. Without it,
            the agent asks as it did before.
        settings: Which database and signing key to use. By default they come from the environment.
    """
    if not AGENT_NAME.fullmatch(name):
        raise ConfigurationError(f"The name {name!r} must be 1 to 64 letters, digits, _ or -.")
    if not user or not user.isprintable():
        raise ConfigurationError("user must be the name of the person who decides.")
    settings = settings or load_settings()
    settings.check_variables()
    scope = _ScriptScope(ScopeKey(name, user, new_id("script")), settings)
    hook = _Hook(Seat(agent), scope, ask)
    agent.generate_reply, agent.a_generate_reply = hook.generate_reply, hook.a_generate_reply


class _ScriptScope:
    """A script's turns, in one scope. None is ever stored open, so no inbox offers it and no server runs it."""

    def __init__(self, key: ScopeKey, settings: Settings) -> None:
        self._database = Database(settings.database_url, settings.database_timeout)
        weakref.finalize(self, self._database.close)
        self._repository = ThreadRepository(self._database, Ledger(settings.signing_key), None, 0)
        self._key = key
        self._lock = threading.Lock()
        migrate(self._database)
        restores.notice(self._database, self._repository, [key.agent])
        with self._database.writing() as connection:
            self._repository.ledger.check(connection, [key.agent])

    def claim(self, turn: Call, answer: Answer, tools: turns.Tools) -> Call:
        """Record the answer, and start the turn. If this raises `InvalidAnswer` or `Halted`, nothing is stored."""
        with self._changing() as scope:
            scope.add(replace(turn, shown=True))
            person, signature = User(self._key.owner), turns.TurnSignature(tools)
            scope.decide(resolver.resolve_one(scope, scope.calls[turn.id], answer, signature, person))
            # A halted tool stops only an approval. A halted agent stops the script whatever the answer is.
            approved = turn if scope.calls[turn.id].authorised else None
            if halt := halts.in_force(scope.halts, self._key.agent, approved):
                raise halt.error()
            return scope.apply(turn.id, Event.START, attempts=1)

    def end(self, turn: Call, end: CallEnd) -> None:
        with self._changing() as scope:
            scope.end_call(turn.id, end)

    @contextmanager
    def _changing(self) -> Iterator[Scope]:
        with self._lock:
            with self._database.reading() as connection:
                before = self._repository.read(connection, self._key)
            after = before.draft(before.now)
            yield after
            with self._database.writing() as connection:
                self._repository.write(connection, before, after)


@dataclass(slots=True)
class _Ending:
    """How a claimed turn ended. Until `_acting` says otherwise, its outcome is unknown."""

    reply: Json = None
    end: CallEnd = _LOST


class _Hook:
    """Stands in for an agent's two ways to reply, and deals with the turns that its seat raises."""

    def __init__(self, seat: Seat, scope: _ScriptScope, ask: Ask | None) -> None:
        self._seat = seat
        self._scope = scope
        self._ask = ask
        self._generate, self._a_generate = seat.agent.generate_reply, seat.agent.a_generate_reply

    def generate_reply(self, messages: Any = None, sender: Any = None, *args: Any, **options: Any) -> Any:
        try:
            return self._generate(messages, sender, *args, **options)
        except Asked as raised:
            asked = raised
        history = self._history(messages, sender)
        turn = self._open(history)
        if not isinstance(turn, Call):
            return turn
        claimed = None
        while claimed is None:
            shown = turn.arguments["message"]
            said = self._ask(shown) if self._ask else self._seat.ask(asked.prompt, **asked.options)
            claimed = self._claim(turn, said)
        ending = _Ending()
        try:
            with self._acting(claimed, history, sender, ending) as again:
                if again:
                    ending.reply = self._generate(**again)
        finally:
            self._scope.end(claimed, ending.end)
        return ending.reply

    async def a_generate_reply(
        self, messages: Any = None, sender: Any = None, *args: Any, **options: Any
    ) -> Any:
        try:
            return await self._a_generate(messages, sender, *args, **options)
        except Asked as raised:
            asked = raised
        history = self._history(messages, sender)
        turn = self._open(history)
        if not isinstance(turn, Call):
            return turn
        claimed = None
        while claimed is None:
            shown = turn.arguments["message"]
            said = self._ask(shown) if self._ask else self._seat.a_ask(asked.prompt, **asked.options)
            claimed = await asyncio.to_thread(
                self._claim, turn, await said if inspect.isawaitable(said) else said
            )
        ending = _Ending()
        try:
            with self._acting(claimed, history, sender, ending) as again:
                if again:
                    ending.reply = await self._a_generate(**again)
        finally:
            await asyncio.to_thread(self._scope.end, claimed, ending.end)
        return ending.reply

    def _history(self, given: list[JsonObject] | None, sender: Conversable) -> list[JsonObject]:
        history: list[JsonObject] = self._seat.agent.chat_messages[sender] if given is None else given
        return history or [{"content": ""}]

    def _open(self, history: list[JsonObject]) -> Call | JsonObject:
        """The turn; or, for a message that is not fit to show, the reply that says why."""
        try:
            return turns.open_turn(history[-1], self._seat.tools, Rules())
        except InvalidValue as error:
            return messages.reported(history[-1], outcomes.invalid(f"{error}."))

    def _claim(self, turn: Call, said: Json) -> Call | None:
        """None if a person must be asked again. A function would only give the same answer, so that raises."""
        answer = Answer(content=said) if isinstance(said, str) else Answer(payload=said)
        try:
            return self._scope.claim(turn, answer, self._seat.tools)
        except InvalidAnswer as error:
            if self._ask:
                raise
            print(ascii(str(error))[1:-1], file=sys.stderr)
            return None

    @contextmanager
    def _acting(
        self, turn: Call, history: list[JsonObject], sender: Conversable, ending: _Ending
    ) -> Iterator[dict[str, Any]]:
        """Gives the options for a reply that goes ahead, if one does. If that raises, its outcome stays unknown."""
        plan = self._seat.plan(turn, history, sender)
        with self._seat.attempting(turn) as attempt:
            yield plan.options
        if plan.options:
            ending.end = attempt.end(ending.reply)
            ending.reply = turns.annotated(turn, ending.reply)
        else:
            ending.end, ending.reply = CallEnd(Event.SUCCEED, plan.result), plan.reply
