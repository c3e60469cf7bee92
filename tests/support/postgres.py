"""A PostgreSQL of the tests' own, from the system's programs."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from tests.support.process import free_port
from tests.support.waiting import eventually


class Postgres:
    def __init__(self, durable=False):
        self.port = free_port()
        self._durable = durable

    @staticmethod
    def programs():
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3]))
        initdb = debian[-1] if debian else shutil.which("initdb")
        return Path(initdb).resolve().parent if initdb else None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="pausepoint-pg-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        # From version 15 a template is copied through the WAL by default, which takes half as long again.
        version = float((self._folder / "data" / "PG_VERSION").read_text())
        self._by_files = "STRATEGY FILE_COPY" if version >= 15 else ""
        self.start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync={'on' if self._durable else 'off'}"
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", options)

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def database(self, like=None):
        """A new database: an empty one, or a copy of the one at the URL `like`."""
        name = f"test_{uuid.uuid4().hex}"
        template = make_url(like).database if like else "template1"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template} {self._by_files}")
        try:
            yield self.url(name)
        finally:
            self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *args, check=True):
        command = [self.programs() / program, "-D", self._folder / "data", *args]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr


def pgbouncer_program():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(url, pool_size=3):
    """The same database, through a pooler that hands each transaction to any of a few server processes."""
    target, port = make_url(url), free_port()
    with tempfile.TemporaryDirectory(prefix="pausepoint-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        config = Path(folder, "pgbouncer.ini")
        config.write_text(
            f"[databases]\n* = host={target.host} port={target.port} user={target.username}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\n"
            "server_round_robin = 1\nserver_login_retry = 1\n"
        )
        user = "nobody" if os.geteuid() == 0 else None
        process = subprocess.Popen([pgbouncer_program(), "--quiet", config], user=user)

        def listens():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listens)
            yield target.set(port=port).render_as_string(False)
        finally:
            process.kill()
            process.wait()
