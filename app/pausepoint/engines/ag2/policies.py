"""Policies for an AG2 agent's tools. A turn is approved or refused as a whole, and then runs all its calls."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pausepoint.agents import calling
from pausepoint.agents.context import RunContext
from pausepoint.agents.options import Policy, ToolOptions
from pausepoint.engines.ag2 import messages, parameters
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import Kind
from pausepoint.pauses.rules import Rules
from pausepoint.policy.results import Deny, Result

Tools = Mapping[str, Callable[..., Any]]


class TurnPolicies:
    """Gives each turn its options. A turn with no call that has a policy is asked about under the agent's rules."""

    def __init__(self, rules: Rules, policies: Mapping[str, Policy]) -> None:
        self.policies = dict(policies)
        self._rules = rules

    def options(self, artefact: Json, tools: Tools) -> ToolOptions:
        if not self._guarded(artefact):
            return ToolOptions(kind=Kind.TURN, rules=self._rules)
        rules = Rules(expires_in=self._rules.expires_in)
        return ToolOptions(kind=Kind.TURN, policy=partial(self._judge, tools), rules=rules)

    def check(self, artefact: Json, tools: Tools) -> None:
        """Raises `InvalidValue` for arguments that AG2 would convert: the policy must see what will run."""
        for call in self._guarded(artefact):
            if call["tool"] in tools:
                parameters.check(tools[call["tool"]], call["arguments"], call["tool"])

    def _guarded(self, artefact: Json) -> list[JsonObject]:
        return [call for call in messages.calls_in(artefact) if call["tool"] in self.policies]

    async def _judge(self, tools: Tools, ctx: RunContext, arguments: JsonObject) -> Result:
        call, *others = messages.calls_in(arguments["message"])
        # Nothing could check the facts again between one call of a turn and the next.
        if others:
            return Deny("Make these calls one at a time, so that each can be checked.")
        defaults = parameters.defaults(tools[call["tool"]]) if call["tool"] in tools else {}
        said: Result = await calling.call(self.policies[call["tool"]], ctx, defaults | call["arguments"])
        return said
