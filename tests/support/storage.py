from dataclasses import replace

from sqlalchemy import select

from pausepoint.ids import new_id
from pausepoint.pauses.thread import Thread
from pausepoint.store import leases, tables, threads
from pausepoint.store.database import Database


def everything_stored(url):
    database = Database(url)
    with database.reading() as connection:
        rows = [connection.execute(select(table)).all() for table in tables.metadata.tables.values()]
    database.close()
    return str([[tuple(row) for row in table] for table in rows])


def stop_is_stored(url):
    database = Database(url)
    with database.reading() as connection:
        stopping = leases.asked_to_stop(connection)
    database.close()
    return stopping


def copy_pauses(database, key, count):
    """Store `count` more threads like this one, each with pauses of its own. The log is not told."""
    with database.writing() as connection:
        model = threads.load(connection, key)
        for n in range(count):
            copy = replace(model, key=key._replace(thread_id=new_id("copy")), revision=new_id("rev"))
            calls = [
                replace(each, id=new_id("call"), pause_id=new_id("pause"), created_at=model.now + n / 1e6)
                for each in model.calls.values()
            ]
            copy.calls = {each.id: each for each in calls}
            threads.save(connection, Thread(key=copy.key, now=model.now), copy, 0)
