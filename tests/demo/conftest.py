import pytest

from pausepoint import Settings, testing
from pausepoint.demo import demo_agents
from tests.support.server import Server


@pytest.fixture(scope="module")
def demo():
    """All the demo agents on the offline model."""
    agents = demo_agents(Settings(model=None, _env_file=None))
    with testing.serve(*agents) as client, Server(client.url, None, None, None) as server:
        yield server
