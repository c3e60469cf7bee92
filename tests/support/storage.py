from sqlalchemy import Double, Text, cast, func, insert, literal, select, true

from pausepoint.conversation import storage
from pausepoint.store import leases, scopes, tables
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


def copy_pauses(database, key, count, *, varying=""):
    """Store `count` more threads like this one, each with pauses of its own. The log is not told.

    Each copy adds its number to the text `varying` in its calls, so that no two are the same action.
    """
    numbers = select(literal(0).label("n")).cte(recursive=True)
    numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < count - 1))
    n, its_calls = numbers.c.n, select(tables.calls.c.id).where(tables.calls.c.thread == key.id)

    def numbered(text):
        return text + "_" + cast(n, Text)

    def copied(column):
        if column.name in ("id", "thread", "thread_id", "call", "pause_id", "place"):
            return numbered(column)
        if varying and column is tables.calls.c.data:
            with_own_id = func.replace(column, tables.calls.c.id, numbered(tables.calls.c.id))
            return func.replace(with_own_id, varying, numbered(literal(varying)))
        return column - cast(n, Double) if column.name in ("created_at", "closed_at") else column

    with database.writing(600) as connection:
        for table, its in [
            (tables.threads, tables.threads.c.id == key.id),
            (tables.calls, tables.calls.c.thread == key.id),
            (tables.audiences, tables.audiences.c.call.in_(its_calls)),
            (tables.search_texts, tables.search_texts.c.call.in_(its_calls)),
        ]:
            rows = select(*map(copied, table.c)).select_from(table.join(numbers, true())).where(its)
            connection.execute(insert(table).from_select(table.c, rows))


def save(connection, before, after, lease_seconds):
    """Store one change by itself, with no records."""
    assert scopes.apply(connection, [[storage.change(before, after, lease_seconds)]]) == [True]
