import pytest

from tests.support.browser import browser, chromium  # noqa: F401
from tests.support.oidc import Provider


@pytest.fixture(scope="session")
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def database_url(tmp_path):
    """Signing in does not touch the database."""
    return f"sqlite:///{tmp_path}/pausepoint.db"
