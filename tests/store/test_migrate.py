import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from pausepoint.errors import ConfigurationError
from pausepoint.store.database import Database
from pausepoint.store.migrate import VERSION_TABLE, migrate, revisions
from pausepoint.store.tables import metadata
from tests.support.forked import pausepoint
from tests.support.process import free_port
from tests.support.waiting import together

HEAD = revisions()[-1]


def schema(connection):
    """With what Alembic's comparison passes over: primary keys, and the conditions of partial indexes."""
    inspector = inspect(connection)

    def index(found):
        options = {name: str(value) for name, value in found.get("dialect_options", {}).items()}
        return found["name"], found["column_names"], found["unique"], options

    return {
        table: (inspector.get_pk_constraint(table), [*map(index, inspector.get_indexes(table))])
        for table in inspector.get_table_names()
        if table != VERSION_TABLE
    }


def test_the_migrations_build_the_declared_tables(database):
    migrate(database)
    with database.writing() as connection:
        options = {"version_table": VERSION_TABLE, "compare_server_default": True}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
        migrated = schema(connection)
        metadata.drop_all(connection)
        metadata.create_all(connection)
        assert schema(connection) == migrated


def test_apps_in_one_process_migrate_at_the_same_moment(database_url):
    databases = [Database(url) for url in [database_url] * 4 + [f"sqlite:///{n}.db" for n in range(4)]]
    assert together(*[lambda each=each: migrate(each) for each in databases]) == [HEAD] * 8
    for each in databases:
        with each.reading() as connection:
            assert set(inspect(connection).get_table_names()) == {*metadata.tables, VERSION_TABLE}
        each.close()


def test_the_command_migrates_and_may_be_run_by_several_at_once(database_url, database):
    for done in together(*[lambda: pausepoint("migrate", PAUSEPOINT_DATABASE_URL=database_url)] * 3):
        assert (done.returncode, done.stdout, done.stderr) == (0, f"The database has format {HEAD}.\n", "")
    with database.reading() as connection:
        assert connection.execute(text(f"SELECT * FROM {VERSION_TABLE}")).all() == [(HEAD,)]


def test_a_migration_that_fails_leaves_nothing_behind(database):
    with database.writing() as connection:
        connection.execute(text("CREATE TABLE outbox (theirs TEXT)"))
    with pytest.raises(ConfigurationError, match=r"outbox.* already exists"):
        migrate(database)
    with database.reading() as connection:
        assert inspect(connection).get_table_names() == ["outbox"]


def test_a_newer_postgres_database_is_refused_and_untouched(postgres):
    with postgres.database() as url, closing(Database(url)) as database:
        migrate(database)
        with database.writing() as connection:
            connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))

        def contents():
            # A row that is rewritten, even with the same values, gets another xmin.
            tables = [*metadata.tables, VERSION_TABLE]
            with database.reading() as connection:
                return schema(connection), [
                    connection.execute(text(f"SELECT xmin::text, * FROM {table}")).all() for table in tables
                ]

        before = contents()
        done = pausepoint("migrate", PAUSEPOINT_DATABASE_URL=url)
        assert done.returncode == 1 and "format 9999, from a newer Pausepoint" in done.stderr
        assert contents() == before


@pytest.mark.parametrize("state", ["closed", "crashed", "no write-ahead log"])
def test_a_newer_sqlite_database_is_refused_and_keeps_every_byte(state):
    with closing(Database("sqlite:///newer.db")) as database:
        migrate(database)
    with closing(sqlite3.connect("newer.db", isolation_level=None)) as connection:
        connection.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        if state == "no write-ahead log":
            connection.execute("PRAGMA journal_mode = DELETE")
        elif state == "closed":
            connection.close()
        files = [Path(f"pausepoint.db{end}") for end in ["", "-wal"][: 1 + (state == "crashed")]]
        for file in files:
            shutil.copy(file.name.replace("pausepoint", "newer"), file)
    before = [file.read_bytes() for file in files]

    done = pausepoint("serve", "--port", free_port())
    assert done.returncode == 1 and "format 9999, from a newer Pausepoint" in done.stderr
    assert [file.read_bytes() for file in files] == before
