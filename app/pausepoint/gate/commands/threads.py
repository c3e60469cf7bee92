"""What a person can do to a pause or a thread without a run request.

Each command loads the thread, changes a draft and commits it, and starts over if someone else committed first.
"""

from contextlib import suppress
from functools import partial
from typing import Literal

from pausepoint.agents.toolbox import Toolbox
from pausepoint.conversation.run import carry_on
from pausepoint.conversation.thread import Thread, ThreadKey, cancellation
from pausepoint.core import resolver
from pausepoint.core.answers import Answer
from pausepoint.core.call import Call, CancelReason, Executor, Finding
from pausepoint.core.lifecycle import Status
from pausepoint.core.rules import User
from pausepoint.errors import AlreadyDecided, Busy, NotAnApprover, NotFound
from pausepoint.gate.decisions import Decisions
from pausepoint.gate.recovery import load_in_order
from pausepoint.gate.repeats import with_repeats
from pausepoint.gate.services import Services
from pausepoint.store import inbox
from pausepoint.store.inbox import Listed
from pausepoint.store.threads import Stale

_NO_PAUSE = "There is no such pause."


class Commands:
    """The inbox's and the thread routes' way into the core."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._repository = services.repository

    async def thread(self, key: ThreadKey) -> Thread:
        self._services.catalog.agent(key.agent)
        return await with_repeats(self._services.database, _existing(await self._repository.load(key)))

    async def pause(self, pause_id: str, user: User, *, admin: bool = False) -> tuple[Thread, Call]:
        """A pause with its thread, for its owner, for those who decide it, and for admins."""
        key, call = await self._find(pause_id)
        if not (admin or call.may_see(user, key.owner)):
            raise NotFound(_NO_PAUSE)
        thread = await self._repository.load(key)
        return thread, _call_in(thread, call.id)

    async def answer(self, pause_id: str, answer: Answer, user: User, *, admin: bool = False) -> Listed:
        """Returns once the decision is on record, and the run goes on by itself. An admin may cancel any pause."""
        key, found = await self._find(pause_id)
        while True:
            thread = await load_in_order(self._services, key, must_run=False)
            call = _call_in(thread, found.id)
            if admin and answer.cancels(call):
                is_open = call.status is Status.OPEN
                rulings, cleared = [cancellation(call, CancelReason.CANCELLED, user)] if is_open else [], None
            else:
                rulings, cleared = await Decisions(self._services, thread, user).on_pause(call, answer)
            if not rulings and (answer.cancels(call) or not _awaits_model(thread, call)):
                return Listed(key, call)
            secrets = {ruling.call_id: ruling.secrets for ruling in rulings if ruling.secrets}
            if secrets and thread.lease is not None:
                # A secret cannot be left in the database for the run that holds the thread.
                await self._wait(thread, user)
                await load_in_order(self._services, key)
                continue
            draft = self._repository.draft(thread)
            draft.decide(rulings)
            draft.resume_work()
            with suppress(Stale):
                call = (await carry_on(self._services, thread, draft, cleared, secrets)).calls[call.id]
                if call.cancel_reason is CancelReason.STALE:
                    raise resolver.stale(call)
                return Listed(key, call)

    async def settle(
        self,
        pause_id: str,
        outcome: Literal["succeeded", "failed"],
        note: str,
        user: User,
        *,
        admin: bool = False,
    ) -> Listed:
        """Record what really became of a call whose outcome is unknown. An admin may do so for any call."""
        key, found = await self._find(pause_id)
        while True:
            thread = await load_in_order(self._services, key, must_run=False)
            call = _call_in(thread, found.id)
            if user.id == key.owner and not self._owner_may_settle(key):
                raise NotAnApprover("A toolbox's caller may not record the outcome of its own call.")
            if not self.may_settle(key, call, user, admin=admin):
                raise NotAnApprover(
                    "Only someone who may decide this call, or an admin (PAUSEPOINT_ADMIN_ROLE), may settle it."
                )
            if any((f.by, f.outcome, f.detail) == (user.id, outcome, note) for f in call.findings):
                return Listed(key, call)
            if not call.may_be_settled:
                raise AlreadyDecided(f"The outcome of {call.name} is not unknown: the call is {call.status}.")
            draft = self._repository.draft(thread)
            finding = Finding(outcome=outcome, at=draft.now, by=user.id, name=user.name, detail=note)
            settled = draft.add_finding(call.id, finding)
            with suppress(Stale):
                if call.status is Status.OPEN:
                    # As after an expiry, no model is called, and any pause that waited behind it is shown.
                    draft.pass_time(())
                    await carry_on(self._services, thread, draft)
                else:
                    await self._repository.commit(thread, draft)
                return Listed(key, settled)

    async def cancel(self, key: ThreadKey, by: User | None = None) -> Thread:
        """Stop the thread's run and cancel its open pauses. What was approved still runs."""
        while True:
            thread = _existing(await load_in_order(self._services, key, must_run=False))
            draft = self._repository.draft(thread)
            draft.cancel(by or thread.owner)
            with suppress(Stale):
                return await carry_on(self._services, thread, draft)

    async def delete(self, key: ThreadKey) -> None:
        """Delete the conversation. A call whose outcome is unknown stays in the inbox until it is settled."""
        while True:
            thread = _existing(await load_in_order(self._services, key))
            about_to_run = thread.lease and any(
                c.executor is Executor.SERVER for c in thread.having(Status.CLAIMED)
            )
            if thread.having(Status.RUNNING) or about_to_run:
                raise Busy("A tool is running in this thread. Delete it once the tool has finished.")
            if thread.lease is not None:
                await (self._wait(thread, thread.owner) if thread.stop_requested else self.cancel(key))
                continue
            draft = self._repository.draft(thread)
            draft.delete()
            with suppress(Stale):
                return await self._repository.commit(thread, draft)

    def may_settle(self, key: ThreadKey, call: Call, user: User, *, admin: bool) -> bool:
        """Whether the user would be let to record this call's outcome, if that were unknown."""
        if user.id == key.owner and not self._owner_may_settle(key):
            return False
        # Settling frees its basis. A policy's limits hold against the owner, so the owner must not be able to do that.
        guards_limit = not (call.pause or call.approvers or call.caller) and call.basis is not None
        if guards_limit and self._services.settings.authenticates:
            return admin
        return admin or call.may_decide(user, key.owner)

    def _owner_may_settle(self, key: ThreadKey) -> bool:
        """A toolbox's caller could otherwise call an unknown call failed, and so clear the way for a repeat."""
        agent, authenticated = self._services.catalog.agent(key.agent), self._services.settings.authenticates
        return not (isinstance(agent, Toolbox) and agent.deciders(authenticated=authenticated).approvers)

    async def _wait(self, thread: Thread, user: User) -> None:
        with self._services.limits.waiting(user.id):
            await self._repository.wait_for_change(thread)

    async def _find(self, pause_id: str) -> Listed:
        find = partial(inbox.find, pause_id=pause_id)
        found = await self._services.database.read(find) if pause_id.isprintable() else None
        if found is None or found.key.agent not in self._services.catalog.agents:
            raise NotFound(_NO_PAUSE)
        return found


def _awaits_model(thread: Thread, call: Call) -> bool:
    """The model call that was to read this call's result failed, and nobody is making it again."""
    idle = thread.lease is None and not thread.having(Status.OPEN)
    return idle and thread.owes_step and call.id in thread.progress.pending


def _existing(thread: Thread) -> Thread:
    if thread.revision is None or thread.progress.deleted:
        raise NotFound("There is no such thread.")
    return thread


def _call_in(thread: Thread, call_id: str) -> Call:
    if call_id not in thread.calls:
        raise NotFound(_NO_PAUSE)
    return thread.calls[call_id]
