import json
import socket
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pausepoint.http.bodies import ValueCounter
from tests.support.page import user
from tests.support.server import SECRET
from tests.support.shop import REFUND, YES, Shop
from tests.support.waiting import eventually

MEGABYTE = 1024 * 1024
TEXT = st.text('"\\,]}[{aé', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=20,
)


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/pausepoint.db"


def upload(server, length, body=b"", who="ada"):
    """A request whose body stops after `body`. The server asks for the body once it has admitted it."""
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60)
    head = f"POST /agui HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {server.token(who)}\r\n"
    expect = "" if body else "expect: 100-continue\r\n"
    connection.sendall(f"{head}{expect}content-length: {length}\r\n\r\n".encode() + body)
    return connection


def answer(connection):
    """The status, and the message if there is one."""
    received = connection.recv(4096)
    while received[9:12] != b"100" and not received.endswith(b"}"):
        received += connection.recv(4096)
    return int(received[9:12]), received.partition(b"\r\n\r\n")[2].decode()


def punctuation(value):
    if not isinstance(value, list | dict):
        return 0
    return max(len(value), 1) + sum(map(punctuation, value.values() if isinstance(value, dict) else value))


@given(VALUES, st.integers(1, 9))
def test_values_are_counted_alike_however_the_text_is_cut(value, size):
    text, counter = json.dumps(value, ensure_ascii=False).encode(), ValueCounter()
    for start in range(0, len(text), size):
        counter.feed(text[start : start + size])
    assert counter.count == punctuation(value)


def test_a_state_of_empty_lists_is_refused_long_before_it_has_arrived(serve):
    server = serve(Shop().agent)
    with upload(server, 24 * MEGABYTE, b'{"state":[' + b"[]," * 130_000) as connection:
        status, message = answer(connection)
    assert status == 413 and "PAUSEPOINT_MAX_JSON_VALUES" in message
    assert server.page().say("[]," * 300_000).text == "Done."


def test_stalled_uploads_are_counted_for_each_user_and_in_all_and_answers_still_pass(serve):
    shop = Shop(REFUND)
    server = serve(shop.agent, jwt_secret=SECRET)
    page = server.page()
    page.say("refund")

    with ExitStack() as stalled:

        def stall(who):
            return answer(stalled.enter_context(upload(server, 24 * MEGABYTE, who=who)))

        own = [stall("ada") for _ in range(20)]
        assert [status for status, _ in own] == [100] * 2 + [429] * 18
        assert "PAUSEPOINT_MAX_UPLOAD_BYTES_PER_USER" in own[-1][1]
        others = [stall(who) for who in "bcde"]
        assert [status for status, _ in others] == [100, 100, 100, 503]
        assert "PAUSEPOINT_MAX_UPLOAD_BYTES)" in others[-1][1]

        page.resume(YES)
        assert len(shop.effects) == 1

    def admitted():
        with upload(server, 24 * MEGABYTE) as connection:
            return answer(connection)[0] == 100

    eventually(admitted)


def test_an_upload_has_a_time_limit(serve):
    with upload(serve(Shop().agent, upload_timeout=0.05), 100, b"{") as connection:
        status, message = answer(connection)
        assert connection.recv(1) == b""
    assert status == 408 and "PAUSEPOINT_UPLOAD_TIMEOUT" in message


def test_the_only_body_in_progress_always_fits(serve):
    page = serve(Shop().agent, max_upload_bytes=1, max_upload_bytes_per_user=1).page()
    assert page.run(messages=[user("x" * 100_000)]).text == "Done."


def test_headers_that_never_end_are_refused(spawn):
    server = spawn(PAUSEPOINT_MAX_HEADER_BYTES=20_000)
    assert server.http.get("/health", headers={"x-token": "x" * 16_000}).is_success
    assert server.page().run(messages=[user("x" * 1_000_000)]).text
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nx-endless: " + b"x" * 20_000)
        status, message = answer(connection)
    assert status == 431 and "PAUSEPOINT_MAX_HEADER_BYTES" in message


def test_a_body_stays_counted_while_its_run_outlives_the_connection(serve):
    shop = Shop(REFUND, requires_confirmation=False)
    shop.gate.clear()
    server = serve(shop.agent, jwt_secret=SECRET, max_upload_bytes_per_user=MEGABYTE)
    body = json.dumps(server.page().body(messages=[user("x" * 800_000)])).encode()
    with upload(server, len(body), body):
        eventually(lambda: shop.effects)

    def status():
        with upload(server, len(body)) as connection:
            return answer(connection)[0]

    assert [status() for _ in range(5)] == [429] * 5
    shop.gate.set()
    eventually(lambda: status() == 100)
