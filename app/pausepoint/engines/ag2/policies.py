"""Policies for an AG2 agent's tools. One turn may hold several calls, and is approved or refused as a whole."""

from collections.abc import Mapping
from dataclasses import replace

from pausepoint.agents import calling
from pausepoint.agents.context import RunContext
from pausepoint.agents.options import Policy, ToolOptions
from pausepoint.engines.ag2 import messages
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import Kind, Rules
from pausepoint.policy.results import Allow, Ask, Deny, Result


class TurnPolicies:
    """Gives each turn its options. A call with no policy of its own is asked about under the agent's rules."""

    def __init__(self, rules: Rules, policies: Mapping[str, Policy]) -> None:
        self.policies = dict(policies)
        self._plain = ToolOptions(kind=Kind.TURN, rules=rules)

    def options(self, artefact: Json) -> ToolOptions:
        if not any(call["tool"] in self.policies for call in messages.calls_in(artefact)):
            return self._plain
        return replace(self._plain, policy=self._judge, rules=Rules(expires_in=self._plain.rules.expires_in))

    async def _judge(self, ctx: RunContext, arguments: JsonObject) -> Result:
        said = [await self._judge_call(ctx, call) for call in messages.calls_in(arguments["message"])]
        if denials := [result for result in said if isinstance(result, Deny)]:
            return denials[0]
        asks = [result for result in said if isinstance(result, Ask)]
        if not asks:
            return Allow(" ".join(result.reason for result in said if isinstance(result, Allow)))
        if len(asks) == 1:
            return asks[0]
        rules = asks[0].rules
        if any(ask.rules.sequence != rules.sequence for ask in asks):
            return Deny("These calls need different approvers. Make them one at a time.")
        return Ask(
            stages=rules.sequence,
            details=[ask.details for ask in asks],
            basis=[ask.basis for ask in asks],
            expires_in=min((ask.rules.expires_in for ask in asks if ask.rules.expires_in), default=None),
        )

    async def _judge_call(self, ctx: RunContext, call: JsonObject) -> Result:
        if call["tool"] not in self.policies:
            rules = self._plain.rules
            return Ask(rules.approvers, rules.quorum, stages=rules.stages)
        said = await calling.call(self.policies[call["tool"]], ctx, call["arguments"])
        if not isinstance(said, Allow | Deny | Ask):
            raise TypeError(f"a policy must return Allow, Deny or Ask, not {type(said).__name__}")
        return said
