"""Other people and another time, for users' own tests."""

import pytest

from pausepoint import ClientError, ConfigurationError, testing
from tests.support.shop import REFUND, Shop


def test_other_people_have_only_the_roles_that_they_are_given():
    shop = Shop(REFUND, approvers=["lead"], agent={"access": ["staff"]})
    with testing.serve(shop.agent, admin_role="ops") as client:
        ada, lee = client.as_user("ada", ["staff", "lead"]), client.as_user("lee", roles=["lead"])
        [pause] = ada.send("refund").pauses
        for refused, code in [
            (lambda: ada.answer(pause.approve()), "not_an_approver"),
            (lambda: lee.send("hello"), "not_found"),
            (lambda: list(ada.audit()), "forbidden"),
            (lambda: list(lee.inbox(everyone=True)), "forbidden"),
        ]:
            with pytest.raises(ClientError) as error:
                refused()
            assert error.value.code == code
        assert (list(client.inbox()), shop.effects) == ([], [])

        assert lee.answer(pause.approve()).data["decisions"][0]["by"] == "lee"
        assert (ada.wait(pause).text, len(shop.effects)) == ("Done.", 1)
        with pytest.raises(ConfigurationError, match="must be a list"):
            client.as_user("lee", "lead")
    assert lee.http.is_closed


def test_the_clock_moves_for_one_server_alone():
    first, second = (Shop(REFUND, expires_in=2 * 86400).agent for _ in "12")
    with testing.serve(first) as client, testing.serve(second) as other:
        [pause], [untouched] = client.send("refund").pauses, other.send("refund").pauses
        client.advance(days=1, hours=23)
        assert client.pause(pause.id).status == "open"
        client.advance(3600)
        other.advance(0)
        assert (client.pause(pause.id).status, other.pause(untouched.id).status) == ("expired", "open")
        with pytest.raises(ConfigurationError, match="only moves forward"):
            client.advance(-1)
