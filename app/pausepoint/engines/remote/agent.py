"""A remote agent, as users declare it."""

from collections.abc import Iterable, Mapping
from typing import Any

from pausepoint.agents.tool import make_rules
from pausepoint.engines.protocol import Engine, EngineAgent
from pausepoint.pauses.call import Call
from pausepoint.pauses.resolver import Signature


class RemoteAgent(EngineAgent):
    def __init__(
        self,
        name: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        confirm: Iterable[str] = (),
        rules: Mapping[str, Mapping[str, Any]] | None = None,
        description: str = "",
        timeout: float = 300,
    ) -> None:
        super().__init__(name, description)
        self.url = url
        self.confirm = tuple(confirm)
        self.rules = {tool: make_rules(**given) for tool, given in (rules or {}).items()}

    async def signature(self, call: Call) -> Signature | None:
        raise NotImplementedError

    def engine(self) -> Engine:
        raise NotImplementedError
