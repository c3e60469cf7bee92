from contextlib import closing

import pytest

from pausepoint.audit import keys
from pausepoint.store.database import Database
from pausepoint.store.migrate import migrate
from tests.audit.desk import Desk


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        migrate(database)
        yield database


@pytest.fixture
def desk(database):
    return Desk(database).start()


@pytest.fixture
def signing_key():
    return keys.generate()
