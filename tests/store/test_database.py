from contextlib import closing

import pytest
from sqlalchemy import text

from pausepoint.errors import ConfigurationError
from pausepoint.store.database import Database
from pausepoint.store.migrate import migrate


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("pausepoint.db", "must be sqlite:///"),
        ("mysql://localhost/shop", "must be sqlite:///"),
        ("postgresql://localhost:port/shop", "must be sqlite:///"),
        ("sqlite://", "in memory"),
        ("sqlite:///:memory:", "in memory"),
        ("sqlite:///missing/pausepoint.db", "does not exist"),
    ],
)
def test_a_url_that_cannot_work_is_refused(url, named):
    with pytest.raises(ConfigurationError, match=named):
        Database(url)


def test_a_folder_is_no_database(tmp_path):
    with pytest.raises(ConfigurationError, match="unable to open"):
        migrate(Database(f"sqlite:///{tmp_path}"))


def test_a_transaction_that_raises_writes_nothing(database):
    with database.writing() as connection:
        connection.execute(text("CREATE TABLE notes (body TEXT)"))
    with pytest.raises(KeyError), database.writing() as connection:
        connection.execute(text("INSERT INTO notes VALUES ('draft')"))
        raise KeyError
    with database.reading() as connection:
        assert connection.scalar(text("SELECT count(*) FROM notes")) == 0


def test_a_reader_sees_one_snapshot(database):
    count = text("SELECT count(*) FROM notes")
    with database.writing() as connection:
        connection.execute(text("CREATE TABLE notes (body TEXT)"))
    with database.reading() as reader:
        assert reader.scalar(count) == 0
        with database.writing() as writer:
            writer.execute(text("INSERT INTO notes VALUES ('later')"))
        assert reader.scalar(count) == 0


@pytest.mark.parametrize(("given", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_postgres_commits_are_durable_whatever_its_default(postgres, given, used):
    url = f"{postgres.url()}?options=-csynchronous_commit%3D{given}"
    with closing(Database(url)) as database, database.writing() as connection:
        assert connection.scalar(text("SHOW synchronous_commit")) == used
