import pytest

from tests.e2e.console.window import Window
from tests.support.browser import browser, chromium  # noqa: F401


@pytest.fixture
def database_url(tmp_path):
    """The console sees only the routes, which are tested on both databases elsewhere."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def visit(browser):  # noqa: F811
    """Opens the console in a new window, and signs in if the server asks."""

    def open_console(server, user="ada", *roles, at="/", **options):
        window = Window(browser.open(at if "://" in at else server.url + at, **options))
        if token := server.token(user, *roles):
            window.sign_in(token)
        return window

    yield open_console
    assert browser.blocked == []
