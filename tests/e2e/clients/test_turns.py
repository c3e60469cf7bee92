"""Both generations of @ag-ui/client complete a `turn` of a real AG2 conversation."""

import json

import pytest

pytest.importorskip("autogen")

from pausepoint.demo import ag2

APPROVAL = {"reply": "", "decision": "approve"}


@pytest.mark.parametrize("dialect", ["resume", "tool message", "both"])
def test_a_turn_is_completed(connect, dialect):
    by_message = dialect == "tool message"
    tab = connect(ag2.build(), forwardedProps={"pauseStyle": "message"} if by_message else {})

    def approve():
        own = [] if dialect == "resume" else [tab.tool_message(APPROVAL)]
        return tab.run(*own) if by_message else tab.resume(APPROVAL, also=own)

    assert tab.say("refund 100 to Ada").ending == ("success" if by_message else "interrupt")
    assert [pause["kind"] for pause in tab.stored()["pauses"]] == ["turn"]
    assert "Refunded" not in json.dumps(tab.messages)

    assert approve().ending == ("success" if by_message else "interrupt")
    assert "Refunded 100.00 to Ada." in json.dumps(tab.messages)

    assert approve().ending == "success"
    stored = tab.stored()
    assert (tab.interrupts, stored["pauses"], tab.messages) == ([], [], stored["messages"])
    assert len(tab.server.records("decide.approve")) == 2
