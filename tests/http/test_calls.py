"""The routes for a toolbox's calls."""

import signal

import httpx
import pytest

from pausepoint import Toolbox, tool
from tests.support.server import SECRET
from tests.support.shop import YES, Shop
from tests.support.waiting import eventually, in_background

CALLS = "/api/agents/bank/calls"
PAY = {"tool": "pay", "arguments": {"amount": 10}, "key": "rent"}


@pytest.fixture
def database_url(tmp_path):
    """The commands behind these routes are tested on both databases with the runs."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def server(serve, paid):
    @tool(requires_confirmation=True)
    def pay(amount: int = 1) -> str:
        paid.append(amount)
        return "Paid."

    return serve(Toolbox("bank", [pay]), Shop().agent, jwt_secret=SECRET, max_waiters_per_user=1)


def test_a_call_waits_for_its_approval_and_its_key_names_it_for_good(server, paid):
    http = server.http
    call = http.post(CALLS, json=PAY, headers={"user-agent": "nightly/1.0"}).json()
    url, pause = f"{CALLS}/{call['id']}", f"/api/pauses/{call['pauseId']}"
    assert call["status"] == "open" and http.get(url, params={"wait": 0.05}).json() == call
    assert http.get(pause).json()["caller"] == {"client": "nightly/1.0"}
    assert server.http_as("grace").get(url).status_code == 404

    waiting = in_background(lambda: http.get(url, params={"wait": 600}).json())
    server.http_as("bo", "approver").post(f"{pause}/answer", json={"status": "resolved", "payload": YES})
    assert waiting.result() == call | {"status": "succeeded", "result": "Paid."}
    assert http.post(CALLS, json=PAY).json() == waiting.result() and paid == [10]
    assert http.post(CALLS, json=PAY | {"arguments": {"amount": 11}}).json()["code"] == "key_reused"


def test_a_bad_request_names_its_cause_and_asks_nobody(server):
    for url, body, status, named in [
        (CALLS, {"tool": "pay"}, 422, "key"),
        (CALLS, PAY | {"key": ""}, 422, "key"),
        (CALLS, {"tool": "pay", "args": {"amount": 10}, "key": "k"}, 422, "args"),
        (CALLS, PAY | {"arguments": {"amount": "ten"}}, 422, "amount"),
        (CALLS, PAY | {"tool": "steal"}, 404, "steal"),
        ("/api/agents/shop/calls", PAY | {"tool": "look_up"}, 404, "only a toolbox"),
    ]:
        response = server.http.post(url, json=body)
        assert response.status_code == status and named in response.json()["message"], body
    assert server.http.get(f"{CALLS}/none", params={"wait": "nan"}).status_code == 422
    assert server.http.get("/api/pauses", params={"status": "all"}).json()["pauses"] == []


def test_a_waiter_leaves_with_its_client_and_only_cancelling_withdraws_the_call(server):
    url = f"{CALLS}/{server.http.post(CALLS, json=PAY).json()['id']}"
    with pytest.raises(httpx.ReadTimeout):
        server.http.get(url, params={"wait": 60}, timeout=0.5)
    eventually(lambda: server.http.get(url, params={"wait": 0.01}).json().get("status") == "open", 30)
    assert server.http.post(f"{url}/cancel").json()["status"] == "cancelled"


def test_a_drain_answers_a_waiter_at_once(spawn, tmp_path):
    (tmp_path / "bank.py").write_text(
        "from pausepoint import Toolbox, tool\n"
        "@tool(requires_confirmation=True)\n"
        "def pay(amount: int): ...\n"
        "bank = Toolbox('bank', [pay])\n"
    )
    server = spawn("bank.py", PAUSEPOINT_JWT_SECRET=SECRET, PAUSEPOINT_MAX_WAITERS_PER_USER=1)
    call = server.http.post(CALLS, json=PAY).json()

    def wait(seconds):
        """The call, or None while this user's other request is waiting."""
        response = server.http.get(f"{CALLS}/{call['id']}", params={"wait": seconds})
        return None if response.status_code == 429 else response.json()

    waiting = in_background(lambda: eventually(lambda: wait(600)))
    eventually(lambda: wait(0.01) is None)
    server.signal(signal.SIGTERM)
    assert waiting.result() == call
