"""What a person can do to a pause or a thread without a run request."""

from functools import partial
from typing import Literal

from pausepoint.errors import AlreadyDecided, Busy, NotAnApprover, NotFound
from pausepoint.pauses import outcomes, resolver
from pausepoint.pauses.answers import Answer
from pausepoint.pauses.call import Call, CancelReason, Executor, Finding, User
from pausepoint.pauses.lifecycle import Event, Status
from pausepoint.pauses.thread import Thread, ThreadKey
from pausepoint.runs import decide
from pausepoint.runs.services import Services
from pausepoint.runs.unattended import act, with_thread
from pausepoint.store import inbox
from pausepoint.store.inbox import Listed
from pausepoint.store.threads import Stale

_NO_PAUSE = "There is no such pause."


class Desk:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def thread(self, key: ThreadKey) -> Thread:
        self._services.catalog.agent(key.agent)
        return _existing(await self._services.journal.load(key))

    async def pause(self, pause_id: str, user: User) -> tuple[Thread, Call]:
        """A pause with its thread, for its owner or for someone who may decide it."""
        key, call = await self._find(pause_id)
        if user.id != key.owner and not call.may_decide(user, key.owner):
            raise NotFound(_NO_PAUSE)
        thread = await self._services.journal.load(key)
        return thread, _call_in(thread, call.id)

    async def answer(self, pause_id: str, answer: Answer, user: User) -> Listed:
        """Returns once the decision is on record. The run goes on by itself."""
        services = self._services
        key, listed = await self._find(pause_id)
        agent = services.catalog.agent(key.agent)

        async def attempt(thread: Thread) -> Listed:
            call = _call_in(thread, listed.id)
            checks = call.status is Status.OPEN and resolver.needs_signature(call, answer, user, key.owner)
            rulings = resolver.resolve_one(
                thread, call, answer, await agent.signature(call) if checks else None, user
            )
            secrets = {ruling.call_id: ruling.secrets for ruling in rulings if ruling.secrets}
            if secrets and thread.lease is not None:
                # A secret cannot be left in the database for the run that holds the thread.
                await services.journal.wait_for_release(thread)
                raise Stale

            def change(draft: Thread) -> None:
                decide.decide(draft, rulings)
                draft.progress.due = True

            if rulings or (not answer.cancels(call) and _awaits_model(thread, call)):
                thread = await act(services, agent, thread, change, secrets)
            return Listed(key, thread.calls[call.id])

        return await with_thread(services, key, attempt)

    async def settle(
        self, pause_id: str, outcome: Literal["succeeded", "failed"], note: str, user: User
    ) -> Listed:
        """Record what really became of a call whose outcome is unknown."""
        key, listed = await self._find(pause_id)

        async def attempt(thread: Thread) -> Listed:
            call = _call_in(thread, listed.id)
            if not call.may_decide(user, key.owner):
                raise NotAnApprover("Only someone who may decide this call may record its outcome.")
            if any((f.by, f.outcome, f.detail) == (user.id, outcome, note) for f in call.findings):
                return Listed(key, call)
            if call.status is not Status.UNKNOWN:
                raise AlreadyDecided(f"The outcome of {call.name} is not unknown: the call is {call.status}.")

            def change(draft: Thread) -> None:
                finding = Finding(outcome=outcome, at=draft.now, by=user.id, detail=note)
                event = Event.SETTLE_SUCCEEDED if outcome == "succeeded" else Event.SETTLE_FAILED
                draft.apply(
                    call.id,
                    event,
                    by=user.id,
                    findings=(*call.findings, finding),
                    result=outcomes.settled(finding),
                )

            return Listed(key, (await self._services.amend(thread, change)).calls[call.id])

        return await with_thread(self._services, key, attempt)

    async def cancel(self, key: ThreadKey) -> Thread:
        """Stop the thread's run and cancel its open pauses. What was approved still runs."""

        def change(draft: Thread) -> None:
            decide.cancel_pauses(draft, CancelReason.CANCELLED, key.owner)
            draft.stop_lease, draft.progress.due = draft.lease, False

        async def attempt(thread: Thread) -> Thread:
            return await act(
                self._services, self._services.catalog.agent(key.agent), _existing(thread), change
            )

        return await with_thread(self._services, key, attempt)

    async def delete(self, key: ThreadKey) -> None:
        journal = self._services.journal

        async def attempt(thread: Thread) -> None:
            claimed = _existing(thread).having(Status.CLAIMED)
            if thread.having(Status.RUNNING) or any(call.executor is Executor.SERVER for call in claimed):
                raise Busy("A tool is running in this thread. Delete it once the tool has finished.")
            if thread.lease is not None:
                if not thread.stop_requested:
                    await self.cancel(key)
                await journal.wait_for_release(thread)
                raise Stale
            await journal.commit(thread, journal.draft(thread, _close_for_good), delete=True)

        await with_thread(self._services, key, attempt)

    async def _find(self, pause_id: str) -> Listed:
        found = (
            await self._services.database.read(partial(inbox.find, pause_id=pause_id))
            if pause_id.isprintable()
            else None
        )
        if found is None or found.key.agent not in self._services.catalog.agents:
            raise NotFound(_NO_PAUSE)
        return found


def _close_for_good(thread: Thread) -> None:
    decide.cancel_pauses(thread, CancelReason.THREAD_DELETED, thread.key.owner)
    for call in thread.having(Status.CLAIMED):
        thread.apply(call.id, Event.FAIL, result=outcomes.cancelled(CancelReason.THREAD_DELETED))


def _awaits_model(thread: Thread, call: Call) -> bool:
    """The model call that was to read this call's result failed, and nobody is making it again."""
    idle = thread.lease is None and not thread.having(Status.OPEN)
    return idle and thread.progress.due and call.id in thread.progress.pending


def _existing(thread: Thread) -> Thread:
    if thread.revision is None:
        raise NotFound("There is no such thread.")
    return thread


def _call_in(thread: Thread, call_id: str) -> Call:
    if call_id not in thread.calls:
        raise NotFound(_NO_PAUSE)
    return thread.calls[call_id]
