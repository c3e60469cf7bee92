import json

import pytest

from tests.agents.mcp.fake import Fake


@pytest.fixture
def database_url(tmp_path):
    """Nothing here depends on the kind of database."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def fake(tmp_path):
    return Fake(tmp_path / "fake")


@pytest.fixture
def shop(fake):
    """The end of a file: a server with the tools refund, lookup and peek."""
    return f'\n[mcp.shop]\ncommand = {json.dumps(fake.command)}\nallow = ["lookup"]\n'
