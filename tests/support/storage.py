from sqlalchemy import select

from pausepoint.store import leases, tables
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
