"""Removing what has been deleted from SQLite's file and its WAL, while other processes go on writing.

`secure_delete` zeroes a row where it lies. But when SQLite moves rows between pages it leaves old copies in the
pages' unused space, and about one deleted row in a hundred survives there. VACUUM removes those, and holds the
write lock for as long as it takes to copy the file. So only a small file is vacuumed. In a large one, each row
is moved to its table's end, a few at a time. That frees the old pages, and freeing a page zeroes it.

All of this blocks, and no transaction here holds the lock for more than a moment.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from sqlalchemy import Connection, Table

from pausepoint.store import tables
from pausepoint.store.database import Database
from pausepoint.store.drivers import driver_of
from pausepoint.store.drivers.sqlite import SqliteDriver

_SMALL_FILE_BYTES = 8 * 1024 * 1024
_BYTES_AT_ONCE = 2 * 1024 * 1024
_ROWS_AT_ONCE = 2000
# Other processes poll for the lock, in the end ten times a second, so a shorter gap could go unnoticed.
_LEAST_REST_SECONDS = 0.11
_WAL_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
# The chain's own tables are left out: they are most of a file, and nothing is ever erased from them.
_WITH_USERS_TEXT = (
    tables.threads,
    tables.messages,
    tables.calls,
    tables.audiences,
    tables.search_texts,
    tables.grants,
    tables.halts,
    tables.relayed,
    tables.outbox,
    tables.audit_values,
)


@contextmanager
def short_write(database: Database) -> Iterator[Connection]:
    """One of many transactions. Afterwards it leaves the lock to others for as long as it took."""
    began = time.monotonic()
    with database.writing() as connection:
        yield connection
    time.sleep(max(time.monotonic() - began, _LEAST_REST_SECONDS))


def scrub(database: Database) -> bool:
    """Tells whether the WAL could be emptied too. Another program's long read prevents that."""
    with database.reading() as connection:
        is_small = _bytes_in(_sqlite(connection), "page_count") <= _SMALL_FILE_BYTES
    if is_small:
        with database.writing() as connection:
            _sqlite(connection).rollback()
            _sqlite(connection).execute("VACUUM")
    else:
        _zero_free_pages(database)
        for table in _WITH_USERS_TEXT:
            _move_rows(database, table)
    deadline = time.monotonic() + database.timeout
    while not _empty_wal(database):
        if time.monotonic() > deadline:
            return False
        time.sleep(_LEAST_REST_SECONDS)
    return True


def _zero_free_pages(database: Database) -> None:
    """A program without `secure_delete` may have freed them. They are filled with zeroes, and then freed again."""
    with database.reading() as connection:
        free = _bytes_in(_sqlite(connection), "freelist_count")
    fillers = [(f"filler {n}",) for n in range(0, free, _BYTES_AT_ONCE)]
    fill = f"INSERT OR REPLACE INTO probes (id, filler) VALUES (?, zeroblob({_BYTES_AT_ONCE}))"
    for statement in (fill, "DELETE FROM probes WHERE id = ?"):
        for filler in fillers:
            with short_write(database) as connection:
                _sqlite(connection).execute(statement, filler)


def _move_rows(database: Database, table: Table) -> None:
    """Give every row that is there now a rowid after all the others. Nothing else refers to a rowid."""
    size = " + ".join(f'coalesce(length("{column.name}"), 0)' for column in table.c)
    last_row = f"SELECT max(rowid) FROM {table.name}"
    oldest = f"SELECT rowid, {size} FROM {table.name} WHERE rowid <= ? ORDER BY rowid LIMIT {_ROWS_AT_ONCE}"
    shift = f"max(({last_row}), :end) + 1 - :first"
    move = f"UPDATE {table.name} SET rowid = rowid + {shift} WHERE rowid BETWEEN :first AND :last"
    with database.reading() as connection:
        (end,) = _sqlite(connection).execute(last_row).fetchone()
    while end is not None:
        with short_write(database) as connection:
            batch, room = [], _BYTES_AT_ONCE
            rows = _sqlite(connection).execute(oldest, (end,))
            while room > 0 and (row := rows.fetchone()):
                batch.append(row[0])
                room -= row[1]
            rows.close()
            if not batch:
                return
            _sqlite(connection).execute(move, {"first": batch[0], "last": batch[-1], "end": end})


def _empty_wal(database: Database) -> bool:
    """One try. SQLite's own way, a TRUNCATE checkpoint, would keep every writer waiting for the slowest reader.

    After a whole checkpoint the next commit starts the WAL again, and cuts the file to `journal_size_limit`. So
    if a commit of one page leaves a file of one page, nothing older is in it.
    """
    with database.writing() as connection:
        sqlite = _sqlite(connection)
        sqlite.file.checkpoint()
        sqlite.rollback()
        usual_limit = _pragma(sqlite, "journal_size_limit")
        sqlite.execute("PRAGMA journal_size_limit = 0")
        try:
            sqlite.execute("BEGIN IMMEDIATE")
            sqlite.execute(f"PRAGMA user_version = {_pragma(sqlite, 'user_version')}")
            path = sqlite.execute("PRAGMA database_list").fetchall()[0][2]
            sqlite.commit()
            size = os.stat(f"{path}-wal").st_size
        finally:
            sqlite.execute(f"PRAGMA journal_size_limit = {usual_limit}")
        return size <= _WAL_HEADER_BYTES + _FRAME_HEADER_BYTES + _pragma(sqlite, "page_size")


def _sqlite(connection: Connection) -> SqliteDriver:
    return cast("SqliteDriver", driver_of(connection))


def _pragma(sqlite: SqliteDriver, name: str) -> int:
    return int(sqlite.execute(f"PRAGMA {name}").fetchall()[0][0])


def _bytes_in(sqlite: SqliteDriver, pages: str) -> int:
    return _pragma(sqlite, pages) * _pragma(sqlite, "page_size")
