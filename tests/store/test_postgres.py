"""What stands between a server and its PostgreSQL: poolers, proxies and standbys."""

import asyncio
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url, text

from pausepoint.conversation import storage
from pausepoint.core.scope import ScopeKey
from pausepoint.errors import Unavailable
from pausepoint.store.database import Database
from pausepoint.store.migrate import migrate
from pausepoint.store.prepared import Prepared
from tests.production import bank
from tests.production.steps import YES, orders, paused
from tests.support.postgres import Postgres, pgbouncer, pgbouncer_program
from tests.support.process import free_port
from tests.support.relay import Relay
from tests.support.waiting import together

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@pytest.mark.skipif(not pgbouncer_program(), reason="PgBouncer is not installed")
def test_approvals_work_through_pgbouncer_and_leave_its_sessions_as_they_were(serve, database_url):
    with pgbouncer(database_url) as url:
        server = serve(bank.agent(), database_url=url)

        def approve(customer):
            return [paused(server, order=f"{customer}{n}").resume(YES).error for n in range(3)]

        assert together(*[lambda each=each: approve(each) for each in "ABCD"]) == [[None] * 3] * 4
        assert len(set(orders())) == len(orders()) == 12
        assert server.verify()["ok"]
        server.stop()
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
            left = "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
            assert other.execute(f"{left} UNION SELECT name FROM pg_prepared_statements").fetchall() == []


async def test_a_url_with_several_hosts_finds_the_one_that_takes_writes(database_url):
    def execute(url, statement):
        with psycopg.connect(
            url, autocommit=True, options="-cdefault_transaction_read_only=off"
        ) as connection:
            connection.execute(statement)

    def port(connection):
        return connection.scalar(text("SELECT inet_server_port()"))

    primary = make_url(database_url)
    with Postgres() as standby:
        execute(standby.url(), f"CREATE DATABASE {primary.database}")
        execute(standby.url(), f"ALTER DATABASE {primary.database} SET default_transaction_read_only = on")
        hosts = ",".join(f"127.0.0.1:{each}" for each in (free_port(), standby.port, primary.port))
        with closing(Database(f"postgresql://postgres:p%40ss,word@{hosts}/{primary.database}")) as database:
            migrate(database)
            await database.check()
            assert await database.read(port) == primary.port
            assert "word" not in str(database) and str(standby.port) in str(database)


async def test_a_silent_proxy_fails_one_wave_of_transactions_and_no_more(database_url, caplog):
    with Relay(database_url) as relay, closing(Database(relay.url, timeout=0.1)) as database:
        database.timeout = 10
        migrate(database)
        await asyncio.gather(
            *[database.read(lambda each: each.execute(text("SELECT pg_sleep(0.1)"))) for _ in "abc"]
        )
        relay.go_silent()
        database.timeout = 0.5
        with pytest.raises(Unavailable):
            await database.check()
        assert "database error: no answer for" in caplog.text
        database.timeout = 10
        await database.check()


def test_queued_writes_travel_with_the_commit_and_text_stays_text(database_url):
    add, note = (
        Prepared(text("INSERT INTO notes VALUES (:body, 0-:number)")),
        "'); DROP TABLE notes; -- \\' 100% %s ë",
    )
    with Relay(database_url) as relay, closing(Database(relay.url)) as database:
        with database.writing() as connection:
            connection.execute(text("CREATE TABLE notes (body TEXT, number FLOAT)"))
        before = relay.round_trips
        with database.writing() as connection:
            add.queue(connection, {"body": note, "number": -0.1}, {"body": None, "number": 2})
        assert relay.round_trips == before + 1
        with database.reading() as connection:
            assert connection.execute(text("SELECT * FROM notes")).all() == [(note, 0.1), (None, -2)]


def test_a_thread_is_loaded_in_one_round_trip_that_ends_its_transaction(database_url):
    with Relay(database_url) as relay, closing(Database(relay.url)) as database:
        migrate(database)
        before = relay.round_trips
        with database.reading() as connection:
            assert storage.load(connection, ScopeKey("support", "ada", "t1"), last=True).revision is None
        assert relay.round_trips == before + 1
        with psycopg.connect(database_url) as other:
            states = other.execute(
                "SELECT state FROM pg_stat_activity "
                "WHERE datname = current_database() AND application_name = 'pausepoint'"
            )
            assert set(states.fetchall()) == {("idle",)}
