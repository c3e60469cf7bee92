"""Closing pauses and scheduling calls: changes to a thread's draft, which the journal then commits."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from pausepoint.ids import new_id
from pausepoint.pauses import outcomes
from pausepoint.pauses.call import Call, CancelReason, Executor, Style, User
from pausepoint.pauses.lifecycle import Event, Status
from pausepoint.pauses.thread import Ruling, Thread, cancellation


def decide(thread: Thread, rulings: Iterable[Ruling]) -> None:
    """Every route closes a pause here. The commit that follows writes the records and the claim together."""
    thread.decide(rulings)


def cancel_pauses(thread: Thread, reason: CancelReason, by: str | None) -> None:
    decide(
        thread, [cancellation(call, reason, User(by) if by else None) for call in thread.having(Status.OPEN)]
    )


def expiries(thread: Thread) -> list[Ruling]:
    return [
        Ruling(call.id, Event.EXPIRE, changes={"result": outcomes.EXPIRED})
        for call in thread.having(Status.OPEN)
        if call.expires_at is not None and call.expires_at <= thread.now
    ]


def expire(thread: Thread) -> None:
    decide(thread, expiries(thread))
    # Nobody is waiting to hear of an expiry alone: the model is told with the next message.
    decided = any(
        call.decisions and call.status not in (Status.OPEN, Status.EXPIRED) for call in thread.pending_calls
    )
    if thread.lease is None and not decided:
        thread.progress.due = False


def lose(thread: Thread, call: Call) -> None:
    thread.apply(call.id, Event.LOSE, result=outcomes.UNKNOWN, pause_id=call.pause_id or new_id("pause"))


def inherit(thread: Thread, retryable: Collection[str], *, stopped: bool) -> None:
    """Take over from a run that lost its process. Whether its functions took effect, nobody can know."""
    for call in thread.having(Status.RUNNING):
        if call.id in retryable:
            thread.apply(call.id, Event.RETRY)
        else:
            lose(thread, call)
    # A run that had done nothing yet is its client's to send again.
    progress = thread.progress
    if stopped or (progress.fresh and not progress.pending):
        progress.due = False


def advance(thread: Thread) -> None:
    """Start what can start, show what can be shown, and give up the lease if nothing is left to do."""
    if thread.stop_requested:
        unasked = [call for call in thread.having(Status.CLAIMED) if call.kind is None]
        decide(thread, [cancellation(call, CancelReason.CANCELLED) for call in unasked])
        if not any(call.shown for call in thread.having(Status.OPEN)):
            cancel_pauses(thread, CancelReason.SUPERSEDED, None)
    for call in thread.having(Status.CLAIMED):
        shares_state = call.tool.takes_context and any(
            other.tool.takes_context for other in thread.having(Status.RUNNING)
        )
        if call.executor is Executor.SERVER and not shares_state:
            _start(thread, call)
    if thread.having(Status.RUNNING):
        return
    if pauses := thread.having(Status.OPEN):
        _present(thread, pauses)
        thread.lease = None
        return
    if thread.stop_requested:
        thread.progress.due = False
    # An engine is handed all of a step's decisions together, and even a stopped run hands them over.
    for call in thread.having(Status.CLAIMED):
        _start(thread, call)
    if not thread.progress.due and not thread.having(Status.RUNNING):
        thread.lease = None


def _start(thread: Thread, call: Call) -> None:
    thread.apply(call.id, Event.START, attempts=call.attempts + 1, shown=True)


def _present(thread: Thread, pauses: list[Call]) -> None:
    """One run presents one style, and interrupts come first."""
    for call in [call for call in pauses if call.style is Style.INTERRUPT] or pauses:
        if not call.shown:
            thread.calls[call.id] = replace(call, shown=True)
