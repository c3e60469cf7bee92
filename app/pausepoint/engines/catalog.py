"""The agents that one server runs, each with its model and engine."""

from collections import Counter
from collections.abc import Iterable

from pausepoint.agents.agent import Agent, BaseAgent
from pausepoint.engines.protocol import Engine, EngineAgent
from pausepoint.engines.team import engine_for
from pausepoint.errors import ConfigurationError, NotFound
from pausepoint.models.protocol import Closeable, Model
from pausepoint.settings import Settings


class Catalog:
    def __init__(self, agents: Iterable[BaseAgent], settings: Settings) -> None:
        given = list(agents)
        if not given or not all(isinstance(agent, Agent | EngineAgent) for agent in given):
            raise ConfigurationError("Give a list of one or more agents to serve.")
        for name, count in Counter(agent.name for agent in given).items():
            if count > 1:
                raise ConfigurationError(f"Two agents are named {name!r}.")
        self.agents = {agent.name: agent for agent in given}
        self.first = given[0]
        self._settings = settings
        self._named_models: dict[str, Model] = {}
        self._models = {
            member: self._model_for(member)
            for agent in given
            if isinstance(agent, Agent)
            for member in agent.team()
        }

    def agent(self, name: str) -> BaseAgent:
        if name not in self.agents:
            raise NotFound(f"There is no agent named {name[:80]!r}. GET /config lists the agents.")
        return self.agents[name]

    def engine(self, agent: BaseAgent) -> Engine:
        if isinstance(agent, EngineAgent):
            return agent.engine()
        assert isinstance(agent, Agent)
        return engine_for(agent, self._models.__getitem__)

    async def start(self) -> None:
        for agent in self.agents.values():
            await agent.start()

    async def aclose(self) -> None:
        for agent in self.agents.values():
            await agent.aclose()
        for model in self._models.values():
            if isinstance(model, Closeable):
                await model.aclose()

    def _model_for(self, agent: Agent) -> Model:
        model = agent.model or self._settings.model
        if model is None:
            raise ConfigurationError(
                f"Agent {agent.name} has no model. Set PAUSEPOINT_MODEL, with OPENAI_BASE_URL and OPENAI_API_KEY "
                "as your provider needs them, or pass model= to the Agent."
            )
        if not isinstance(model, str):
            return model
        if model not in self._named_models:
            from pausepoint.models.openai import OpenAIModel

            self._named_models[model] = OpenAIModel.from_settings(self._settings, model)
        return self._named_models[model]
