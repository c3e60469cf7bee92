"""What a run has shown and not yet stored: all that a follower needs, beside the thread, to join it."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from pausepoint.conversation.following.entries import Shown
from pausepoint.conversation.thread import Thread
from pausepoint.core.lifecycle import Status
from pausepoint.engines import protocol as deltas


class Preview:
    """Its size is that of one step's text and the latest of each kind of progress, however long the run."""

    def __init__(self, lease: str | None = None) -> None:
        self.lease = lease
        self.state: deltas.State | None = None
        # The deltas of the step so far, in order, each with the pieces of text that were added to it.
        self._step: dict[Hashable, tuple[Any, list[str]]] = {}
        # Who was at work when the step began.
        self._member: deltas.Enter | None = None
        self._open_steps: list[deltas.StepStarted] = []
        self._activities: dict[str, deltas.Activity] = {}

    def add(self, delta: object) -> None:
        match delta:
            case deltas.Text() | deltas.Reasoning() | deltas.CallArguments():
                target = delta.call_id if isinstance(delta, deltas.CallArguments) else delta.message_id
                if target not in self._step:
                    self._step[target] = (delta, [])
                self._step[target][1].append(delta.text)
            case (
                deltas.CallStart()
                | deltas.Finished()
                | deltas.Enter()
                | deltas.Leave()
                | deltas.ResponseEnd()
            ):
                self._step[len(self._step)] = (delta, [])
            case deltas.State():
                self.state = delta
            case deltas.StepStarted():
                self._open_steps.append(delta)
            case deltas.StepFinished(name) if deltas.StepStarted(name) in self._open_steps:
                self._open_steps.remove(deltas.StepStarted(name))
            case deltas.Activity(message_id):
                self._activities[message_id] = delta

    def forget_stored(self, before: Thread, after: Thread) -> None:
        """Drop what this commit has stored or taken back."""
        tool_ended = any(
            call.tool.takes_context and after.calls[call.id].status is not Status.RUNNING
            for call in before.having(Status.RUNNING)
        )
        if tool_ended or after.progress.state is not before.progress.state:
            self.state = None
        # A step's messages are stored together, at the end of the conversation.
        said = {delta.message_id for delta, _ in self._step.values() if hasattr(delta, "message_id")}
        if not said or any(message["id"] in said for message in reversed(after.messages)):
            for delta, _ in self._step.values():
                if isinstance(delta, deltas.Enter):
                    self._member = delta
                elif isinstance(delta, deltas.Leave) and self._member:
                    self._member = without_member(self._member, delta.delegation)
            self._step = {}

    def deltas(self) -> list[Shown]:
        """As few deltas as have the same effect."""
        step = [
            replace(delta, text="".join(pieces)) if pieces else delta for delta, pieces in self._step.values()
        ]
        return [
            *(delta for delta in (self.state, self._member) if delta is not None),
            *step,
            *self._open_steps,
            *self._activities.values(),
        ]


def without_member(chain: deltas.Enter, delegation: str) -> deltas.Enter | None:
    """The members who are still at work once this one has left."""
    if delegation not in chain.delegations:
        return chain
    depth = chain.delegations.index(delegation)
    return deltas.Enter(chain.delegations[:depth], chain.names[:depth]) if depth else None
