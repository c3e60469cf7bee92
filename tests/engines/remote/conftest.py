import pytest

from pausepoint import RemoteAgent
from tests.engines.remote.upstream import Upstream


@pytest.fixture
def database_url(tmp_path):
    """An engine never sees the database, so one kind will do."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def remote():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def front(serve, remote):
    """Starts a server with one agent in front of `remote`."""

    def start(*, jwt_secret=None, **options):
        settings = {"jwt_secret": jwt_secret} if jwt_secret else {}
        return serve(RemoteAgent("support", remote.url, **options), **settings)

    return start
