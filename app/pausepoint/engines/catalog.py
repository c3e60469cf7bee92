"""The agents that one server runs, each with its model and engine."""

import logging
from collections.abc import Iterable

from pausepoint.agents.agent import Agent, BaseAgent
from pausepoint.agents.roster import Roster
from pausepoint.agents.toolbox import Toolbox
from pausepoint.engines.loop import ServedModel
from pausepoint.engines.protocol import Engine, EngineAgent
from pausepoint.engines.shortening import ContextWindow
from pausepoint.engines.team import engine_for
from pausepoint.errors import ConfigurationError
from pausepoint.models.choice import NO_MODEL, model_for
from pausepoint.models.protocol import Closeable
from pausepoint.models.tools import too_many_tools
from pausepoint.settings import Settings

log = logging.getLogger(__name__)


class Catalog(Roster):
    """The agents and toolboxes by name. It starts and closes them, and makes each run's engine."""

    def __init__(self, agents: Iterable[BaseAgent], settings: Settings) -> None:
        given = list(agents)
        if not given or not all(isinstance(agent, Agent | EngineAgent | Toolbox) for agent in given):
            raise ConfigurationError("Give a list of one or more agents to serve.")
        super().__init__(given)
        # The one that `/agui` runs.
        self.first = next((agent for agent in given if not isinstance(agent, Toolbox)), given[0])
        self._settings = settings
        # By a model's name, or the identity of its object: agents that declare the same model share it.
        self._served: dict[str | int, ServedModel] = {}
        self.models = {
            member: self._model_for(member)
            for agent in given
            if isinstance(agent, Agent)
            for member in agent.team()
        }

    def engine(self, agent: BaseAgent) -> Engine:
        if isinstance(agent, EngineAgent):
            return agent.engine()
        assert isinstance(agent, Agent)
        return engine_for(agent, self.models.__getitem__)

    async def start(self) -> None:
        for agent in self.agents.values():
            await agent.start()
        for member in self.models:
            if warning := too_many_tools(member.name, len(await member.current_tools())):
                log.warning(warning)

    async def aclose(self) -> None:
        for agent in self.agents.values():
            await agent.aclose()
        for served in self._served.values():
            if isinstance(served.model, Closeable):
                await served.model.aclose()

    def _model_for(self, agent: Agent) -> ServedModel:
        declared = agent.model or self._settings.model
        if declared is None:
            raise ConfigurationError(
                f"Agent {agent.name} has no model. {NO_MODEL}; or pass model= to the Agent."
            )
        key = declared if isinstance(declared, str) else id(declared)
        if key not in self._served:
            model = model_for(declared, self._settings)
            tokens = getattr(model, "context_tokens", None) or self._settings.model_context_tokens
            self._served[key] = ServedModel(model, ContextWindow(tokens), self._settings)
        return self._served[key]
