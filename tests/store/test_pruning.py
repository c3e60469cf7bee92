from sqlalchemy import func, select, update

from pausepoint import OutcomeUnknown
from pausepoint.store.tables import calls, messages, threads
from tests.production import bank
from tests.production.steps import YES, orders, paused
from tests.support.shop import Shop
from tests.support.waiting import eventually, in_background

DAY = 86400


def test_only_old_idle_threads_are_pruned_and_the_log_never_is(serve, database):
    def lost(point):
        if orders()[-1:] == ["unknown"] and point == "after effect":
            raise OutcomeUnknown

    server = serve(bank.agent(lost), Shop().agent)
    for order in ("unknown", "old", "recent"):
        paused(server, order=order).resume(YES)
    paused(server, order="open")
    server.page("another agent's", agent="shop").say("Hello")
    gate, running = bank.hold("running"), paused(server, order="running")
    stream = in_background(lambda: running.resume(YES))
    eventually(lambda: "running" in orders())
    with database.writing() as connection:
        aged = update(threads).values(updated_at=threads.c.updated_at - 31 * DAY)
        connection.execute(aged.where(threads.c.thread_id != "recent"))
    log = server.entries()

    def count(table):
        with database.reading() as connection:
            return connection.scalar(select(func.count()).select_from(table))

    stored_messages = count(messages)
    serve(bank.agent(), thread_retention_days=30)
    eventually(lambda: count(threads) < 6)
    with database.reading() as connection:
        kept = set(connection.scalars(select(threads.c.thread_id)))
    assert kept == {"unknown", "recent", "open", "running", "another agent's"}
    assert (count(calls), count(messages)) == (4, stored_messages - 4)
    assert server.entries() == log and server.verify()["ok"]
    gate.unlink()
    assert stream.result().text == "Told: Refunded running."
