"""`access`, `auditors` and the admin role."""

import json
import re

import pytest

from tests.support.page import declared, user
from tests.support.server import SECRET
from tests.support.shop import REFUND, UNLOCK, YES, Shop
from tests.support.waiting import eventually

CLOSED = {"name": "vault", "description": "Hush.", "access": ["staff"], "auditors": ["inspector"]}


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture
def vault():
    """Its thread `t` is ada's, and has a refund that waits for finance and a form that waits for her."""
    return Shop([REFUND, UNLOCK], approvers=["finance"], agent=CLOSED)


@pytest.fixture
def server(serve, vault):
    server = serve(vault.agent, Shop().agent, jwt_secret=SECRET, admin_role="ops")
    page = server.page("t")
    page.http = server.http_as("ada", "staff")
    page.say("Hush: refund it.")
    server.refund, server.form = page.interrupts
    return server


def requests(server, agent, pause, call):
    """For every operation in the OpenAPI document, requests that name these things wherever it lets them."""
    names = {"agent": agent, "thread_id": "t", "pause_id": pause, "call_id": call, "record_id": call}
    answer = {"id": pause, "status": "cancelled"}
    body = answer | {
        "threadId": "t",
        "runId": "r",
        "messages": [],
        "answers": [answer],
        "outcome": "failed",
        "agent": agent,
        "owner": "ada",
        "reason": "Why not?",
        "matching": "refund",
        "expiresIn": 60,
        "tool": "refund",
        "arguments": {"order": "A1", "amount": 1},
        "key": "k",
    }
    chap = {"workspace": f"wsp_{agent}", "from": "human:ada"}
    reads = [
        {"jsonrpc": "2.0", "id": "1", "method": method, "params": chap}
        for method in ("audit.read", "audit.verify_chain", "workspace.describe")
    ]
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        url = re.sub(r"\{(\w+)\}", lambda name: names.get(name[1], call), path)
        for method in methods:
            for query in ({"threadId": "t"}, {"agent": agent, "threadId": "t"}):
                for sent in reads if path == "/chap" else [None if method in ("get", "delete") else body]:
                    yield path, {"method": method, "url": url, "params": query, "json": sent}


@pytest.mark.parametrize(
    "who", [("mallory", "auditor", "recorder"), ("ada",)], ids=["stranger", "lost access"]
)
def test_no_route_tells_an_outsider_a_closed_agent_from_a_missing_one(server, vault, who):
    halt = {"reason": "Hush.", "tool": "look_up"}
    server.http_as("olga", "ops").put("/api/agents/vault/halt", json=halt).raise_for_status()
    outsider = server.http_as(*who)
    paths = set()
    for pause in (server.refund, server.form):
        real = ("vault", pause["id"], pause["toolCallId"])
        invented = ("ghost", "pause_ghostly", "call_ghostly")

        def seen(request, names):
            response = outsider.request(**request)
            text = response.text
            # An answer may repeat what the request said.
            for name in sorted(names, key=len, reverse=True):
                text = text.replace(name, "…") if name in json.dumps(request) else text
            assert not re.search("vault|hush|inspector|finance|staff|A1", text), (request, text)
            return response.status_code, text

        for (path, request), (_, twin) in zip(
            requests(server, *real), requests(server, *invented), strict=True
        ):
            answers = seen(request, real), seen(twin, invented)
            assert answers[0][0] < 500 and answers[0] == answers[1], request
            paths.add(path)

    assert len(paths) > 20 and vault.effects == []
    assert len(list(server.client("ada", "staff").inbox())) == 2


def test_an_approver_decides_without_access_and_sees_no_more_than_that(server, vault):
    grace = server.http_as("grace", "finance")
    assert [agent["name"] for agent in grace.get("/config").json()["agents"]] == ["shop"]
    [pause] = grace.get("/api/pauses", params={"agent": "vault"}).json()["pauses"]
    assert grace.get(f"/api/pauses/{pause['id']}").json()["messages"][0]["content"] == "Hush: refund it."
    assert grace.get(f"/api/pauses/{server.form['id']}").status_code == 404
    assert grace.post("/vault/agui", json=server.page().body(messages=[user("hi")])).status_code == 404

    grace.post(f"/api/pauses/{pause['id']}/answer", json={"status": "resolved", "payload": YES})
    assert eventually(lambda: vault.effects) == [("refund", "A1", 10)]


def test_auditors_replace_the_auditor_role(server):
    for roles, auditable, statuses in [
        (["inspector"], ["vault"], [200, 403]),
        (["auditor", "staff"], ["shop"], [403, 200]),
        (["ops"], [], [404, 403]),
    ]:
        http = server.http_as("lee", *roles)
        assert http.get("/config").json()["auditable"] == auditable
        assert [
            http.get("/api/audit", params={"agent": name}).status_code for name in ("vault", "shop")
        ] == statuses


def test_an_approver_reads_nothing_said_after_a_call_that_is_held_behind_an_interrupt(serve):
    server = serve(Shop([UNLOCK, REFUND], approvers=["finance"]).agent, jwt_secret=SECRET)
    page = server.page(tools=declared("refund"))
    page.say("Refund it.")
    page.say("Something private.")
    assert page.stored()["messages"][-1]["content"] == "Something private."

    grace = server.http_as("grace", "finance")
    [pause] = grace.get("/api/pauses").json()["pauses"]
    detail = grace.get(f"/api/pauses/{pause['id']}")
    assert "Refund it." in detail.text and "private" not in detail.text
