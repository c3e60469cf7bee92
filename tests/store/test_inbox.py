"""The inbox's queries, against pauses that a real server stored."""

import json
from contextlib import closing
from functools import partial
from itertools import product

import pytest
from sqlalchemy import delete, select

from pausepoint import Agent, tool
from pausepoint.conversation import storage
from pausepoint.core.lifecycle import Status
from pausepoint.core.rules import Stage, User
from pausepoint.store import inbox, listing, tables
from pausepoint.store.database import Database
from pausepoint.store.drivers import driver_of
from pausepoint.store.migrate import migrate
from pausepoint.testing import ScriptedModel, call
from tests.store.test_formats import load
from tests.support.server import SECRET
from tests.support.storage import copy_pauses

YES = {"status": "resolved", "payload": {"approved": True}}
NO = {"status": "resolved", "payload": {"approved": False}}
ADA, BOB = User("ada"), User("bob", frozenset({"lead"}))
GRACE = User("grace", frozenset({"lead", "finance", *(f"group {n}" for n in range(600))}))
OPEN, CLOSED = [Status.OPEN], [status for status in Status if status is not Status.OPEN]


@tool(requires_confirmation=True)
def mail(note: str) -> str:
    return "Sent."


@tool(requires_confirmation=True, approvers=["lead", "finance"], quorum=2)
def wire(note: str) -> str:
    return "Wired."


@tool(
    requires_confirmation=True,
    stages=[Stage(["lead"], escalate_after=3600, escalate_to=["chief"]), Stage(["finance"])],
)
def buy(note: str) -> str:
    return "Bought."


def respond(prompt):
    last = prompt.messages[-1]
    return (
        "Done."
        if last["role"] == "tool"
        else [call(name, note=note) for name, note in json.loads(last["content"])]
    )


class Office:
    def __init__(self, server, database):
        self.server, self.database, self.ids = server, database, {}

    def ask(self, owner, *calls):
        stream = self.server.page(calls[0][1][:2], user=owner).say(json.dumps(calls))
        self.ids |= {note: each["id"] for (_, note), each in zip(calls, stream.interrupts, strict=True)}

    def answer(self, note, user, answer):
        http = self.server.http_as(user.id, *user.roles & {"lead"})
        http.post(f"/api/pauses/{self.ids[note]}/answer", json=answer).raise_for_status()

    def page(self, user, statuses=OPEN, **filters):
        with self.database.reading() as connection:
            return inbox.page(connection, user, inbox.Query(agents=["office"], statuses=statuses, **filters))

    def notes(self, *args, **filters):
        return [listed.call.arguments["note"] for listed in self.page(*args, **filters)]

    def counts(self, user, **filters):
        with self.database.reading() as connection:
            return inbox.counts(connection, user, inbox.Query(agents=["office"], **filters))


@pytest.fixture
def office(serve, database):
    agent = Agent("office", model=ScriptedModel(then=respond), tools=[mail, wire, buy])
    return Office(serve(agent, jwt_secret=SECRET), database)


def test_counts_and_lists_agree_on_whom_each_pause_waits_for(office):
    office.ask("ada", ("mail", "a1"), ("wire", "a2"), ("wire", "a3"))
    office.ask("bob", ("wire", "b1"), ("mail", "b2"))
    office.answer("a2", GRACE, YES)

    for user, for_me, for_others in [
        (ADA, ["a1"], ["a2", "a3"]),
        (BOB, ["b2", "a2", "a3"], ["b1"]),
        (GRACE, ["b1", "a3"], ["a2"]),
        (User("GRACE", frozenset({"finance"})), ["b1", "a2", "a3"], []),
        (User("eve"), [], []),
    ]:
        assert office.notes(user, waiting_for="me") == for_me
        assert office.notes(user, waiting_for="others") == for_others
        assert office.counts(user) == (len(for_me), len(for_others), 0)
    assert office.notes(GRACE, may_decide=True) == ["b1", "a2", "a3"]
    assert office.notes(BOB, may_decide=False) == ["b1"]
    assert office.notes(BOB, closed=["office"], waiting_for="me") == ["a2", "a3"]
    assert office.counts(ADA, closed=["office"]) == (0, 0, 0)
    assert office.notes(User("eve"), everyone=True) == ["b1", "b2", "a1", "a2", "a3"]
    with office.database.reading() as connection:
        assert inbox.open_by_thread(connection, "office", "ada", ["a1", "b1"]) == {"a1": 3}


def test_a_pause_moves_to_the_inbox_of_its_next_stage_and_stays_visible_to_the_last(office):
    fay, chief = User("fay", frozenset({"finance"})), User("cy", frozenset({"chief"}))
    office.ask("ada", ("buy", "a1"))
    assert [office.counts(user) for user in (BOB, GRACE, fay, chief)] == [(1, 0, 0)] * 2 + [(0, 0, 0)] * 2
    office.answer("a1", GRACE, YES)
    assert [office.counts(user) for user in (BOB, GRACE, fay)] == [(0, 1, 0), (0, 1, 0), (1, 0, 0)]
    assert [office.notes(user, waiting_for="me") for user in (BOB, GRACE, fay)] == [[], [], ["a1"]]


def test_a_search_finds_text_as_it_was_typed(office):
    notes = ["aZoë STRASSE", 'a "100%"', "a_b\\c", "a\0b\nc"]
    office.ask("ada", *[("mail", note) for note in notes])
    office.ask("bob", ("wire", "b1"), ("wire", "b2"))
    office.answer("b2", GRACE, YES)

    for text, found in [("ZOË straße", 0), ('"100%', 1), ("%", 1), ("_b\\", 2), ("\0b\n", 3)]:
        assert office.notes(ADA, text=text) == [notes[found]]
    assert office.notes(ADA, text="WIRE") == office.notes(ADA, person="bob") == []
    assert office.notes(GRACE, text="WIRE") == office.notes(GRACE, person="bob") == ["b1", "b2"]
    assert office.notes(GRACE, text=office.ids["b1"]) == ["b1"]
    assert office.notes(BOB, text="Grace") == office.notes(BOB, person="grace") == ["b2"]
    assert office.notes(BOB, person="grac") == []
    assert office.counts(GRACE, text="grace") == (0, 1, 0)


def test_a_response_keeps_the_models_order_and_closed_pauses_come_last_closed_first(office):
    first, second = [f"a{n}" for n in range(12)], ["b0", "b1"]
    for notes in (first, second):
        office.ask("ada", *[("mail", note) for note in notes])
    listed = office.page(ADA, limit=5)
    while following := office.page(ADA, limit=5, before=listed[-1].cursor):
        listed += following
    assert [each.call.arguments["note"] for each in listed] == second + first
    assert [each.position for each in listed] == [0, 1, *range(12)]
    assert office.notes(ADA, message_id=listed[0].call.message_id) == second

    for note, answer in [("b0", NO), ("a7", {"status": "cancelled"}), ("a2", NO)]:
        office.answer(note, ADA, answer)
    assert office.notes(ADA, CLOSED) == ["a2", "a7", "b0"]
    assert office.notes(ADA, CLOSED, before=office.page(ADA, CLOSED)[0].cursor) == ["a7", "b0"]
    assert office.notes(ADA, [Status.DECLINED]) == ["a2", "b0"]
    assert office.notes(ADA, [Status.CANCELLED, Status.OPEN], limit=9)[-2:] == ["a7", "a8"]
    assert office.notes(ADA, ()) == second + first


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_other_peoples_pauses_cost_an_inbox_nothing(office, database_url):
    office.ask("ada", ("mail", "a1"), ("wire", "a2"))
    office.ask("eve", ("mail", "e1"))

    def steps():
        """Of SQLite's virtual machine: a measure of work that no clock disturbs."""
        taken = []
        with closing(Database(database_url)) as database, database.reading() as connection:
            driver_of(connection).set_progress_handler(lambda: taken.append(1), 10)
            for user in (ADA, GRACE):
                for filters in ({}, {"text": "a"}, {"waiting_for": "me"}):
                    query = inbox.Query(agents=["office"], statuses=OPEN, **filters)
                    assert inbox.page(connection, user, query)
                    inbox.counts(connection, user, query)
        return len(taken)

    alone = steps()
    copy_pauses(office.database, office.page(User("eve"))[0].key, 20_000)
    assert office.counts(User("eve")) == (20_001, 0, 0)
    assert steps() < alone * 1.2


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_oldest_pauses_are_found_without_reading_the_rest(office, database_url):
    office.ask("ada", ("mail", "a1"))
    copy_pauses(office.database, office.page(ADA)[0].key, 5000)
    with closing(Database(database_url)) as database, database.reading() as connection:
        for everyone, (older_than, found) in product((False, True), [(None, 5), (4000, 5), (10**6, 0)]):
            steps = []
            driver_of(connection).set_progress_handler(partial(steps.append, 1), 10)
            wanted = {"everyone": everyone, "older_than": older_than, "oldest_first": True, "limit": 5}
            page = inbox.page(connection, ADA, inbox.Query(agents=["office"], statuses=OPEN, **wanted))
            # To read every pause would take several steps for each.
            assert len(page) == found and len(steps) * 10 < 5000, wanted


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_long_page_and_its_repeats_take_no_more_statements_than_a_short_one(office, database_url):
    office.ask("ada", ("mail", "a1"))
    copy_pauses(office.database, office.page(ADA)[0].key, 60, varying="a1")

    def statements(limit):
        sent = []
        with closing(Database(database_url)) as database, database.reading() as connection:
            driver_of(connection).set_trace_callback(sent.append)
            page = inbox.page(connection, ADA, inbox.Query(agents=["office"], statuses=OPEN, limit=limit))
            around = inbox.surroundings(connection, [inbox.Listed(each.key, each.call) for each in page], ADA)
            assert len(around.repeats) == limit
        return len(sent)

    assert statements(50) == statements(1)


def test_the_migration_lists_old_pauses_as_new_ones_are_listed(database):
    def rows(connection):
        return [set(connection.execute(select(table))) for table in (tables.audiences, tables.search_texts)]

    load(database, "0001")
    migrate(database)
    with database.writing() as connection:
        migrated = rows(connection)
        for table in (tables.audiences, tables.search_texts):
            connection.execute(delete(table))
        for key in connection.execute(select(tables.threads.c["agent", "owner", "thread_id"])).all():
            thread = storage.load(connection, inbox.ScopeKey(*key))
            for position, each in enumerate(thread.calls.values()):
                for prepared, values in listing.changes(thread.key, position, None, each):
                    prepared.queue(connection, values)
        assert all(migrated) and rows(connection) == migrated
