import pytest
from ag_ui.core import AgentCapabilities
from fastapi import FastAPI
from fastapi.testclient import TestClient

from pausepoint import Client, Settings, create_app, testing
from pausepoint.notify import Notifier
from pausepoint.testing import call
from tests.support.page import user
from tests.support.server import SECRET
from tests.support.shop import REFUND, UNLOCK, YES, Shop
from tests.support.waiting import eventually


def test_discovery(serve):
    http = serve(Shop().agent, Shop(agent={"name": "second", "description": "Another."}).agent).http

    assert http.get("/status").json() == {"status": "available"}
    assert [http.get(path).status_code for path in ("/health", "/ready", "/docs")] == [200] * 3
    assert http.get("/config").json()["agents"][1] == {
        "name": "second",
        "description": "Another.",
        "url": "/second/agui",
    }
    assert {"/agui", "/api/pauses/{pause_id}/answer", "/chap"} <= http.get("/openapi.json").json()[
        "paths"
    ].keys()
    capabilities = AgentCapabilities.model_validate(http.get("/shop/capabilities").json())
    assert capabilities.human_in_the_loop.approve_with_edits
    assert capabilities.tools.items[0].metadata == {"pausepoint": {"kind": "confirmation"}}


def test_each_agent_has_its_own_threads_and_log_and_the_first_answers_at_agui(serve):
    server = serve(Shop("First.").agent, Shop(REFUND, agent={"name": "second"}).agent)
    server.page("t", agent="second").say("refund")
    assert b"First." in server.http.post("/agui", json=server.page("t").body(messages=[user("hi")])).content
    assert (server.methods("shop"), len(server.methods("second"))) == ([], 2)


def test_errors_before_a_stream_have_a_status_and_a_code(serve):
    http = serve(Shop().agent).http
    for method, path, status, code in [
        ("POST", "/nobody/agui", 404, "not_found"),
        ("GET", "/no/such/route", 404, "not_found"),
        ("GET", "/agui", 405, "invalid_request"),
        ("GET", "/api/agents/shop/threads/none%00", 404, "not_found"),
        ("POST", "/api/agents/shop/threads/none/cancel", 404, "not_found"),
        ("DELETE", "/api/agents/nobody/threads/t", 404, "not_found"),
        ("GET", "/api/pauses/none%00", 404, "not_found"),
        ("POST", "/api/pauses/none/answer", 422, "invalid_request"),
        ("GET", "/api/pauses?limit=0", 422, "invalid_request"),
        ("GET", "/api/pauses?status=pending", 422, "invalid_request"),
        ("GET", "/api/pauses?cursor=nan~x", 422, "invalid_request"),
        ("GET", "/api/pauses?tool=%00", 422, "invalid_request"),
    ]:
        response = http.request(method, path)
        assert (response.status_code, response.json()["code"]) == (status, code), path


@pytest.mark.parametrize("thread_id", ["a/b c?d#e", "..", "é%2F'; DROP TABLE threads;--"])
def test_a_thread_id_is_only_text(serve, thread_id):
    server = serve(Shop(REFUND).agent)
    client = server.client()
    assert client.send("refund", thread_id).pauses[0].thread_id == thread_id
    [listed] = server.http.get("/api/agents/shop/threads").json()["threads"]
    assert (listed["threadId"], listed["title"]) == (thread_id, "refund")
    client.delete(thread_id)


def test_deleting_a_thread_cancels_its_pauses_and_keeps_the_log(serve):
    shop = Shop(REFUND)
    server = serve(shop.agent)
    page = server.page()
    page.say("refund")

    assert page.http.delete(page.thread_url).status_code == 204
    assert page.http.get(page.thread_url).status_code == 404 and list(server.client().inbox("all")) == []
    page.resume(YES)
    assert shop.effects == []
    assert [record["reason"] for record in server.records("control.cancel")] == ["thread_deleted"]
    assert server.verify()["ok"]


def test_the_cancel_route_cancels_open_pauses_and_calls_no_model(serve):
    shop = Shop(REFUND)
    page = serve(shop.agent).page()
    page.say("refund")
    thread = page.http.post(f"{page.thread_url}/cancel").json()
    assert (thread["pauses"], thread["running"], len(shop.model.prompts)) == ([], False, 1)
    assert thread["messages"][-1]["content"].startswith("Cancelled")


def test_the_inbox_is_paged_and_filtered(serve):
    refunds = [call("refund", order=f"A{n}", amount=1) for n in range(5)]
    server = serve(
        Shop(refunds, call("unlock", account="ada"), approvers=["finance"]).agent, jwt_secret=SECRET
    )
    server.page("one").say("refund")
    server.page("two", user="grace").say("unlock")
    grace = server.client("grace", "finance", "sales")
    grace.answer(next(grace.inbox(tool="refund")).reject())

    def pages(**query):
        page = grace.http.get("/api/pauses", params={"limit": 2, **query}).json()
        ids = [pause["id"] for pause in page["pauses"]]
        return [ids, *(pages(**query | {"cursor": page["next"]}) if page["next"] else ())]

    everything = [pause_id for page in pages(status="all") for pause_id in page]
    assert len(set(everything)) == len(everything) == 6 and grace.pause(everything[0]).tool == "unlock"
    assert [len(page) for page in pages(status="open")] == [2, 2, 1]
    assert pages(status="all", limit=5000) == [everything]
    assert [
        len(pages(**query)[0])
        for query in ({"status": "closed"}, {"status": "declined,expired"}, {"threadId": "two"})
    ] == [1] * 3
    assert [pause.data["mayDecide"] for pause in server.client("ada").inbox()] == [False] * 4


@pytest.mark.parametrize("status", ["open", "all"])
def test_the_inbox_tells_apart_what_the_caller_may_decide(serve, status):
    server = serve(Shop(REFUND, REFUND, UNLOCK, UNLOCK, approvers=["finance"]).agent, jwt_secret=SECRET)
    for owner in ("ada", "grace", "ada", "grace"):
        server.page(user=owner).say("go")

    def listed(may_decide, *who):
        pauses = list(server.client(*who).inbox(status, may_decide=may_decide))
        assert {pause.data["mayDecide"] for pause in pauses} == {may_decide}
        return [(pause.data["owner"], pause.tool) for pause in pauses]

    assert listed(True, "grace", "finance") == [("grace", "unlock"), ("ada", "refund")]
    assert listed(False, "grace", "finance") == [("grace", "refund")]
    assert listed(True, "ada") == [("ada", "unlock")]
    assert listed(False, "ada") == [("ada", "refund")]
    assert server.http.get("/api/pauses?mayDecide=perhaps").json()["code"] == "invalid_request"


def test_two_apps_mounted_under_prefixes_share_nothing(tmp_path):
    shops = {"eu": Shop(REFUND), "us": Shop(REFUND)}
    site = FastAPI()
    for region, shop in shops.items():
        site.mount(
            f"/{region}", create_app([shop.agent], Settings(database_url=f"sqlite:///{tmp_path}/{region}.db"))
        )

    with testing.serve_app(site) as url, Client(f"{url}/eu") as eu, Client(f"{url}/us") as us:
        eu.resume(eu.send("refund", "t").pauses[0].approve())
        assert us.restore("t").messages == list(us.audit()) == []
        assert len(us.send("refund", "t").pauses) == 1
        assert (len(shops["eu"].effects), shops["us"].effects) == (1, [])
        assert 'outcome="success"' in eu.http.get("/metrics").text
        assert 'outcome="success"' not in us.http.get("/metrics").text
        assert us.http.get("/config").json()["agents"][0]["url"] == "/us/shop/agui"


def test_the_app_works_under_starlettes_test_client_and_can_be_started_again():
    app = create_app([Shop().agent])
    for thread_id in ("one", "two"):
        with TestClient(app) as client:
            assert (
                b"Done."
                in client.post(
                    "/agui", json={"threadId": thread_id, "runId": "r", "messages": [user("hi")]}
                ).content
            )


def test_a_server_whose_background_task_has_died_is_not_ready(monkeypatch):
    async def die(self):
        raise RuntimeError("no way to send")

    monkeypatch.setattr(Notifier, "deliver_forever", die)
    with TestClient(create_app([Shop().agent])) as client:
        eventually(lambda: client.get("/ready").status_code == 503)
        assert "outbox" in client.get("/ready").json()["message"] and client.get("/health").is_success
