"""Backing up and restoring, with the databases' own programs."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from sqlalchemy import make_url

from tests.support.postgres import Postgres


def run(program, *args):
    done = subprocess.run([Postgres.programs() / program, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_sqlite(url):
    return url.startswith("sqlite")


def file_of(url):
    return Path(make_url(url).database)


def execute(url, statement):
    if not is_sqlite(url):
        return run("psql", "-X", "-At", "-v", "ON_ERROR_STOP=1", "-d", url, "-c", statement).strip()
    with closing(sqlite3.connect(file_of(url), isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def back_up(url):
    backup = Path(f"backup-{uuid4().hex}").absolute()
    if is_sqlite(url):
        with closing(sqlite3.connect(f"file:{file_of(url)}?mode=ro", uri=True)) as connection:
            connection.execute(f"VACUUM INTO '{backup}'")
    else:
        run("pg_dump", "--format=custom", f"--file={backup}", url)
    return backup


def restore(backup, url, *options):
    """As the docs say, with every server stopped."""
    if is_sqlite(url):
        for suffix in ("-wal", "-shm"):
            Path(f"{file_of(url)}{suffix}").unlink(missing_ok=True)
        shutil.copyfile(backup, file_of(url))
        return
    server, _, name = url.rpartition("/")
    execute(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")
    execute(f"{server}/postgres", f"CREATE DATABASE {name}")
    run("pg_restore", *options, "-d", url, backup)


def restore_in_place(backup, url):
    """Through the database itself, which works under a running server too."""
    if not is_sqlite(url):
        command = [Postgres.programs() / "pg_restore", "--clean", "--single-transaction", "-d", url, backup]
        # It locks the tables in another order than a running server does. If it is the one that PostgreSQL stops
        # for that, it has changed nothing.
        while "deadlock detected" in (done := subprocess.run(command, capture_output=True, text=True)).stderr:
            pass
        assert done.returncode == 0, done.stderr
        return
    with closing(sqlite3.connect(backup)) as source, closing(sqlite3.connect(file_of(url), 60)) as target:
        source.backup(target)
