import pytest

from pausepoint import Agent
from pausepoint.models import latest_results
from pausepoint.testing import ScriptedModel, call

YES = {"approved": True}
stdio_only = pytest.mark.parametrize("fake", ["stdio"], indirect=True)
http_only = pytest.mark.parametrize("fake", ["http"], indirect=True)


def proposing(tool, arguments, *tools, name="clerk"):
    """An agent whose model answers each user message with this call, and repeats each result."""

    def respond(prompt):
        results = latest_results(prompt)
        return results[0][:500] if results else call(tool, **arguments)

    return Agent(name, model=ScriptedModel(then=respond), tools=tools)
