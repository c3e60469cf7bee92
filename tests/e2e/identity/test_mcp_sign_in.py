"""The Python MCP SDK signs in at a real OpenID provider, knowing only a toolbox's URL."""

import asyncio

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from pausepoint import RunContext, Toolbox
from tests.support.oidc import API, GRACE


def whoami(ctx: RunContext) -> str:
    return ctx.user.id


def browse(url):
    """Log in as Grace, and follow the redirects back to the client."""
    with httpx.Client(timeout=60, follow_redirects=True, trust_env=False) as browser:
        browser.post(browser.get(url).raise_for_status().url, data={"user": GRACE}).raise_for_status()


@pytest.mark.parametrize(("slash", "audience"), [("", None), ("/", API)])
async def test_the_python_sdk_signs_in(serve, provider, slash, audience):
    settings = provider.settings | {
        "oidc_issuer": provider.issuer + slash,
        "oidc_scopes": "openid,profile,offline_access",
        "jwt_audience": audience,
    }
    server = serve(Toolbox("till", [whoami], access=["finance"]), **settings)
    tabs = []

    async def open_url(url):
        tabs.append(asyncio.create_task(asyncio.to_thread(browse, url)))

    auth = BrowserAuth(
        "A client", open_url=open_url, http_client_factory=lambda: httpx2.AsyncClient(trust_env=False)
    )
    async with (
        asyncio.timeout(90),
        httpx2.AsyncClient(auth=auth, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(f"{server.url}/till/mcp", http_client=http)) as client,
    ):
        assert (await client.call_tool("whoami")).content[0].text == GRACE
    assert len(await asyncio.gather(*tabs)) == 1
