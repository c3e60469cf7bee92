import pytest

from tests.production import bank
from tests.production.steps import AGENTS


@pytest.fixture
def replica(spawn, database_url, skip_migrations):
    """Starts the bank as a process, with a short lease."""

    def start(*args, **env):
        skip_migrations()
        return spawn(
            AGENTS, *args, **{"PAUSEPOINT_DATABASE_URL": database_url, "PAUSEPOINT_LEASE_SECONDS": 0.4} | env
        )

    return start


@pytest.fixture
def successor(serve):
    """Starts the bank in this process, on the same database. It sweeps often."""
    return lambda **replaced: serve(bank.agent(**replaced), lease_seconds=0.8)
