import pytest

from tests.agents.mcp.fake import Fake


@pytest.fixture
def database_url(tmp_path):
    """Nothing here depends on the kind of database."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture(params=["stdio", "http"])
def fake(request, tmp_path):
    with Fake(tmp_path / "fake", request.param) as fake:
        yield fake
