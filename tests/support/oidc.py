"""npm's `oidc-provider`, on loopback."""

import json
import shutil
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.process import ROOT

FOLDER = ROOT / "tests" / "e2e" / "identity"
# With characters that HTTP Basic authentication has to escape.
CLIENT_SECRET = "the client's secret: +/%="
API = "https://pausepoint.example"
PEOPLE = {
    "u-1815": {"name": "Ada Lovelace", "groups": ["support"]},
    "u-1906": {"name": "Grace Hopper", "groups": ["finance", "auditor"]},
    "u-1912": {"name": "Alan Turing"},
}
ADA, GRACE, ALAN = PEOPLE


class Provider:
    """Use it in `with`, and give a server `**provider.settings`.

    Its page has the field "User name", for a key of `PEOPLE`, and the button "Log in".
    """

    def __enter__(self):
        if shutil.which("node") is None or not (FOLDER / "node_modules").exists():
            pytest.skip("oidc-provider is not installed; run tests/setup.sh")
        options = json.dumps({"people": PEOPLE, "secret": CLIENT_SECRET, "api": API})
        self._process = subprocess.Popen(
            ["node", "provider.mjs", options], cwd=FOLDER, stdout=subprocess.PIPE, text=True
        )
        self.issuer = self._process.stdout.readline().strip()
        assert self.issuer.startswith("http://"), "the provider did not start"
        self.settings = {
            "oidc_issuer": self.issuer,
            "oidc_client_id": "pausepoint",
            "oidc_client_secret": CLIENT_SECRET,
            "jwt_roles_claim": "groups",
        }
        return self

    def __exit__(self, *_):
        with self._process:
            self._process.kill()

    def log_in(self, url, user):
        """Do at `url` what a browser would, and give the query with which it is sent back."""
        with httpx.Client(timeout=60, verify=False) as browser:
            response = browser.get(url)
            while not (response.is_redirect and not str(response.next_request.url).startswith(self.issuer)):
                if response.is_redirect:
                    response = browser.send(response.next_request)
                else:
                    response = browser.post(response.raise_for_status().url, data={"user": user})
        return urlsplit(response.headers["location"]).query
