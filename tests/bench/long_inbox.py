"""The inbox with 20,000 open pauses and 100,000 closed ones, on both databases."""

import time
from contextlib import closing
from dataclasses import replace
from statistics import median

from pausepoint import Agent, testing, tool
from pausepoint.core.lifecycle import Status
from pausepoint.core.rules import User
from pausepoint.core.scope import ScopeKey
from pausepoint.store import inbox, recent_calls
from pausepoint.store.database import Database
from tests.support.postgres import Postgres
from tests.support.server import SECRET, Server
from tests.support.storage import copy_pauses

OPEN, CLOSED = 20_000, 100_000
# Grace may decide them all. Bob has one pause of his own. Root is an admin, and lists everyone's.
REQUESTS = [
    ("grace", "?waitingFor=me"),
    ("grace", "?order=oldest&olderThan=3600"),
    ("grace", "/counts"),
    ("grace", "?q=parcel"),
    ("grace", "?q=nowhere"),
    ("grace", "?waitingFor=others"),
    ("grace", "?status=closed"),
    ("grace", "?status=closed&q=nowhere"),
    ("grace", "?status=all&tool=other"),
    ("root", "?order=oldest"),
    ("bob", ""),
    ("bob", "/counts"),
]


@tool(requires_confirmation=True, approvers=["lead"])
def refund(order: str, amount: int, reason: str) -> str:
    return "Refunded."


def respond(prompt):
    if prompt.messages[-1]["role"] == "tool":
        return "Done."
    return testing.call("refund", order="A17", amount=25, reason="The parcel came late, and was damaged.")


def index_actions(database):
    """Give each open pause the row by which its repeats are found, as the gate would have."""
    # Page by page, since PostgreSQL ends a transaction that is idle for long.
    query = inbox.Query(agents=["support"], everyone=True, statuses=[Status.OPEN], limit=1000)
    while True:
        with database.writing() as connection:
            if not (pauses := inbox.page(connection, User("root"), query)):
                return
            for pause in pauses:
                for statement, values in recent_calls.changes(pause.key, None, pause.call):
                    statement.queue(connection, values)
        query = replace(query, before=pauses[-1].cursor)


def measure(url):
    agent = Agent("support", model=testing.ScriptedModel(then=respond), tools=[refund])
    with (
        testing.serve(agent, database_url=url, jwt_secret=SECRET, admin_role="admin") as client,
        Server(client.url, "support", SECRET, None) as server,
        closing(Database(url)) as database,
    ):
        people = {"grace": server.http_as("grace", "lead"), "bob": server.http_as("bob")}
        people["root"] = server.http_as("root", "admin")
        server.page(user="bob").say("Refund.")
        server.page("open").say("Refund.")
        [pause] = server.page("closed").say("Refund.").interrupts
        answer = {"status": "resolved", "payload": {"approved": False}}
        people["grace"].post(f"/api/pauses/{pause['id']}/answer", json=answer).raise_for_status()
        server.page("closed").run()
        for thread, count in (("closed", CLOSED), ("open", OPEN)):
            copy_pauses(database, ScopeKey("support", "ada", thread), count, varying="A17")
        index_actions(database)
        if not database.is_sqlite:
            with database.writing(600) as connection:
                connection.exec_driver_sql("ANALYZE")
        assert people["grace"].get("/api/pauses/counts").json()["waitingForMe"] == OPEN + 2

        def milliseconds(user, query):
            began = time.perf_counter()
            path = "/api/admin/pauses" if user == "root" else "/api/pauses"
            people[user].get(path + query).raise_for_status()
            return (time.perf_counter() - began) * 1000

        return [median(milliseconds(*request) for _ in range(15)) for request in REQUESTS]


async def queries(model, folder, http):
    with Postgres() as cluster:
        columns = [measure(url) for url in (f"sqlite:///{folder}/inbox.db", cluster.url())]
    print("| Who | `GET /api/pauses` | SQLite | PostgreSQL |")
    for (user, query), *figures in zip(REQUESTS, *columns, strict=True):
        print(f"| {user} | `{query}` | {' | '.join(f'{each:.0f} ms' for each in figures)} |")
