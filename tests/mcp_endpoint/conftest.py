import pytest


@pytest.fixture
def database_url(tmp_path):
    """The endpoint has no storage of its own."""
    return f"sqlite:///{tmp_path}/pausepoint.db"
