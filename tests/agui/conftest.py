import pytest

from pausepoint import testing
from tests.support.server import Server
from tests.support.shop import Shop


@pytest.fixture(scope="module")
def sqlite_server():
    with testing.serve(Shop().agent) as client, Server(client.url, "shop", None, None) as server:
        yield server
