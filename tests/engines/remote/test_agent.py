import pytest

from pausepoint import RemoteAgent
from pausepoint.core.rules import Rules
from pausepoint.errors import ConfigurationError

URL = "http://127.0.0.1:8000/agui"


def test_the_declaration_is_readable():
    rules = {"refund": {"approvers": ["manager"], "quorum": 2}, "*": {"expires_in": 60}}
    agent = RemoteAgent("support", "http://ada:pw@127.0.0.1:8000/agui?key=k", confirm=["refund"], rules=rules)

    assert (agent.address, agent.confirm) == (URL, ("refund",))
    assert agent.rules == {"refund": Rules(("manager",), 2, 60), "*": Rules(expires_in=60)}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"url": "127.0.0.1:8000"}, "url must be an http"),
        ({"url": None}, "url must be"),
        ({"headers": {"x-key": "a\r\nb"}}, "one line"),
        ({"headers": {"x-key": 1}}, "each header"),
        ({"confirm": "refund"}, "confirm must be a list"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": "5"}, "timeout"),
        ({"rules": {"refund": {"approver": ["manager"]}}}, "'approver'"),
        ({"rules": {"refund": {"quorum": 2}}}, "refund, a quorum above 1 needs approvers"),
        ({"rules": {"refund": {"expires_in": "1h"}}}, "expires_in"),
        ({"rules": {"refund": {"expires_in": ""}}}, "expires_in"),
        ({"rules": {"refund": ["manager"]}}, "rules of refund"),
        ({"confirm": ["refund"], "external": ["refund"]}, "the client runs refund"),
        ({"forward_props": ["command"]}, "cannot have command"),
        ({"forward_props": ["nodeName"]}, "cannot have nodeName"),
        ({"forward_state": "no"}, "forward_state"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(options, named):
    with pytest.raises(ConfigurationError, match=f"^Agent support: .*{named}"):
        RemoteAgent("support", **{"url": URL, **options})
