import base64
import hmac
import json
import re
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from pausepoint import ConfigurationError, Settings, create_app, testing
from pausepoint.http.identity import fetch, jwks
from tests.support.forked import pausepoint
from tests.support.server import SECRET, Server
from tests.support.shop import REFUND, YES, Shop
from tests.support.waiting import eventually, in_background, together

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
PUBLIC_PEM = KEYS["RS256"].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def claims(**changes):
    given = {"sub": "ada", "exp": time.time() + 600} | changes
    return {name: value for name, value in given.items() if value is not None}


def signed(algorithm, kid=None):
    return jwt.encode(claims(), KEYS[algorithm], algorithm, {"kid": kid or algorithm})


def public(algorithm, **fields):
    jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(KEYS[algorithm].public_key(), as_dict=True)
    return jwk | {"kid": algorithm} | fields


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def by_hand(header, key=b"", **changes):
    """What PyJWT would refuse to make."""
    text = ".".join(encoded(json.dumps(part).encode()) for part in (header, claims(**changes)))
    return f"{text}.{encoded(hmac.digest(key, text.encode(), 'sha256')) if key else ''}"


def whoami(server, token):
    return server.http.get("/config", headers={"authorization": f"Bearer {token}"})


def status(server, token):
    return whoami(server, token).status_code


@contextmanager
def running(shop=None, **settings):
    with (
        testing.serve((shop or Shop()).agent, **settings) as client,
        Server(client.url, "shop", settings.get("jwt_secret"), None) as server,
    ):
        yield server


@pytest.fixture(scope="module")
def server():
    with running(Shop(then=REFUND), jwt_secret=SECRET) as started:
        yield started


class Provider(ThreadingHTTPServer):
    """Serves `document` with `status`, and counts its fetches. While `answering` is clear it hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), KeysHandler)
        self.document, self.status, self.fetches = {"keys": [public("RS256")]}, 200, 0
        self.answering = threading.Event()
        self.answering.set()


class KeysHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self.server.answering.wait()
        with suppress(ConnectionError):
            self.send_response(self.server.status)
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(self.server.document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(monkeypatch):
    """With `server`, which trusts it. Neither limit is reached unless a test lowers it."""
    monkeypatch.setattr(jwks, "REST_SECONDS", 1000)
    monkeypatch.setattr(fetch, "FETCH_SECONDS", 1000)
    with ExitStack() as stack:
        provider = stack.enter_context(Provider())
        in_background(lambda: provider.serve_forever(0.02))
        stack.callback(provider.shutdown)
        url = f"http://127.0.0.1:{provider.server_port}/keys"
        provider.server = stack.enter_context(running(jwks_url=url))
        stack.callback(provider.answering.set)
        yield provider


def test_every_route_but_those_of_operations_needs_a_token(server):
    routes = server.http.get("/openapi.json").json()["paths"]
    answered = set()
    for path, methods in routes.items():
        for method in methods:
            url = re.sub(r"\{.*?\}", "shop", path)
            response = server.http.request(method, url, headers={"authorization": ""})
            if response.status_code == 401:
                # MCP clients are also told where to learn how to sign in.
                challenge = response.headers["www-authenticate"].partition(" resource_metadata=")[0]
                assert (response.json()["code"], challenge) == ("unauthorized", "Bearer")
            else:
                answered.add(path)
    assert len(routes) > 15
    ways_in = {"/", "/.well-known/oauth-protected-resource/{agent}/mcp"}
    assert answered - ways_in == {"/status", "/health", "/ready"}


@pytest.mark.parametrize(
    ("roles", "read"), [(None, []), (["b", "a"], ["a", "b"]), (["b", 1, None], ["1", "b"])]
)
def test_a_token_names_the_user_and_roles(server, roles, read):
    token = jwt.encode(claims(sub="zoë|42", roles=roles), SECRET)
    assert whoami(server, token).json()["user"] == {"id": "zoë|42", "roles": read}


@pytest.mark.parametrize(
    "changes",
    [
        {"exp": None},
        {"exp": 1_000_000_000},
        {"exp": "never"},
        {"exp": [1]},
        {"exp": float("inf")},
        {"exp": float("nan")},
        {"nbf": 99_000_000_000},
        {"sub": None},
        {"sub": ""},
        {"sub": 7},
        {"sub": "ada\nmallory"},
        {"sub": "\ud800"},
        {"sub": "a" * 257},
        {"aud": "another service"},
    ],
    ids=lambda changes: ascii(changes)[:30],
)
def test_bad_claims_are_refused(server, changes):
    assert status(server, by_hand({"alg": "HS256"}, SECRET.encode())) == 200
    assert status(server, by_hand({"alg": "HS256"}, SECRET.encode(), **changes)) == 401


MALFORMED = [
    "x",
    "..",
    "a.b.c",
    by_hand([]),
    by_hand({}),
    by_hand({"alg": "none", "kid": "RS256"}),
    by_hand({"alg": ["HS256"]}),
    by_hand({"alg": "RS256", "kid": ["RS256"]}),
    by_hand({"alg": "HS256", "crit": ["\ud800"]}),
    f"{encoded(b'[' * 20_000)}.e30.",
]


def test_only_the_secret_and_its_algorithm_are_trusted(server):
    others = [jwt.encode(claims(), SECRET[::-1]), by_hand({"alg": "HS512"}, SECRET.encode()), signed("RS256")]
    assert {status(server, token) for token in MALFORMED + others} == {401}
    for header in (b"Basic YWRhOg==", b"Bearer", b"Bearer \xff\xfe"):
        assert server.http.get("/config", headers={"authorization": header}).status_code == 401


def test_issuer_and_audience_must_match_once_they_are_set():
    right = {"iss": "https://id.example.com", "aud": "pausepoint"}
    with running(jwt_secret=SECRET, jwt_issuer=right["iss"], jwt_audience=right["aud"]) as server:

        def given(**changes):
            return status(server, jwt.encode(claims(**right | changes), SECRET))

        assert given() == given(aud=["mail", "pausepoint"]) == 200
        assert {given(iss=None), given(iss="https://id"), given(aud=None), given(aud="pause")} == {401}


def test_the_decider_is_the_tokens_subject_and_threads_are_private(server):
    page = server.page(user="grace")
    page.say("Refund.")
    url = f"/api/pauses/{page.interrupts[0]['id']}"
    stranger = server.http_as("mallory", "auditor")
    assert stranger.get(url).status_code == stranger.get(page.thread_url).status_code == 404
    assert stranger.post(f"{url}/answer", json={"status": "resolved", "payload": YES}).status_code == 403
    page.resume(YES, forwardedProps={"user": "mallory"})
    assert [record["from"] for record in server.records("decide.")] == ["human:grace"]


@pytest.mark.parametrize("path", ["", "/verify", "/records", "/stats"])
def test_the_log_is_for_auditors(server, path):
    assert server.http_as("ada", "manager", "Auditor").get(f"/api/audit{path}").status_code == 403
    assert server.http_as("ada", "auditor").get(f"/api/audit{path}").status_code == 200


def test_the_command_mints_a_token_that_the_server_takes():
    settings = {"jwt_secret": SECRET, "jwt_issuer": "us", "jwt_audience": "pausepoint"}
    env = {f"PAUSEPOINT_{name.upper()}": value for name, value in settings.items()}
    token = pausepoint("token", "grace", "--role", "manager", "--role", "auditor", "--hours", 2, **env).stdout
    with running(**settings) as server:
        assert whoami(server, token.strip()).json()["user"] == {
            "id": "grace",
            "roles": ["auditor", "manager"],
        }
    expires = jwt.decode(token.strip(), options={"verify_signature": False})["exp"]
    assert expires - time.time() == pytest.approx(7200, abs=300)


@pytest.mark.parametrize(
    ("args", "secret", "named"),
    [
        (["ada"], "", "PAUSEPOINT_JWT_SECRET"),
        ([""], SECRET, "name"),
        (["ada", "--hours", "nan"], SECRET, "--hours"),
    ],
)
def test_the_command_mints_no_useless_token(args, secret, named):
    done = pausepoint("token", *args, PAUSEPOINT_JWT_SECRET=secret)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("pausepoint: ") and named in done.stderr


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"jwt_secret": "short"}, "32 bytes"),
        ({"jwt_secret": " "}, "32 bytes"),
        ({"jwt_secret": PUBLIC_PEM.decode()}, "not a key file"),
        ({"jwks_url": "file:///keys.json"}, "https://"),
        ({"jwks_url": " "}, "https://"),
        ({"jwt_audience": "pausepoint"}, "check nothing"),
    ],
)
def test_settings_that_would_protect_nothing_are_refused(settings, named):
    with pytest.raises(ConfigurationError, match=named):
        create_app([Shop().agent], Settings(**settings))


def test_each_kind_of_published_key_verifies_from_one_fetch(provider):
    provider.document = {"keys": [7, {"kty": "RSA"}, {"kty": "new"}, *map(public, KEYS)]}
    assert [status(provider.server, signed(algorithm)) for algorithm in KEYS] == [200] * 3
    assert provider.fetches == 1


def test_a_token_needs_no_kid_while_there_is_one_key(provider):
    assert status(provider.server, jwt.encode(claims(), KEYS["RS256"], "RS256")) == 200


def test_a_token_cannot_choose_its_algorithm_or_bring_its_key(provider):
    private = jwt.get_algorithm_by_name("ES256").to_jwk(KEYS["ES256"], as_dict=True) | {"kid": "private"}
    shared = {"kty": "oct", "kid": "shared", "k": encoded(SECRET.encode())}
    provider.document["keys"] += [private, shared, public("EdDSA", use="enc")]
    tokens = [
        by_hand({"alg": "HS256", "kid": "RS256"}, PUBLIC_PEM),
        by_hand({"alg": "HS256", "kid": "shared"}, SECRET.encode()),
        jwt.encode(claims(), KEYS["ES256"], "ES256", {"kid": "ES256", "jwk": public("ES256")}),
        signed("ES256", kid="RS256"),
        signed("ES256", kid="private"),
        signed("EdDSA"),
    ]
    assert {status(provider.server, token) for token in tokens + MALFORMED} == {401}
    assert status(provider.server, signed("RS256")) == 200


def test_a_new_key_is_found_and_a_withdrawn_one_forgotten(provider, monkeypatch):
    assert status(provider.server, signed("RS256")) == 200
    monkeypatch.setattr(jwks, "REST_SECONDS", 0)
    provider.document = {"keys": [public("RS256"), public("ES256")]}
    assert status(provider.server, signed("ES256")) == 200

    provider.document = {"keys": [public("ES256")]}
    monkeypatch.setattr(jwks, "FRESH_SECONDS", 0)
    eventually(lambda: status(provider.server, signed("RS256")) == 401)


@pytest.mark.parametrize(("answer", "refusal"), [(200, 401), (500, 503)])
def test_unknown_kids_cannot_flood_the_provider(provider, answer, refusal):
    provider.status = answer
    asks = [lambda n=n: status(provider.server, signed("RS256", f"unknown-{n}")) for n in range(20)]
    assert set(together(*asks) + together(*asks)) == {refusal}
    assert provider.fetches == 1


def test_a_provider_that_hangs_holds_up_no_known_key(provider, monkeypatch):
    server = provider.server
    assert status(server, signed("RS256")) == 200
    provider.answering.clear()
    monkeypatch.setattr(jwks, "REST_SECONDS", 0)
    monkeypatch.setattr(jwks, "FRESH_SECONDS", 0)
    waiting = [in_background(lambda: status(server, signed("ES256"))) for _ in range(40)]
    eventually(lambda: provider.fetches == 2)

    assert [status(server, signed("RS256")) for _ in range(5)] == [200] * 5
    assert provider.fetches == 2 and not any(future.done() for future in waiting)
    provider.answering.set()
    assert {future.result() for future in waiting} == {401}


def test_a_fetch_is_given_up_and_tried_again_later(provider, monkeypatch):
    provider.answering.clear()
    monkeypatch.setattr(fetch, "FETCH_SECONDS", 0.1)
    assert status(provider.server, signed("RS256")) == 503
    provider.answering.set()
    monkeypatch.setattr(jwks, "REST_SECONDS", 0)
    eventually(lambda: status(provider.server, signed("RS256")) == 200)


@pytest.mark.parametrize(
    "fault",
    [{"status": 500}, {"status": 302}, {"document": "<html>"}, {"document": {"keys": [], "": "x" * 2**21}}],
    ids=["error", "redirect", "no key set", "too large"],
)
def test_keys_outlast_a_broken_provider_but_not_for_ever(provider, monkeypatch, fault):
    assert status(provider.server, signed("RS256")) == 200
    vars(provider).update(fault)
    monkeypatch.setattr(jwks, "REST_SECONDS", 0)
    assert status(provider.server, signed("ES256")) == 503
    assert status(provider.server, signed("RS256")) == 200
    assert provider.fetches == 2
    monkeypatch.setattr(jwks, "TRUSTED_SECONDS", 0)
    assert status(provider.server, signed("RS256")) == 503
