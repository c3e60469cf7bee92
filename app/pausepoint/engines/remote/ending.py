"""What the end of a remote's run leaves: pauses, and calls that got no result."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pausepoint import jsonvalue
from pausepoint.core import outcomes
from pausepoint.core.lifecycle import Event, Status
from pausepoint.engines import protocol as out
from pausepoint.engines.protocol import Delta
from pausepoint.engines.remote import questions
from pausepoint.engines.remote.connection import Malformed, RemoteError
from pausepoint.engines.remote.options import RemoteOptions
from pausepoint.engines.remote.questions import RemoteQuestion
from pausepoint.engines.remote.reading import field, maybe, shallow
from pausepoint.engines.remote.relay import RemoteRun
from pausepoint.engines.remote.stored import AnswerShape, Draft, Origin
from pausepoint.jsonvalue import JsonObject
from pausepoint.models.protocol import Notice

FORWARDED = "Forwarded: the remote agent has the answer, and has reported no result for it."


class Ending:
    """Reads a remote run's last event into the questions that it asks and the calls that it left."""

    def __init__(
        self, event: JsonObject, relay: RemoteRun, options: RemoteOptions, tools: Mapping[str, JsonObject]
    ) -> None:
        self._relay = relay
        self._options = options
        self._tools = tools
        outcome = maybe(event, "outcome", dict) or {"type": "success"}
        self.kind = field(outcome, "type", str)
        if self.kind not in ("success", "interrupt", "cancelled"):
            raise Malformed("the run's outcome is of an unknown type")
        self.result = shallow(event.get("result"), "the run's result")
        interrupts = (
            field(outcome, "interrupts", list) if self.kind == "interrupt" else relay.custom_interrupts
        )
        if self.kind == "interrupt" and not interrupts:
            raise Malformed("the run was interrupted with no interrupt")
        self.interrupted = bool(interrupts)
        self.questions = self._asked(shallow(interrupts, "an interrupt"))
        if self.kind != "cancelled":
            self.questions += self._left_open()

    def deltas(self) -> Iterator[Delta]:
        """Raises if an approved call should have had a result, which leaves its outcome unknown."""
        for call in self._relay.awaited:
            if call.status is not Status.RUNNING:
                continue
            origin = Origin.of(call)
            owes_result = origin.call_id and origin.interrupt_id and not self.interrupted
            if owes_result or self.kind == "cancelled":
                raise RemoteError(f"The remote agent ended its run with no result for {call.name}.")
            yield out.Outcome(call.id, FORWARDED, Event.RETURN)
        if not self.interrupted:
            yield from self._unclaimed()

    def _asked(self, interrupts: list[JsonObject]) -> list[RemoteQuestion]:
        ids = [field(interrupt, "id", str) for interrupt in interrupts]
        if len(set(ids)) < len(ids):
            raise Malformed("two interrupts have one id")
        known = {
            origin.call_id: Draft(
                origin.call_id, call.name, origin.message_id, jsonvalue.dumps(call.final_arguments)
            )
            for call in self._relay.awaited
            if (origin := Origin.of(call)).call_id and origin.message_id
        }
        # Two interrupts may be about one call.
        known |= self._relay.drafts
        asked = [q for interrupt in interrupts for q in questions.read(interrupt, self._relay.drafts, known)]
        if len({question.origin.channel for question in asked}) > 1:
            raise Malformed("its interrupts are of different dialects")
        if len(ids) > 1 and not all(ids):
            raise Malformed("one of several interrupts has no id")
        return asked

    def _left_open(self) -> list[RemoteQuestion]:
        """Pauses in message style."""
        options, drafts = self._options, self._relay.drafts
        asked = []
        for draft in list(drafts.values()):
            if draft.name in options.confirm and not self.interrupted:
                asked.append(questions.about(drafts.pop(draft.id), Origin(shape=AnswerShape.ACCEPTED)))
            elif name := self._client_name(draft.name):
                origin = Origin(shape=AnswerShape.RESULT, name=draft.name)
                asked.append(replace(questions.about(drafts.pop(draft.id), origin), name=name))
        return asked

    def _client_name(self, name: str) -> str | None:
        if name in self._options.external:
            return name
        # Without `confirm` the names were not kept apart, so this could be a gated tool of agno's own.
        ambiguous = self._relay.is_agno and not self._options.confirm
        return None if ambiguous or name not in self._tools else str(self._tools[name]["name"])

    def _unclaimed(self) -> Iterator[Delta]:
        relay = self._relay
        on_record = {Origin.of(call).call_id for call in relay.awaited}
        for draft in relay.drafts.values():
            if draft.id in on_record:
                continue
            yield from relay.show(
                draft, Origin(shape=AnswerShape.UNCLAIMED), Status.FAILED, outcomes.NO_RESULT
            )
            if self.kind != "cancelled":
                yield Notice(
                    f"The remote agent left {draft.name} without a result. If it waits for an approval, list it "
                    "in confirm; if for the client, in external."
                )
        relay.drafts.clear()
