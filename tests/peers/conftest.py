import os
from contextlib import ExitStack

import pytest

from tests.peers.environments import PEERS
from tests.peers.servers import ModelServer, PeerServer


@pytest.fixture
def database_url(tmp_path):
    """The database makes no difference to a peer."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture(scope="session")
def start_peer(tmp_path_factory):
    """Starts a peer once, for all the tests that use it."""
    started = {}
    with ExitStack() as processes:
        model = processes.enter_context(ModelServer(tmp_path_factory.mktemp("model")))

        def start(name, app=None):
            if not PEERS[name].installed:
                pytest.skip(f"{name} is not installed: run python -m tests.peers.environments {name}")
            if (name, app) not in started:
                server = PeerServer(PEERS[name], model, tmp_path_factory.mktemp(name), app=app)
                started[name, app] = processes.enter_context(server)
            return started[name, app]

        yield start


@pytest.fixture(params=list(PEERS))
def peer(request, start_peer):
    return start_peer(request.param)


@pytest.fixture
def order():
    """One that no other test refunds."""
    return os.urandom(4).hex()
