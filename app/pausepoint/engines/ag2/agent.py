"""`AG2Agent`, as users declare it."""

import inspect
from collections.abc import Iterable
from importlib.util import find_spec

from pausepoint.agents import calling
from pausepoint.engines.ag2.engine import AG2Engine, seat_of
from pausepoint.engines.ag2.pair import Build, Pair
from pausepoint.engines.ag2.turns import TurnSignature
from pausepoint.engines.protocol import Engine, EngineAgent
from pausepoint.errors import ConfigurationError
from pausepoint.pauses.call import Call, Kind, Rules
from pausepoint.pauses.resolver import Signature


class AG2Agent(EngineAgent):
    """Serves a chat between two AG2 agents. Each time that one asks for human input, the run pauses.

    `build` returns new agents at each call: the user's proxy, then the assistant. docs/ag2.md has the rest.
    """

    def __init__(
        self,
        name: str,
        build: Build,
        *,
        description: str = "",
        approvers: Iterable[str] = (),
        quorum: int = 1,
        expires_in: float | None = None,
        max_steps: int = 100,
    ) -> None:
        super().__init__(name, description)
        if not callable(build) or inspect.iscoroutinefunction(build):
            raise ConfigurationError(
                f"Agent {name}: build must be a plain function that returns two new AG2 agents."
            )
        if isinstance(approvers, str):
            raise ConfigurationError(f"Agent {name}: approvers must be a list of role names.")
        if max_steps < 1:
            raise ConfigurationError(f"Agent {name}: max_steps must be 1 or more.")
        self.rules = Rules(tuple(approvers), quorum, expires_in)
        self._build = build
        self._max_steps = max_steps

    def engine(self) -> Engine:
        return AG2Engine(self._build, self.rules, self._max_steps)

    async def signature(self, call: Call) -> Signature | None:
        if call.kind is not Kind.TURN or "side" not in call.engine_data:
            return None
        seat = seat_of(await calling.call(Pair, self._build), call)
        return None if seat is None else TurnSignature(seat.tools)

    async def start(self) -> None:
        if find_spec("autogen") is None:
            raise ConfigurationError(f'Agent {self.name} needs AG2: pip install "pausepoint[ag2]".')
