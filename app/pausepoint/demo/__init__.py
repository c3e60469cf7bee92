"""The built-in agents, written with the public API alone."""

from pausepoint import BaseAgent, Settings
from pausepoint.demo import assistant


def demo_agents(settings: Settings) -> list[BaseAgent]:
    """They use the offline model unless a real one is set. The first answers at `/agui`."""
    offline = settings.model is None
    return [assistant.build(offline)]
