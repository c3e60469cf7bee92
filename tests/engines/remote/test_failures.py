"""An approval is sent once, whatever then goes wrong."""

from pathlib import Path

import pytest

from tests.engines.remote.upstream import (
    ASKS,
    NO,
    REFUNDS,
    YES,
    call,
    event,
    finished,
    interrupt,
    result,
    text,
)
from tests.support.waiting import eventually, in_background, together

FAILS = [event("RUN_ERROR", message="boom")]


def status(server):
    [pause] = server.http.get("/api/pauses", params={"status": "all"}).raise_for_status().json()["pauses"]
    return pause["status"]


def test_two_replicas_forward_one_approval(front, remote):
    remote.will(ASKS, REFUNDS)
    replicas = [front(), front()]
    page = replicas[0].page()
    page.say("refund")
    streams = together(*[lambda tab=tab: tab.resume(YES) for tab in map(page.clone, replicas * 5)])

    assert [stream.error for stream in streams] == [None] * 10
    assert len(remote.requests) == 2


@pytest.mark.parametrize(
    "failure", [FAILS, 500, 503, 307, [], [b"data: {\n\n"], [finished()], "silence"], ids=str
)
def test_a_failure_after_sending_leaves_the_outcome_unknown(front, remote, failure):
    remote.will(ASKS, [remote.gate()] if failure == "silence" else failure)
    server = front(timeout=3 if failure == "silence" else 300)
    page = server.page()
    page.say("refund")
    again = page.clone()
    stream = page.resume(YES)
    assert (stream.error, status(server)) == ("model_error", "unknown")

    assert again.resume(YES).text == "Hello"
    assert len(remote.resumes) == 1
    asked, *_, retried = remote.requests
    assert retried["messages"][-1]["content"].startswith("Outcome unknown")
    assert retried["threadId"] != asked["threadId"]


def test_a_result_is_kept_when_the_remote_then_fails(front, remote):
    remote.will(ASKS, [result(), *FAILS])
    server = front()
    page = server.page()
    page.say("refund")
    again = page.clone()
    assert (page.resume(YES).error, status(server)) == ("model_error", "returned")

    assert again.resume(YES).text == "Hello"
    assert (len(remote.resumes), remote.requests[-1]["messages"][-1]["content"]) == (1, "Refunded")


def test_an_approval_that_never_left_is_cancelled(front, remote):
    remote.will(ASKS)
    server = front()
    page = server.page()
    page.say("refund")
    remote.stop()
    stream = page.resume(YES)
    remote.start()

    assert "Could not reach" in stream.error_message and status(server) == "cancelled"
    assert page.say("hello").error is None
    assert [entry["status"] for entry in remote.resumes] == ["cancelled"]


def test_an_unknown_confirmation_in_message_style_is_not_sent_again(front, remote):
    remote.will([*call(), finished()], FAILS)
    page = front(confirm=["refund"]).page()
    page.say("refund")
    again = page.clone()
    page.resume(YES)

    assert again.resume(YES).error is None and len(remote.requests) == 2
    assert again.say("hello").text == "Hello"
    assert remote.requests[-1]["messages"][-2]["error"] == "unknown"
    assert len({request["threadId"] for request in remote.requests}) == 1


def test_a_form_that_was_lost_does_not_start_its_turn_again(front, remote):
    remote.will([finished({"id": "i1", "reason": "input_required"})], FAILS)
    page = front().page()
    page.say("pay")
    again = page.clone()
    page.resume({"answer": "yes"})

    assert again.resume({"answer": "yes"}).error is None and len(remote.requests) == 2


def test_a_decline_is_sent_again_until_the_remote_takes_or_refuses_it(front, remote):
    remote.will(ASKS, 503, FAILS)
    page = front().page()
    page.say("refund")
    assert page.resume(NO).error == "model_error"
    assert page.say("hello").text == "Hello"

    assert [sent["payload"]["approved"] for sent in remote.resumes] == [False, False]
    assert [m["role"] for m in remote.requests[-1]["messages"]] == ["user", "assistant", "tool", "user"]


def test_a_crash_after_sending_leaves_the_outcome_unknown(spawn, remote):
    remote.will(ASKS, [remote.gate()])
    Path("agents.py").write_text(
        f"from pausepoint import RemoteAgent\nagent = RemoteAgent('a', {remote.url!r})"
    )
    server = spawn("agents.py", PAUSEPOINT_LEASE_SECONDS=3)
    page = server.page()
    page.say("refund")
    lost = in_background(lambda: page.clone().resume(YES))
    eventually(lambda: remote.resumes)
    server.kill()
    assert lost.exception()
    server.start()

    assert page.resume(YES).error is None
    assert (status(server), len(remote.resumes)) == ("unknown", 1)


def test_a_stop_does_not_cut_off_an_approved_call(front, remote):
    hold = remote.gate()
    remote.will([*call(), finished(interrupt())], [hold, result(), *text("Done"), finished()])
    server = front()
    page = server.page()
    page.say("refund")
    resumed = in_background(lambda: page.resume(YES))
    eventually(lambda: remote.resumes)
    stopped = in_background(lambda: server.http.post(f"{page.thread_url}/cancel"))
    hold.set()

    assert stopped.result().is_success and resumed.result().results == ["Refunded"]


def test_an_error_does_not_give_away_the_headers(front, remote):
    remote.will([event("RUN_ERROR", message="bad key hunter2-key\n\x1b[0m", code="AUTH")], 401)
    page = front(headers={"x-api-key": "hunter2-key"}).page()

    assert page.say("hi").error_message == "The remote agent failed (AUTH): bad key *** [0m."
    assert page.run().error_message == "The remote agent answered 401. Check its headers."
