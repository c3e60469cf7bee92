"""The agents and toolboxes that one server has, by name."""

from collections import Counter
from collections.abc import Sequence

from pausepoint.agents.agent import BaseAgent
from pausepoint.errors import ConfigurationError, NotFound


class Roster:
    """All that the gate knows of agents. It has no need of their models or engines."""

    def __init__(self, agents: Sequence[BaseAgent]) -> None:
        for name, count in Counter(agent.name for agent in agents).items():
            if count > 1:
                raise ConfigurationError(f"Two agents are named {name!r}.")
        self.agents = {agent.name: agent for agent in agents}

    def agent(self, name: str) -> BaseAgent:
        if name not in self.agents:
            raise NotFound(f"There is no agent named {name[:80]!r}. GET /config lists the agents.")
        return self.agents[name]
