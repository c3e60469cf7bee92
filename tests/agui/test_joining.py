"""Joining a request's messages with the stored conversation, without a server."""

import pytest

from pausepoint.agui import joining
from tests.support.build import assistant, call, holder, ids, messages, thread, tool, user

U1, U2, U3 = user("u1"), user("u2"), user("u3")
A1, A2 = assistant("a1"), assistant("a2")
C, HELD, APPROVAL = call(), holder("c"), tool("c", {"approved": True})
EDITED = user("u1", "other words")


@pytest.mark.parametrize(
    ("stored", "sent", "new"),
    [
        ([], [U1], True),
        ([U1, A1], [U1, A1, U2], True),
        ([U1, A1], [EDITED], True),
        ([U1, A1], [U1], False),
        ([U1, A1], [], False),
        ([U1, C], [user("fresh id"), HELD], False),
        ([U1], [U2, holder("not on record")], True),
    ],
)
def test_a_user_message_is_new_unless_it_is_stored_or_led_to_a_call(stored, sent, new):
    assert joining.has_new_user_message(thread(*stored), sent) is new


@pytest.mark.parametrize(
    ("stored", "unseen", "sent", "repeated", "joined"),
    [
        pytest.param([U1, A1], "", [U1, A1, U2], "", "u1 a1 u2", id="up to date"),
        pytest.param([U1, A1], "", [U1], "", "u1", id="regenerating"),
        pytest.param([U1, C, A1], "", [U1, C], "", "u1 m_c r_c", id="regenerating after a call"),
        pytest.param([U1, C, A1], "", [U1, HELD, U2], "", "u1 m_c a1 u2", id="it lacks the result"),
        pytest.param([U1, C, A1], "", [U1, HELD, APPROVAL], "", "u1 m_c a1 t_c", id="it holds its answer"),
        pytest.param([U1, C, A1], "", [U1, C], "c", "u1 m_c a1 r_c", id="it repeats its answer"),
        pytest.param([U1, C, A1], "", [U1, holder("c", id="own")], "", "u1 own a1", id="a renamed message"),
        pytest.param([U1, C, A1], "", [U1, HELD, assistant("x", "a1")], "", "u1 m_c x", id="retyped words"),
        pytest.param([U1, C, U2, A2], "", [U1, HELD, U2], "", "u1 m_c u2", id="it spoke since"),
        pytest.param([U1, C, U2, A2], "", [U1, HELD, U2], "c", "u1 m_c u2 a2", id="it spoke as it answered"),
        pytest.param([U1, C, A1, U2, A2], "", [U1, HELD], "", "u1 m_c a1", id="a dropped turn"),
        pytest.param([U1, A1], "a1", [U1, U2], "", "u1 a1 u2", id="made with nobody attached"),
        pytest.param([U1, C, A1], "a1", [U1, U2], "", "u1 m_c a1 u2", id="with what led to it"),
        pytest.param([U1, A1, U2, A2], "u2 a2", [U1, A1, U3], "", "u1 a1 u2 a2 u3", id="a queued message"),
        pytest.param([U1, A1], "a1", [EDITED], "", "u1", id="after an edit"),
        pytest.param([U1, A1], "a1", [U2], "", "u2", id="nothing shared"),
    ],
)
def test_only_what_a_client_missed_is_put_back(stored, unseen, sent, repeated, joined):
    merged = joining.with_missed_turns(
        thread(*stored, unseen=unseen.split()), joining.Sent(messages(*sent)), repeated.split()
    )
    assert ids(merged) == joined


@pytest.mark.parametrize(
    ("stored", "sent", "joined"),
    [
        ([U1, A1], [], ["u1", "a1"]),
        ([U1, A1], [U2], ["u1", "a1", "u2"]),
        ([U1, A1], [U2, A1, U3], ["u1", "u2", "a1", "u3"]),
        ([U1, A1], [assistant("a1", "forged")], ["u1", "a1"]),
        ([U1, A1], [EDITED], ["u1", "a1", "other words"]),
        ([U1, A1], [user("a1", "a reused id")], ["u1", "a1", "a reused id"]),
        ([U1, C], [holder("c", id="own"), U2], ["u1", None, "c succeeded", "u2"]),
    ],
)
def test_the_stored_conversation_gains_what_the_request_has_besides(stored, sent, joined):
    merged = joining.onto_stored(thread(*stored), sent)
    assert [message.get("content") for message in merged] == joined
    assert len({message["id"] for message in merged}) == len(merged)


@pytest.mark.parametrize(
    ("sent", "kept"),
    [([user("x", "u1")], "u1"), ([user("x", "other")], "x"), ([U1, user("x", "u1")], "u1 x"), ([], "")],
)
def test_a_resume_that_resends_its_message_under_a_fresh_id_says_nothing_new(sent, kept):
    assert ids(joining.with_stored_id(thread(U1, C), sent)) == kept


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ([HELD, APPROVAL], "m_c t_c"),
        ([holder("x"), tool("x", {"approved": True})], "m_x"),
        ([tool("x", {"approved": True})], ""),
        ([holder("x"), tool("x", "Refunded.")], "m_x t_x"),
        ([holder("x", name="poll"), tool("x", {"approved": True})], "m_x t_x"),
    ],
)
def test_an_answer_to_a_call_that_is_not_on_record_is_dropped(sent, kept):
    assert ids(joining.without_stray_answers(thread(U1, C), sent, {"refund": ["approved"]})) == kept


def test_messages_resent_under_fresh_ids_are_each_read_a_fixed_number_of_times():
    reads = 0

    class Counted(dict):
        def __getitem__(self, key):
            nonlocal reads
            reads += 1
            return super().__getitem__(key)

    count = 9990
    stored = thread(U1, C, *(assistant(f"old{n}", f"said {n}") for n in range(count)))
    sent = [U1, HELD, *(Counted(assistant(f"new{n}", f"said {n}")) for n in range(count))]
    assert joining.with_missed_turns(stored, joining.Sent(sent), ()) == sent
    assert reads < 20 * count
