"""A restore holds for agents whose tools run somewhere else."""

import pytest

from pausepoint import RemoteAgent, Settings
from pausepoint.ag2 import record_turns
from pausepoint.errors import Halted
from tests.engines.ag2.office import APPROVE, Office, proposal
from tests.engines.ag2.test_script import hooked
from tests.engines.remote.upstream import ASKS, REFUNDS, YES, Upstream
from tests.restores.backups import back_up, restore

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_remote_is_never_sent_a_second_answer(serve, database_url):
    with Upstream() as remote:
        remote.will(ASKS, REFUNDS)
        server = serve(RemoteAgent("support", remote.url))
        [pause] = (page := server.page("t")).say("refund").interrupts
        backup = back_up(database_url)
        assert page.resume(YES).results == ["Refunded"]
        server.stop()
        restore(backup, database_url)

        server = serve(RemoteAgent("support", remote.url))
        (page := server.page("t")).run()
        assert page.resume(YES).error == "halted"
        server.http.post(
            f"/api/pauses/{pause['id']}/outcome", json={"outcome": "succeeded"}
        ).raise_for_status()
        server.http.delete("/api/agents/support/halt").raise_for_status()
        (page := server.page("t")).run()
        assert page.say("Thanks.").text == "Hello"
        assert len(remote.resumes) == 1 and server.verify()["problem"] is None


def test_a_script_notices_too(database_url):
    office = Office(proposal(10))
    hooked(office, [])
    restore(back_up(database_url), f"{database_url}.new")
    proxy, clerk = office.build()
    record_turns(
        proxy, name="office", ask=lambda _: APPROVE, settings=Settings(database_url=f"{database_url}.new")
    )
    with pytest.raises(Halted, match="restored from a backup"):
        proxy.initiate_chat(clerk, message="Begin.")
    assert office.effects == []
