"""The proxy rule. Nothing here opens a connection."""

import os

import pytest

from pausepoint import ConfigurationError, RemoteAgent
from pausepoint.urls import proxy_for

PROXY = "http://proxy.example:3128"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "no_proxy", "direct"),
    [
        ("http://shop.example/hook", "", False),
        ("http://127.0.0.1:9001", "", True),
        ("http://127.8.0.1", "", True),
        ("http://[::1]:9001", "", True),
        ("http://[::ffff:127.0.0.1]", "", True),
        ("http://LocalHost.:9001", "", True),
        ("http://api.localhost", "", True),
        ("http://notlocalhost", "", False),
        ("http://10.1.2.3/v1", "10.0.0.0/8", True),
        ("http://10.1.2.3/v1", "10.9.9.9/8", True),
        ("http://11.1.2.3/v1", "10.0.0.0/8", False),
        ("http://10.1.2.3", "2.3,fd00::/8", False),
        ("http://10.1.2.3:8000", "10.1.2.3:8000", True),
        ("http://[fd00::7]", "fd00::/8", True),
        ("http://[fd00::7]:81", "[fd00::7]:81", True),
        ("http://[fd00::7]:82", "[fd00::7]:81", False),
        ("https://api.shop.example", "other.example, SHOP.example", True),
        ("https://shop.example", ".shop.example", True),
        ("https://api.shop.example", "*.shop.example", True),
        ("https://workshop.example", "shop.example", False),
        ("https://shop.example", "shop.example:443", True),
        ("https://shop.example:8443", "shop.example:443", False),
        ("https://shop.example", "other.example,*", True),
        ("https://shop.example", ",.,/,:", False),
    ],
)
def test_which_addresses_are_reached_directly(monkeypatch, url, no_proxy, direct):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if direct else PROXY)


def test_the_scheme_s_own_variable_comes_first(monkeypatch):
    assert proxy_for("https://shop.example") is None
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.example:1080")
    monkeypatch.setenv("https_proxy", " proxy.example:3128\r")
    assert proxy_for("https://shop.example") == PROXY
    assert proxy_for("http://localhost") is None


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ("socks5://sam:hunter2@proxy.example:1080", "names a SOCKS proxy"),
        ("http://sam:hunter2@proxy.example:port", "is not a proxy's URL"),
        ("http://[hunter2", "is not a proxy's URL"),
        ("proxy example", "is not a proxy's URL"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, value, fault):
    monkeypatch.setenv("ALL_PROXY", value)
    with pytest.raises(ConfigurationError, match=f"ALL_PROXY {fault}.*NO_PROXY") as refused:
        proxy_for("https://shop.example")
    assert "hunter2" not in str(refused.value)


def test_a_remote_agent_follows_the_rule(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.example:1080")
    with pytest.raises(ConfigurationError, match="SOCKS"):
        RemoteAgent("support", "https://shop.example/agui")
