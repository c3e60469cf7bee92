import signal
import socket
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from tests.production import bank
from tests.production.steps import YES, last_words, orders, outcomes, paused
from tests.support.waiting import eventually, in_background

pytestmark = pytest.mark.fresh_interpreter
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def refuses_connections(server):
    try:
        socket.create_connection(("127.0.0.1", server.port)).close()
    except ConnectionError:
        return True
    return False


def held_in_its_function(server, order):
    gate, page = bank.hold(order), paused(server, order=order)
    stream = in_background(lambda: page.resume(YES))
    eventually(lambda: order in orders())
    return gate, stream


@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_in_progress_finishes_while_new_ones_are_refused(replica, workers):
    server = replica("--workers", workers, PAUSEPOINT_DRAIN_SECONDS=100, PAUSEPOINT_LEASE_SECONDS=10)
    gate, stream = held_in_its_function(server, "A1")
    server.signal(signal.SIGTERM)

    eventually(lambda: refuses_connections(server))
    with pytest.raises(httpx.TransportError):
        paused(server, order="B2")
    gate.unlink()
    assert stream.result().text == "Told: Refunded A1."
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log


@sqlite_only
@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_that_outlasts_the_drain_gets_a_terminal_event(replica, successor, workers):
    server = replica("--workers", workers, PAUSEPOINT_DRAIN_SECONDS=0.3, PAUSEPOINT_LEASE_SECONDS=3)
    _, stream = held_in_its_function(server, "A1")
    server.signal(signal.SIGTERM)

    assert stream.result().error == "shutting_down"
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log
    assert "unknown" in last_words(successor())
    assert orders() == ["A1"]


@sqlite_only
def test_a_run_with_no_client_is_waited_for(replica, successor):
    server = replica(PAUSEPOINT_DRAIN_SECONDS=100)
    gate = bank.hold("A1")
    url = f"/api/pauses/{paused(server).interrupts[0]['id']}/answer"
    server.http.post(url, json={"status": "resolved", "payload": YES}).raise_for_status()
    eventually(orders)
    server.signal(signal.SIGTERM)

    eventually(lambda: refuses_connections(server))
    gate.unlink()
    assert server.process.wait(60) == 0
    assert outcomes(successor()) == ["succeeded"]


@sqlite_only
def test_a_request_that_is_still_arriving_starts_no_run(replica, successor):
    server = replica()
    request = httpx.Request("POST", server.url, json=server.page().body(messages=[]))
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = "POST /agui HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\n"
        connection.sendall(f"{head}content-length: {len(request.content)}\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(1000)
        server.signal(signal.SIGTERM)
        eventually(lambda: refuses_connections(server))
        connection.sendall(request.content)
        response = connection.makefile("rb").read()
    assert response.startswith(b"HTTP/1.1 503") and b"shutting down" in response


@sqlite_only
def test_a_request_that_outlasts_the_drain_is_told_to_retry(replica):
    server = replica(PAUSEPOINT_DRAIN_SECONDS=0)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            b"POST /agui HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n"
        )
        assert b"100 Continue" in connection.recv(1000)
        server.signal(signal.SIGTERM)
        response = connection.makefile("rb").read()
    assert response.startswith(b"HTTP/1.1 503") and b"shutting_down" in response
    assert server.process.wait(60) == 0 and "Traceback" not in server.log


@sqlite_only
def test_a_second_interrupt_ends_the_drain(replica):
    server = replica(PAUSEPOINT_DRAIN_SECONDS=1000)
    _, stream = held_in_its_function(server, "A1")
    server.signal(signal.SIGINT)
    eventually(lambda: refuses_connections(server))
    server.signal(signal.SIGINT)

    # 0 where a shell has started the tests in the background, with the signal ignored.
    assert server.process.wait(60) in (0, 130)
    assert stream.result().error == "shutting_down"
    assert "Traceback" not in server.log


@sqlite_only
def test_workers_do_not_outlive_their_supervisor(replica):
    server = replica("--workers", 2)
    children = psutil.Process(server.process.pid).children()
    server.signal(signal.SIGKILL)
    try:
        eventually(lambda: refuses_connections(server))
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_an_inbox_answer_whose_commit_outlasts_the_drain_is_told_to_retry(replica, database_url):
    server = replica(PAUSEPOINT_DRAIN_SECONDS=0)
    url = f"/api/pauses/{paused(server).interrupts[0]['id']}/answer"
    with psycopg.connect(database_url) as rival:
        rival.execute("SELECT FROM chap_meta FOR UPDATE")
        answer = in_background(lambda: server.http.post(url, json={"status": "resolved", "payload": YES}))
        eventually(lambda: rival.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        server.signal(signal.SIGTERM)
        assert (answer.result().status_code, answer.result().json()["code"]) == (503, "shutting_down")
    assert server.process.wait(60) == 0
    assert orders() == []


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stop_is_an_ordinary_exit_that_loses_nothing_that_a_tool_wrote(spawn, workers):
    Path("agents.py").write_text(
        "import atexit\n"
        "from pausepoint import Agent, testing, tool\n"
        "notes, held = open('notes.txt', 'a'), []\n"
        "atexit.register(lambda: notes.writelines(held))\n"
        "note = tool(lambda: (print('Noted.', file=notes), held.append('Held.')), name='note')\n"
        "clerk = Agent('clerk', model=testing.ScriptedModel(testing.call('note'), 'Done.'), tools=[note])\n"
    )
    server = spawn("agents.py", "--workers", workers)
    assert server.page().say("Take a note.").text == "Done."
    server.signal(signal.SIGTERM)
    assert server.process.wait(60) == 0
    assert Path("notes.txt").read_text() == "Noted.\nHeld."
