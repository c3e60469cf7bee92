from contextlib import closing

import pytest

from pausepoint.audit import keys
from pausepoint.store.database import Database
from pausepoint.store.migrate import migrate
from tests.audit.scribe import Scribe


@pytest.fixture
def database(database_url, skip_migrations):
    skip_migrations()
    with closing(Database(database_url)) as database:
        migrate(database)
        yield database


@pytest.fixture
def scribe(database):
    return Scribe(database).start()


@pytest.fixture
def signing_key():
    return keys.generate()
