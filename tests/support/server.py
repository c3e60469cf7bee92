"""A running server, as the tests reach it."""

import ssl
import time
import uuid
from contextlib import suppress

import httpx
import jwt

from pausepoint import Client
from tests.support.page import Page

SECRET = "a secret of at least thirty-two bytes"
# Loading the system's certificates is most of the cost of making a client, and none is needed on loopback.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Server:
    def __init__(self, url, agent, secret, stop):
        self.url = url
        self.stop = stop
        self._agent = agent
        self._secret = secret
        self._opened = []
        self.http = self.http_as("ada", "auditor")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._opened:
            client.close()

    @property
    def agent(self):
        self._agent = self._agent or self.http.get("/config").json()["agents"][0]["name"]
        return self._agent

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.http.get("/health").is_success

    def token(self, user, *roles):
        claims = {"sub": user, "roles": list(roles), "exp": time.time() + 3600}
        return jwt.encode(claims, self._secret) if self._secret else None

    def http_as(self, user, *roles):
        headers = {"authorization": f"Bearer {self.token(user, *roles)}"} if self._secret else {}
        self._opened.append(
            httpx.Client(base_url=self.url, headers=headers, timeout=90, verify=_NO_CERTIFICATES)
        )
        return self._opened[-1]

    def client(self, user="ada", *roles, agent=None):
        self._opened.append(Client(self.url, agent or self._agent, token=self.token(user, *roles)))
        return self._opened[-1]

    def page(self, thread_id=None, *, user=None, agent=None, **options):
        """A browser tab. With authentication on it is ada's, unless `user` is given."""
        http = self.http_as(user) if user else self.http
        return Page(http, agent or self.agent, thread_id or uuid.uuid4().hex, **options)

    def entries(self, agent=None):
        entries = []
        while True:
            params = {"agent": agent or self.agent, "limit": 1000} | (
                {"after": entries[-1]["seq"]} if entries else {}
            )
            page = self.http.get("/api/audit", params=params).raise_for_status().json()["entries"]
            if not page:
                return entries
            entries += page

    def records(self, method, agent=None):
        """The params of the log's envelopes whose method begins with `method`."""
        envelopes = [entry["envelope"] for entry in self.entries(agent)]
        return [envelope["params"] for envelope in envelopes if envelope["method"].startswith(method)]

    def methods(self, agent=None):
        """The log's methods, without those that set up the workspace."""
        methods = [entry["envelope"]["method"] for entry in self.entries(agent)]
        return [method for method in methods if not method.startswith(("workspace.", "participant."))]

    def verify(self, agent=None):
        return self.http.get("/api/audit/verify", params={"agent": agent or self.agent}).json()
