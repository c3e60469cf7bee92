import pytest

from pausepoint.audit import keys
from pausepoint.cli import main
from tests.support.refunds import SIGNED_IN, Refunds


@pytest.fixture
def shop():
    shop = Refunds()
    yield shop
    shop.may_finish.set()


@pytest.fixture
def start(serve, shop):
    """Starts one more replica, which signs its records."""
    settings = {**SIGNED_IN, "signing_key": keys.generate()}
    return lambda **more: serve(shop.agent, shop.toolbox, **settings | more)


@pytest.fixture
def reconcile(capsys):
    def run(server, *args, status=0, role="admin"):
        capsys.readouterr()
        command = ["reconcile", *args, "--url", server.url, "--token", server.token("root", role)]
        assert main(command) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run
