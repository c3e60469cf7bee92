import gc
import os
import shutil
import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

# Importing the tests and their libraries makes many objects and little garbage.
gc.set_threshold(200_000, 20, 20)
pytest.register_assert_rewrite("tests.support")

from pausepoint import testing  # noqa: E402
from tests.support.forked import ForkedServer  # noqa: E402
from tests.support.postgres import Postgres  # noqa: E402
from tests.support.process import ServerProcess  # noqa: E402
from tests.support.server import Server  # noqa: E402
from tests.support.templates import make_template  # noqa: E402
from tests.support.tls import self_signed  # noqa: E402

# A shell starts its background jobs with Ctrl-C ignored, and nohup ignores hang-ups. The processes under test would
# inherit that.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _place(item):
    """The folder or file directly under `tests` that holds this test."""
    return item.path.relative_to(item.config.rootpath).parts[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test's tiers by its place and its fixtures, before `-m` selects. pyproject.toml describes them."""
    for item in items:
        place = _place(item)
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "postgres" in item.fixturenames or parameters.get("database_url") == "postgres":
            item.add_marker("postgres")
        if "spawn" in item.fixturenames or place in ("production", "chaos", "test_packaging.py"):
            item.add_marker("process")
        if place in ("e2e", "peers", "integrations"):
            item.add_marker("e2e")


def pytest_collection_finish(session):
    """As `pausepoint serve` does: the collector would otherwise walk every module and test again and again."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    return _no_skips_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return _no_skips_in_ci(report)


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="module", autouse=True)
def one_authority(request, tmp_path_factory):
    """TLS trusts one made-up authority, since loading the public ones is most of the cost of an HTTP client."""
    with pytest.MonkeyPatch.context() as patch:
        # Only the tests that install packages leave loopback.
        if _place(request.node) not in ("test_packaging.py", "image"):
            patch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path_factory.mktemp("authority"))))
        yield


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """Neither the developer's settings nor their .env may reach a test."""
    for name in list(os.environ):
        if name.startswith(("PAUSEPOINT_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_")):
            monkeypatch.delenv(name)
    # Without credentials, boto3 would ask the cloud's metadata service for some.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    if Postgres.programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgres_template(postgres):
    with postgres.database() as url:
        make_template(url)
        yield url


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "pausepoint.db"
    make_template(f"sqlite:///{path}")
    return path


def _may_skip_migrations(request):
    """Whether the test only wants a server or a database to use. The others are about how a database comes to be."""
    wants_one = {"serve", "replica", "database"} & set(request.fixturenames)
    return wants_one and _place(request.node) not in ("store", "restores")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """A database of each kind, with no rows."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/pausepoint.db"
        return
    like = request.getfixturevalue("postgres_template") if _may_skip_migrations(request) else None
    with request.getfixturevalue("postgres").database(like) as url:
        yield url


@pytest.fixture
def skip_migrations(request, database_url, sqlite_template):
    """Gives SQLite its tables, unless the test has put a file there. A PostgreSQL database is made with them."""

    def copy():
        file = database_url.removeprefix("sqlite:///")
        if file != database_url and not os.path.exists(file) and _may_skip_migrations(request):
            shutil.copy(sqlite_template, file)

    return copy


@pytest.fixture
def serve(database_url, skip_migrations):
    """Starts a server in this process. Each one in a test is a replica on the same database."""
    with ExitStack() as servers:

        def start(*agents, **options):
            if "database_url" not in options:
                skip_migrations()
            own = servers.enter_context(ExitStack())
            client = own.enter_context(testing.serve(*agents, **{"database_url": database_url, **options}))
            return own.enter_context(Server(client.url, agents[0].name, options.get("jwt_secret"), own.close))

        yield start


@pytest.fixture
def spawn(request, tmp_path):
    """Starts `pausepoint serve` as a process of its own, in the test's folder."""
    kind = ServerProcess if request.node.get_closest_marker("fresh_interpreter") else ForkedServer
    with ExitStack() as processes:
        yield lambda *args, **env: processes.enter_context(kind(args, tmp_path, env))
