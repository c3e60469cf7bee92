import pytest
from aiosmtpd.controller import Controller
from sqlalchemy import select
from starlette.applications import Starlette
from starlette.routing import Route

from pausepoint import testing
from pausepoint.notify import notifier
from pausepoint.store.database import Database, Now
from pausepoint.store.tables import outbox
from tests.notify.receiver import Mailbox, Receiver


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(notifier, "_POLL_SECONDS", 0.05)


@pytest.fixture
def queued(database_url):
    """Gives the outbox's rows, each with the seconds until it is due as `wait`."""
    database = Database(database_url)

    def rows():
        with database.reading() as connection:
            return connection.execute(select(outbox, (outbox.c.due_at - Now()).label("wait"))).all()

    yield rows
    database.close()


@pytest.fixture
def receiver():
    receiver = Receiver()
    app = Starlette(routes=[Route("/", receiver.receive, methods=["POST"])])
    with testing.serve_app(app) as receiver.url:
        yield receiver


@pytest.fixture
def mailbox():
    mailbox = Mailbox()
    server = Controller(mailbox, "127.0.0.1", mailbox.port, server_hostname="localhost", ready_timeout=60)
    server.start()
    yield mailbox
    server.stop()
