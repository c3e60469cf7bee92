"""Calls to a toolbox. Each has a thread of its own with no conversation, and is otherwise an ordinary call."""

import asyncio
import hashlib
import hmac
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pausepoint import jsonvalue
from pausepoint.agents.toolbox import Toolbox
from pausepoint.conversation.run import carry_on
from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.core import halts, outcomes
from pausepoint.core.call import Call, Caller, CancelReason, Content
from pausepoint.core.lifecycle import UNFINISHED, Status
from pausepoint.core.rules import User
from pausepoint.core.views import present
from pausepoint.engines.proposals import propose_call
from pausepoint.errors import InvalidRequest, KeyReused, NotFound, Unavailable
from pausepoint.gate.commands.threads import Commands
from pausepoint.gate.judging import CallGate
from pausepoint.gate.services import Services
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.store import call_keys
from pausepoint.store.call_keys import Receipt
from pausepoint.store.threads import Stale


@dataclass(frozen=True, slots=True, kw_only=True)
class CallState:
    """A toolbox call as its caller sees it. Once its thread is gone, only its id and status are left."""

    id: str
    status: Status
    created_at: float
    tool: str | None = None
    # When its pause was decided, if it had one.
    closed_at: float | None = None
    pause_id: str | None = None
    result: Content | None = None
    structured: Json = None
    # An earlier request made it.
    joined: bool = False
    # It has no key of its caller's choosing, and some request has joined it.
    was_joined: bool = False
    # It has no such key, and an identical call would join it until `deliver` has been called.
    joinable: bool = False

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    def view(self) -> JsonObject:
        return present(
            id=self.id,
            status=self.status,
            pauseId=self.pause_id,
            result=self.result,
            structured=self.structured,
        )


class ToolboxCalls:
    """Starts, reads and cancels calls for the calls routes and the MCP endpoint."""

    def __init__(self, services: Services, commands: Commands) -> None:
        self._services = services
        self._commands = commands

    async def start(
        self,
        name: str,
        tool: str,
        arguments: JsonObject,
        user: User,
        *,
        key: str | None,
        client: str | None = None,
    ) -> CallState:
        """The call that `key` names, made now if need be. With no key, a retry of a gated call joins that call."""
        toolbox, database = self._toolbox(name), self._services.database
        caller = self._caller(
            toolbox, jsonvalue.fingerprint([tool, _canonical(arguments)]), user, key, client
        )
        while True:
            receipt = await database.read(partial(call_keys.by_key, key_hash=caller.key_hash))
            # After a write of A whose result was lost, and one of B, another of A may be a retry or a new wish.
            # Joining could skip a write, and running could repeat one, so a person is asked.
            in_doubt = receipt is not None and receipt.overtaken and receipt.status not in call_keys.UNSETTLED
            if receipt and not in_doubt:
                return await self._join(name, user, receipt, caller)
            with suppress(Stale):
                return await self._make(toolbox, tool, arguments, user, caller, must_ask=in_doubt)

    async def deliver(self, state: CallState, connected: Callable[[], bool]) -> None:
        """Call this just before `state` is written to its caller. From then on, an identical call is a new one.

        It is noted beforehand, since a caller may send its next call the moment that it has this result.
        """
        if not state.joinable or state.status in call_keys.UNSETTLED or not connected():
            return
        write, note = self._services.database.write, partial(call_keys.note_delivery, call_id=state.id)
        # The caller must get its result in any case. At worst its next identical call joins, and is told so.
        with suppress(Unavailable):
            await write(partial(note, delivered=True))
            if not connected():
                await write(partial(note, delivered=False))

    async def get(self, name: str, call_id: str, user: User, *, wait: float = 0) -> CallState:
        """The call once it has ended, or as it stands after `wait` seconds or when a drain begins."""
        receipt = await self._receipt(name, call_id, user)
        if not wait or receipt.thread_id is None:
            return await self._state(name, user, receipt)
        services, key = self._services, ThreadKey(name, user.id, receipt.thread_id)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait
        with services.limits.waiting(user.id):
            while True:
                thread = await services.repository.load(key)
                state = _state_in(thread, receipt)
                if state.finished or loop.time() >= deadline or services.limits.draining:
                    return state
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await services.repository.wait_for_change(thread)

    async def cancel(self, name: str, call_id: str, user: User) -> CallState:
        """Withdraw a call that waits for a person. One that has been approved still runs."""
        receipt = await self._receipt(name, call_id, user)
        if receipt.thread_id is not None and receipt.status == Status.OPEN:
            await self._commands.cancel(ThreadKey(name, user.id, receipt.thread_id), user)
        return await self._state(name, user, receipt)

    def _caller(
        self, toolbox: Toolbox, request: str, user: User, key: str | None, client: str | None
    ) -> Caller:
        named = jsonvalue.encode([toolbox.name, user.id, key, None if key else request])
        key_hash = hashlib.sha256(named).hexdigest()
        return Caller(
            client=client,
            key_hash=key_hash,
            # Keyed, so that what outlives the call gives no way to guess the arguments.
            request_hash=hmac.new((key or "").encode(), request.encode(), "sha256").hexdigest(),
            joinable=key is None,
            idempotency_key=f"key_{key_hash[:32]}" if key else None,
            deciders=toolbox.deciders(authenticated=self._services.settings.authenticates),
        )

    async def _join(self, name: str, user: User, receipt: Receipt, caller: Caller) -> CallState:
        if not receipt.request_hash:
            raise KeyReused(
                f"This key names the call {receipt.call_id}, whose arguments have been erased, so this request "
                "cannot be compared with it. Nothing ran. Read that call by its id, or use a new key."
            )
        if receipt.request_hash != caller.request_hash:
            raise KeyReused("This key names a call with another tool or other arguments. Use a new key.")
        if caller.joinable and not receipt.joined:
            await self._services.database.write(partial(call_keys.note_joined, call_id=receipt.call_id))
        return replace(await self._state(name, user, receipt), joined=True, was_joined=caller.joinable)

    async def _make(
        self,
        toolbox: Toolbox,
        name: str,
        arguments: JsonObject,
        user: User,
        caller: Caller,
        *,
        must_ask: bool,
    ) -> CallState:
        services, tools = self._services, await toolbox.current_tools()
        if name not in tools:
            raise NotFound(f"{toolbox.name} has no tool named {name[:80]!r}. It has: {', '.join(tools)}.")
        options = tools[name].options
        gated = options.kind is not None and not options.never_asks
        if caller.joinable and not gated:
            caller = replace(caller, key_hash="", joinable=False)
        services.limits.check_capacity(user.id)
        services.functions.check(user.id)
        thread = await services.repository.load(ThreadKey(toolbox.name, user.id, new_id("thread")))
        draft = services.repository.draft(thread)
        draft.note_owner(user)
        proposed = Call(
            id=new_id("call"), message_id=new_id("msg"), name=name, arguments=arguments, caller=caller
        )
        if halt := halts.in_force(thread.halts, toolbox.name, proposed):
            raise halt.error()
        services.limits.count_new_work(user.id)
        gate = CallGate(services, toolbox)
        proposal = await propose_call(proposed, tools[name])
        judged, cleared = await gate.judge(draft, [proposal], must_ask=must_ask)
        [call] = judged if must_ask else await gate.use_grants(draft, judged)
        # Neither of these is stored, so the key is free for the corrected or repeated request.
        if call.status is Status.INVALID:
            raise InvalidRequest(
                f"Invalid arguments for {name}: {str(call.result).removeprefix(outcomes.invalid(''))}"
            )
        if call.cancel_reason is CancelReason.UNCHECKED:
            raise Unavailable(f"{name} could not be checked, so it did not run. Send the same request again.")
        if gated:
            await self._overtake(user, caller)
        draft.add(call)
        return _state_of((await carry_on(services, thread, draft, cleared)).calls[call.id])

    async def _overtake(self, user: User, caller: Caller) -> None:
        """Apart from the call's own commit, which may be shared, so that it adds no lock to that one's order."""
        database = self._services.database
        for call_id in await database.read(
            partial(call_keys.to_overtake, owner=user.id, key_hash=caller.key_hash)
        ):
            await database.write(partial(call_keys.note_overtaken, call_id=call_id))

    async def _receipt(self, name: str, call_id: str, user: User) -> Receipt:
        find = partial(call_keys.by_call, agent=self._toolbox(name).name, owner=user.id, call_id=call_id)
        receipt = await self._services.database.read(find) if call_id.isprintable() else None
        if receipt is None:
            raise NotFound("There is no such call.")
        return receipt

    async def _state(self, name: str, user: User, receipt: Receipt) -> CallState:
        if receipt.thread_id is None:
            return _state_in(None, receipt)
        return _state_in(
            await self._services.repository.load(ThreadKey(name, user.id, receipt.thread_id)), receipt
        )

    def _toolbox(self, name: str) -> Toolbox:
        toolbox = self._services.catalog.agent(name)
        if not isinstance(toolbox, Toolbox):
            raise NotFound(f"{name} is an agent, and only a toolbox's tools can be called directly.")
        return toolbox


def _state_in(thread: Thread | None, receipt: Receipt) -> CallState:
    if thread and receipt.call_id in thread.calls:
        state = _state_of(thread.calls[receipt.call_id])
    else:
        state = CallState(id=receipt.call_id, status=Status(receipt.status), created_at=receipt.created_at)
    return replace(state, was_joined=receipt.joined, joinable=receipt.undelivered)


def _state_of(call: Call) -> CallState:
    return CallState(
        id=call.id,
        status=call.status,
        created_at=call.created_at,
        tool=call.name,
        closed_at=call.closed_at,
        pause_id=call.pause_id,
        result=call.result,
        structured=call.structured,
        joinable=call.caller is not None and call.caller.joinable,
    )


def _canonical(value: Json) -> Json:
    """Clients in other languages write 10.0 as 10, and both are the same request."""
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    whole = isinstance(value, float) and value.is_integer() and jsonvalue.same(value, int(value))
    return int(value) if whole else value
