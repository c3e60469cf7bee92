"""The one gate between a proposed call and its function: allow, deny or ask.

A call is judged when it is proposed, and cleared once more if it had to wait its turn. In between, `decisions.py`
confirms its approval. Users' predicates and policies run here, never inside a transaction.
"""

import asyncio
import copy
import dataclasses
import logging
import secrets
from collections.abc import Sequence
from functools import partial

from pausepoint import jsonvalue
from pausepoint.agents import calling
from pausepoint.agents.agent import BaseAgent
from pausepoint.agents.options import Declaration, Policy, Predicate
from pausepoint.agents.tool import Tool
from pausepoint.engines.proposals import Proposal
from pausepoint.errors import (
    InvalidValue,
    ModelError,
    Overloaded,
    PausepointError,
    Unavailable,
)
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses import halts, outcomes
from pausepoint.pauses.call import Call, CancelReason, Executor, Gating, Kind
from pausepoint.pauses.copying import replace
from pausepoint.pauses.kinds import KINDS
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.recordable import check_recordable
from pausepoint.pauses.schedule import Clearance, Cleared
from pausepoint.pauses.thread import Ruling, Thread, cancellation
from pausepoint.policy import grants, results
from pausepoint.policy.results import Allow, Ask, Deny, Result
from pausepoint.runs.services import Services
from pausepoint.store import grants as stored_grants
from pausepoint.store import halts as stored_halts

log = logging.getLogger(__name__)


class OlderReplica(Unavailable):
    """This process lacks a call's tool as it was declared, and may be the old side of a rolling upgrade."""


class CallGate:
    """The gate for one agent's calls."""

    def __init__(self, services: Services, agent: BaseAgent) -> None:
        self._services = services
        self._agent = agent

    async def judge(
        self, thread: Thread, proposals: Sequence[Proposal], *, must_ask: bool = False
    ) -> tuple[list[Call], Cleared]:
        """Turn one response's proposals into calls that are CLAIMED, OPEN, DENIED or INVALID."""
        settings = self._services.settings
        if len(proposals) > settings.max_calls_per_response:
            raise ModelError(
                f"The response has more than {settings.max_calls_per_response} calls "
                "(PAUSEPOINT_MAX_CALLS_PER_RESPONSE), so none of them was made."
            )
        calls, room = [], settings.max_argument_bytes
        for proposal in proposals:
            call = replace(
                proposal.call,
                tool=replace(proposal.call.tool, gate=proposal.options.gate),
                owner_name=thread.progress.owner_name,
                replica=self._services.replica.id,
                salt=secrets.token_hex(16) if self._agent.erasable else None,
            )
            if (size := len(call.streamed or jsonvalue.encode(call.arguments))) > room:
                problem = (
                    f"The arguments of one response's calls may have {settings.max_argument_bytes:,} bytes in all "
                    "(PAUSEPOINT_MAX_ARGUMENT_BYTES); send less at a time"
                )
                calls.append(_invalid(replace(call, arguments={}, streamed=None), problem))
                continue
            room -= size
            try:
                calls.append(await self._judge(thread, call, proposal))
            except (InvalidValue, Overloaded) as error:
                calls.append(_invalid(call, str(error)))
        return calls, {
            p.call.id: Clearance(p.options.idempotent, p.call.tool.takes_context) for p in proposals
        }

    async def use_grants(self, thread: Thread, calls: Sequence[Call]) -> list[Call]:
        """Let grants answer the pauses that they cover. The commit raises `Stale` if one was spent meanwhile."""
        key = thread.key
        tools = {c.name for c in calls if c.grantable and not halts.in_force(thread.halts, key.agent, c)}
        if not tools or thread.stop_requested:
            return list(calls)
        held = await self._services.database.read(partial(stored_grants.for_thread, key=key, tools=tools))
        return grants.use(held, calls, self._services.repository.draft(thread).now)

    async def clear(self, thread: Thread, calls: Sequence[Call]) -> tuple[list[Ruling], Cleared]:
        """Check claimed calls whose turn has come. Gives the cancellations, and the calls that may start."""
        refused, cleared = [], {}
        for call in calls:
            outcome = await self._clear(thread, call)
            if isinstance(outcome, CancelReason):
                refused.append(cancellation(call, outcome))
            else:
                cleared[call.id] = clearance(call, outcome)
        return refused, cleared

    async def _clear(self, thread: Thread, call: Call) -> Declaration | CancelReason | None:
        """Why the call must not start; or else its tool, if that was looked up."""
        checks_facts = call.tool.gate is Gating.POLICY and call.authorised
        if call.executor is Executor.ENGINE and not checks_facts:
            return None
        try:
            tool = await self.declaration(call)
        except OlderReplica:
            raise
        except PausepointError:
            # Its MCP server is out of reach. The runner tries once more, or fails the call and says why.
            return CancelReason.UNCHECKED if checks_facts else None
        if tool is None:
            return CancelReason.TOOL_CHANGED
        if checks_facts and call.policy and tool.options.policy:
            overdue = self._services.functions.overdue_calls
            # A call before it that timed out is still running, and may be about to change the facts.
            if not call.tool.concurrent and not overdue.isdisjoint(thread.progress.pending):
                return CancelReason.UNCHECKED
            said = await self.consult(thread, call, tool.options.policy, call.final_arguments)
            if said is None or not results.still_holds(call.policy, said):
                return CancelReason.STALE if said else CancelReason.UNCHECKED
        return tool

    def may_be_newer(self, call: Call) -> bool:
        """Whether another process made the call after this one had started."""
        replica = self._services.replica
        return call.replica != replica.id and replica.started_at < call.created_at

    async def declaration(self, call: Call) -> Declaration | None:
        """The call's tool as it is declared now; None if it can no longer be given the call as it was made.

        Raises `OlderReplica` instead if the call may be from a newer release, whose replicas do have the tool.
        """
        declared = await self._agent.signature(call)
        if declared is not None and _same_gate(call, declared.options.gate):
            return declared
        if self.may_be_newer(call):
            raise OlderReplica(
                f"This replica does not have {call.name} as it was when the call was made; an upgrade may be under "
                "way. Send the same request again; nothing was consumed."
            )
        return None

    async def _judge(self, thread: Thread, call: Call, proposal: Proposal) -> Call:
        options = proposal.options
        if proposal.problem:
            raise InvalidValue(proposal.problem)
        if call.executor is Executor.SERVER:
            self._services.functions.check(thread.key.owner)
        elif call.executor is Executor.CLIENT and await self._is_halted(thread, call):
            result = outcomes.cancelled(CancelReason.HALTED)
            return replace(call, status=Status.CANCELLED, cancel_reason=CancelReason.HALTED, result=result)
        if options.kind is None or (
            options.predicate and not await self._asks(thread, call, options.predicate)
        ):
            return replace(call, status=Status.CLAIMED)
        if KINDS[options.kind].asks_person:
            check_recordable(call.arguments, "The arguments")
        rules, message = options.rules, options.message
        if options.policy:
            said = await self.consult(thread, call, options.policy, call.arguments)
            if said is None:
                return replace(call, status=Status.FAILED, result=outcomes.UNCHECKED)
            recorded = results.on_record(said)
            call = replace(call, policy=recorded)
            if isinstance(said, Allow):
                return replace(call, status=Status.CLAIMED)
            if isinstance(said, Deny):
                return replace(call, status=Status.DENIED, result=outcomes.denied(recorded.reason))
            rules = dataclasses.replace(said.rules, expires_in=said.rules.expires_in or rules.expires_in)
            message = said.message or message
        if call.caller and options.kind is Kind.CONFIRMATION:
            rules = rules.or_else(call.caller.deciders)
        return proposal.paused(
            call, rules, message, thread.progress.inputs.style_for(call.name, options.kind)
        )

    async def _is_halted(self, thread: Thread, call: Call) -> bool:
        """For a call that the page runs. No transaction of ours starts it, so this is the last chance to stop it."""
        in_force = await self._services.database.read(stored_halts.read)
        return halts.in_force(in_force, thread.key.agent, call) is not None

    async def _asks(self, thread: Thread, call: Call, predicate: Predicate) -> bool:
        ctx = self._services.context(thread, call.member_path).for_call(call)
        try:
            return await calling.call(predicate, ctx, jsonvalue.copy(call.arguments)) is not False
        except (Exception, asyncio.CancelledError):
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            log.exception("the predicate of %s raised, so a person is asked", call.name)
            return True

    async def consult(
        self, thread: Thread, call: Call, policy: Policy, arguments: JsonObject
    ) -> Result | None:
        """None if the policy fails. It runs apart from the request, and so knows nothing of who is answering."""
        services, owner = self._services, thread.key.owner
        ctx = services.context(thread, call.member_path).for_call(call)

        async def consult() -> Result | None:
            try:
                said = await calling.call(policy, ctx, jsonvalue.copy(arguments))
                if not isinstance(said, Allow | Deny | Ask):
                    raise TypeError(f"a policy must return Allow, Deny or Ask, not {type(said).__name__}")
                if isinstance(said, Ask):
                    check_recordable([arguments, said.details, said.basis], "its details")
                    if call.caller:
                        # A copy, since a policy may return the same object for every toolbox and agent.
                        said = copy.copy(said)
                        said.rules = said.rules.or_else(call.caller.deciders)
                return said
            except Exception:
                log.exception("the policy of %s failed", call.name)
                return None

        task = services.tasks.spawn(consult(), detached=True)
        await asyncio.wait([task], timeout=services.settings.policy_timeout)
        if task.done():
            return None if task.cancelled() else task.result()
        log.error("the policy of %s passed its time limit (PAUSEPOINT_POLICY_TIMEOUT)", call.name)
        # An async policy can be interrupted. A sync one holds its thread until it returns.
        if calling.blocks(policy):
            services.functions.count_overdue(owner, task)
        else:
            task.cancel()
        return None


def clearance(call: Call, tool: Declaration | None) -> Clearance:
    if isinstance(tool, Tool):
        return Clearance(tool.options.idempotent, tool.takes_context)
    return Clearance(idempotent=False, takes_context=call.tool.takes_context)


def _same_gate(call: Call, now: Gating) -> bool:
    """A call that was judged by a policy needs one still. One that nobody was asked about needs no new gate."""
    if call.tool.gate is Gating.POLICY:
        return now is Gating.POLICY
    return call.pause is not None or call.authorised or now in (call.tool.gate, Gating.NONE)


def _invalid(call: Call, problem: str) -> Call:
    return replace(call, status=Status.INVALID, result=outcomes.invalid(f"{problem.rstrip('.')}."))
