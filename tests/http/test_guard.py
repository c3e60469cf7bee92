from contextlib import ExitStack

import httpx
import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from pausepoint import ConfigurationError, Settings, create_app, testing
from pausepoint.http.guard import Guard
from tests.support.server import SECRET, Server
from tests.support.shop import REFUND, YES, Shop

APP = "https://app.example.com"
CONTAINER = {"allow_unauthenticated": True}
# uvicorn believes a proxy on loopback about who its client is.
FROM_ELSEWHERE = {"x-forwarded-for": "192.0.2.7"}


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(shop=None, **settings):
            client = stack.enter_context(testing.serve((shop or Shop()).agent, **settings))
            return stack.enter_context(Server(client.url, "shop", settings.get("jwt_secret"), None))

        yield started


def served(server, header, values):
    statuses = {value: server.http.get("/config", headers={header: value}).status_code for value in values}
    assert set(statuses.values()) <= {200, 403}
    return [value for value in values if statuses[value] == 200]


LOOPBACK_HOSTS = ["localhost", "LOCALHOST:9001", "127.0.0.1:80", "127.8.8.8", "[::1]:9001"]
FOREIGN_HOSTS = [
    "example.com",
    "localhost.example.com",
    "127.0.0.1.example.com",
    "example.com@localhost",
    "0.0.0.0:9001",
    "192.0.2.7",
    "testserver",
    "[::1",
    "",
]
LOOPBACK_ORIGINS = ["http://localhost:3000", "https://127.0.0.1", "http://[::1]:5173"]
FOREIGN_ORIGINS = [
    "null",
    "",
    "file://",
    "http://localhost.example.com",
    "http://localhost@example.com",
    "http://app.example.com",
    f"{APP}:8443",
    f"{APP}.example.org",
]


@pytest.mark.parametrize("settings", [{}, CONTAINER], ids=["default", "container"])
def test_without_authentication_hosts_and_origins_must_be_loopback(start, settings):
    server = start(**settings)
    assert served(server, "host", LOOPBACK_HOSTS + FOREIGN_HOSTS) == LOOPBACK_HOSTS
    assert served(server, "origin", [*LOOPBACK_ORIGINS, APP, *FOREIGN_ORIGINS]) == LOOPBACK_ORIGINS
    rebound = {"host": "example.com", "origin": "http://example.com"}
    assert "PAUSEPOINT_ALLOWED_HOSTS" in server.http.get("/config", headers=rebound).json()["message"]


@pytest.mark.parametrize(("settings", "status"), [({}, 403), (CONTAINER, 200), ({"jwt_secret": SECRET}, 200)])
def test_another_machine_needs_authentication_or_the_setting(start, settings, status):
    assert start(**settings).http.get("/config", headers=FROM_ELSEWHERE).status_code == status


def test_more_hosts_can_be_named(start):
    server = start(allowed_hosts="Agents.internal, https://pausepoint:9001")
    named = ["agents.internal:8080", "pausepoint", "localhost"]
    assert served(server, "host", named + FOREIGN_HOSTS) == named
    assert served(start(allowed_hosts="*"), "host", ["example.com"]) == ["example.com"]


def test_listed_origins_replace_the_loopback_ones_but_not_the_servers_own(start):
    server = start(cors_origins=f"{APP.upper()}/")
    assert served(server, "origin", [APP, server.url, *LOOPBACK_ORIGINS, *FOREIGN_ORIGINS]) == [
        APP,
        server.url,
    ]


def test_with_authentication_any_host_is_served_and_origins_are_still_checked(start):
    server = start(jwt_secret=SECRET)
    console = {"host": "agents.example.com", "origin": "https://agents.example.com"}
    assert server.http.get("/config", headers=console).status_code == 200
    assert served(server, "origin", [APP]) == []
    assert served(start(jwt_secret=SECRET, cors_origins="*"), "origin", [APP]) == [APP]


def test_a_foreign_page_cannot_approve_with_a_request_that_needs_no_preflight(start):
    shop = Shop(REFUND)
    server = start(shop, **CONTAINER)
    url = f"/api/pauses/{server.page().say('Refund.').interrupts[0]['id']}/answer"
    headers = {"origin": APP, "content-type": "text/plain"}
    response = server.http.post(url, json={"status": "resolved", "payload": YES}, headers=headers)
    assert (response.status_code, response.json()["code"]) == (403, "forbidden")
    assert "access-control-allow-origin" not in response.headers
    assert shop.effects == [] and server.records("decide.") == []


def test_a_preflight_needs_no_token_and_the_page_can_read_streams_and_refusals(start):
    server = start(jwt_secret=SECRET, cors_origins=APP)
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    preflight = httpx.options(f"{server.url}/agui", headers={"origin": APP, **asked})
    assert preflight.is_success and preflight.headers["access-control-allow-headers"] == "authorization"
    assert "access-control-allow-credentials" not in preflight.headers
    assert httpx.options(f"{server.url}/agui", headers={"origin": f"{APP}:1", **asked}).status_code == 403

    stream = server.http.post("/agui", json=server.page().body(), headers={"origin": APP})
    refusal = httpx.post(f"{server.url}/agui", headers={"origin": APP})
    assert (stream.status_code, refusal.status_code) == (200, 401)
    assert {each.headers["access-control-allow-origin"] for each in (preflight, stream, refusal)} == {APP}


@pytest.mark.parametrize(
    "origin", ["*", "app.example.com", f"{APP}/chat", "https://*.example.com", "https://"]
)
def test_an_origin_that_is_unsafe_or_can_never_match_is_refused_at_start(origin):
    with pytest.raises(ConfigurationError, match="PAUSEPOINT_CORS_ORIGINS"):
        create_app([Shop().agent], Settings(cors_origins=origin, **CONTAINER))


def test_a_test_client_needs_no_setting():
    with TestClient(create_app([Shop().agent])) as client:
        assert client.get("/config").json()["user"]["id"] == "local"


@pytest.mark.parametrize(
    ("url", "host", "peer", "status"),
    [
        ("http://test", "test", "127.0.0.1", 200),
        ("http://app", "app", "caller", 200),
        ("http://app", "app", "192.0.2.7", 403),
        ("http://localhost", "localhost", "192.0.2.7", 403),
        ("http://app", "example.com", "127.0.0.1", 403),
        ("http://example.com", "example.com", "127.0.0.1", 403),
        ("http://127.0.0.1", "app", "127.0.0.1", 403),
        ("http://127.0.0.1", "localhost", "unknown", 403),
    ],
)
async def test_only_a_direct_call_of_the_app_may_make_up_its_host(url, host, peer, status):
    transport = httpx.ASGITransport(Guard(Response(), Settings(), frozenset()), client=(peer, 1))
    async with httpx.AsyncClient(transport=transport) as client:
        assert (await client.get(url, headers={"host": host})).status_code == status
