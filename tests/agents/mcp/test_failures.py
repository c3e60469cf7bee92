from contextlib import aclosing

import pytest

from tests.agents.mcp.fake import is_running
from tests.agents.mcp.proposing import YES, http_only, proposing, stdio_only
from tests.support.waiting import eventually, in_background, together

REPORTED = "Error: the tool's server reports a failure. Part of the call may have taken effect. It said: No."


def approve(server):
    page = server.page()
    page.say("go")
    return page.resume(YES)


def test_death_during_a_call_is_an_unknown_outcome_and_the_call_is_not_repeated(serve, fake):
    tools = fake.server()
    server = serve(
        proposing("refund", {"act": {"die": True}}, tools), proposing("lookup", {}, tools, name="next")
    )
    stream = approve(server)
    assert stream.text.startswith("Outcome unknown")

    fake.bring_up()
    page = server.page(agent="next")
    page.say("go")
    assert page.resume(YES).results == ["done"]
    assert [name for name, _ in fake.calls] == ["refund", "lookup"]


def test_a_server_that_died_during_pauses_is_reconnected_once(serve, fake):
    server = serve(proposing("refund", {}, fake.server()))
    pages = [server.page() for _ in range(5)]
    for page in pages:
        page.say("go")
    fake.take_down()
    fake.bring_up()
    streams = together(*[lambda page=page: page.resume(YES) for page in pages])

    assert [stream.results for stream in streams] == [["done"]] * 5
    assert (len(fake.calls), len(fake.starts)) == (5, 2)


def test_an_approval_that_cannot_reach_the_server_leaves_the_pause_open(serve, fake):
    server = serve(proposing("refund", {}, fake.server(name="shop")))
    page = server.page()
    [interrupt] = page.say("go").interrupts
    fake.take_down()

    stream = page.resume(YES)
    assert "shop cannot be reached" in stream.error_message
    inbox = server.http.post(
        f"/api/pauses/{interrupt['id']}/answer", json={"status": "resolved", "payload": YES}
    )
    assert inbox.status_code == 503
    assert stream.interrupts == [interrupt] and server.records("decide") == []

    fake.bring_up()
    assert page.resume(YES).results == ["done"] and len(fake.calls) == 1


def test_a_call_can_be_declined_while_the_server_is_down(serve, fake):
    page = serve(proposing("refund", {}, fake.server())).page()
    page.say("go")
    fake.take_down()
    stream = page.resume({"approved": False})

    assert stream.text.startswith("Declined")


def test_an_allowed_call_that_cannot_be_sent_did_not_run(serve, fake):
    page = serve(proposing("lookup", {}, fake.server(allow=["lookup"]))).page()
    fake.take_down()

    assert "so it did not run" in page.say("go").results[0]


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (
            {"result": {"isError": True, "content": [{"type": "text", "text": "No."}]}},
            REPORTED,
        ),
        ({"error": {"code": -32602, "message": "No."}}, REPORTED),
        ({"error": {"code": -32603, "message": "No."}}, "Outcome unknown"),
        ({"result": {"content": 7}}, "Outcome unknown"),
    ],
)
def test_an_error_is_a_failure_but_an_unreadable_answer_is_not(serve, fake, answer, told):
    stream = approve(serve(proposing("refund", {"act": {"answer": answer}}, fake.server())))

    assert stream.results[0].startswith(told) and len(fake.calls) == 1


@http_only
@pytest.mark.parametrize(
    ("status", "told"),
    [(202, "Outcome unknown"), (307, "Outcome unknown"), (504, "Outcome unknown"), (403, "HTTP 403")],
)
def test_no_http_status_makes_a_call_be_sent_again(serve, fake, status, told):
    stream = approve(serve(proposing("refund", {"act": {"status": status}}, fake.server())))

    assert told in stream.results[0] and len(fake.calls) == 1


@stdio_only
def test_a_result_after_the_timeout_is_added_to_the_log(serve, fake):
    (fake.folder / "hold").touch()
    server = serve(proposing("refund", {}, fake.server(rules={"refund": {"timeout": 0.05}})))
    assert approve(server).results[0].startswith("Outcome unknown")

    before = len(server.records("task.complete"))
    (fake.folder / "hold").unlink()
    eventually(lambda: len(server.records("task.complete")) > before)
    assert "succeeded" in str(server.records("task.complete")[-1]) and len(fake.calls) == 1


@stdio_only
async def test_a_call_has_a_timeout_unless_it_is_given_none(fake):
    for options, timeout in [({}, 600), ({"timeout": None}, None)]:
        async with aclosing(fake.server(**options)) as server:
            assert {tool.options.timeout for tool in await server.tools()} == {timeout}


@stdio_only
def test_a_server_that_stops_answering_is_replaced_but_may_finish_its_call(serve, fake):
    (fake.folder / "hold").touch()
    server = serve(proposing("refund", {}, fake.server(connect_timeout=3)))
    first = in_background(lambda: approve(server))
    eventually(lambda: fake.calls)
    old = fake.starts[0]["pid"]
    (fake.folder / f"deaf-{old}").touch()
    second = in_background(lambda: approve(server))
    eventually(lambda: len(fake.calls) == 2)
    (fake.folder / "hold").unlink()

    assert first.result().results == second.result().results == ["done"]
    eventually(lambda: not is_running(old))
