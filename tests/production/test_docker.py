"""The files in docker/, run as far as they can be without an image. `make image` builds and runs that."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import yaml

from tests.production import bank
from tests.production.steps import AGENTS, YES, approval, last_words, orders, paused
from tests.support.forked import pausepoint
from tests.support.process import ROOT, free_port
from tests.support.server import SECRET, Server
from tests.support.waiting import eventually, in_background

DOCKER = ROOT / "docker"


def replaced(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


def filled_in(value, **dotenv):
    """As Compose reads `${NAME:-default}`."""
    return re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: dotenv.get(found[1], found[2]), value)


def is_healthy(port):
    dockerfile = (ROOT / "Dockerfile").read_text()
    _, flag, program = json.loads(re.search(r"^HEALTHCHECK .*\n +CMD (.*)", dockerfile, re.MULTILINE)[1])
    command = [sys.executable, flag, replaced(program, {"9001": str(port)})]
    return subprocess.run(command, capture_output=True).returncode == 0


@contextmanager
def nginx(folder, first, second):
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if program is None:
        pytest.skip("nginx is not installed")
    port, config, log = free_port(), folder / "nginx.conf", folder / "nginx.log"
    places = {
        "/tmp/": f"{folder}/",
        "replica1:9001": f"127.0.0.1:{first.port}",
        "replica2:9001": f"127.0.0.1:{second.port}",
        # Addresses need no name server, and Debian's nginx is too old to ask one.
        "resolver 127.0.0.11 valid=5s ipv6=off;": "",
        " resolve;": ";",
        "listen 8080": f"listen 127.0.0.1:{port}",
    }
    config.write_text(replaced((DOCKER / "nginx.conf").read_text(), places))
    options = "daemon off;" + " user root;" * (os.geteuid() == 0)
    with log.open("a") as output:
        process = subprocess.Popen([program, "-c", config, "-g", options], stdout=output, stderr=output)

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return proxy.http.get("/ready").is_success

    try:
        with Server(f"http://127.0.0.1:{port}", "bank", SECRET, None) as proxy:
            eventually(answers)
            yield proxy
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def cluster(spawn, postgres, tmp_path):
    with ExitStack() as stack:
        env = {
            "PAUSEPOINT_DATABASE_URL": stack.enter_context(postgres.database()),
            "PAUSEPOINT_JWT_SECRET": SECRET,
        }
        replicas = [spawn(AGENTS, **env) for _ in range(2)]
        yield stack.enter_context(nginx(tmp_path, *replicas)), replicas


def test_the_first_compose_file_works_unedited_and_refuses_foreign_pages(spawn, tmp_path):
    service = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]["pausepoint"]
    assert all(port.startswith("127.0.0.1:") for port in service["ports"])
    command = replaced(" ".join(service["command"]), {"0.0.0.0": "127.0.0.1"}).split()
    env = {
        name: filled_in(value).replace("/data", str(tmp_path))
        for name, value in service["environment"].items()
    }
    assert env["PAUSEPOINT_PUBLIC_URL"] == f"http://localhost:{service['ports'][0].split(':')[1]}"
    server = spawn(DOCKER / command[1].lstrip("/"), *command[2:], **env)
    # A published port's traffic comes from the gateway of the container's network.
    server.http.headers["x-forwarded-for"] = "172.18.0.1"

    page = server.page()
    assert page.say("refund 25 on order A17").interrupts
    assert "Refunded 25.00 on order A17" in page.resume(YES).text
    for foreign in ({"host": "example.com"}, {"origin": "https://example.com"}):
        assert server.http.get("/api/pauses", headers=foreign).status_code == 403
    assert is_healthy(server.port)
    server.kill()
    assert not is_healthy(server.port)


@pytest.mark.parametrize("file", ["compose.yaml", "compose.replicas.yaml"])
@pytest.mark.parametrize("dotenv", [{}, {"EXTRAS": "ag2", "PYTHON_PACKAGES": "stripe redis>=5"}])
def test_the_image_gets_every_extra_that_a_setting_needs_and_what_dotenv_adds(file, dotenv):
    dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    service = next(iter(yaml.safe_load((DOCKER / file).read_text())["services"].values()))
    arguments = {name: filled_in(value, **dotenv) for name, value in service["build"]["args"].items()}
    assert set(arguments) == set(re.findall(r"^ARG (\w+)", dockerfile, re.MULTILINE))

    wanted = re.search(r"pip install .*constraints.txt (.*)", dockerfile)[1]
    command = ["/bin/sh", "-c", f"printf '%s\\n' {wanted}"]
    ours, *packages = subprocess.check_output(command, env=arguments, text=True).split()
    offered = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])
    assert set(ours.strip(".[]").split(",")) == (offered if dotenv else offered - {"ag2"})
    assert packages == dotenv.get("PYTHON_PACKAGES", "").split()


def test_the_docs_own_image_installs_as_root_and_runs_as_the_images_user():
    derived = re.search(
        r"```dockerfile\n(.*?)```", (ROOT / "docs/guides/deployment.md").read_text(), re.DOTALL
    )[1]
    [user] = re.findall(r"^USER .*", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert re.findall(r"^(USER .*|RUN)", derived, re.MULTILINE) == ["USER root", "RUN", user]


def test_the_replicas_take_any_kind_of_authentication_and_restart_alone():
    text = (DOCKER / "compose.replicas.yaml").read_text()
    services = yaml.safe_load(text)["services"]
    assert set(re.findall(r"\$\{(\w+):\?", text)) == {"POSTGRES_PASSWORD"}
    assert not any(needed.get("restart") for needed in services["nginx"]["depends_on"].values())
    env = {name: value for name, value in services["replica1"]["environment"].items() if "AUTH" in name}
    refused = pausepoint("serve", *services["replica1"]["command"][2:], "--port", free_port(), **env)
    assert refused.returncode == 1 and "PAUSEPOINT_JWT_SECRET" in refused.stderr


def test_through_nginx_events_arrive_as_they_happen_though_gzip_is_accepted(cluster):
    proxy, _ = cluster
    proxy.http.headers.update({"accept-encoding": "gzip", "origin": proxy.url})
    gate, request = bank.hold("A1"), approval(paused(proxy))
    with proxy.http.stream("POST", "/agui", json=request) as response:
        lines = response.iter_lines()
        assert "RUN_STARTED" in next(lines)
        gate.unlink()
        assert "RUN_FINISHED" in [*filter(None, lines)][-1]
    assert "content-encoding" not in response.headers
    assert proxy.http.get("/api/audit").headers["content-encoding"] == "gzip"

    assert httpx.get(f"{proxy.url}/api/pauses").status_code == 401
    assert proxy.http_as("ada", *[f"group-{n:030}" for n in range(300)]).get("/api/pauses").status_code == 200
    assert proxy.http.get("/metrics").status_code == 404
    large = proxy.page().body(messages=[], forwardedProps={"padding": "x" * 5_000_000})
    assert proxy.http.post("/agui", json=large).status_code == 200


def test_through_nginx_nobody_notices_a_replica_draining(cluster):
    proxy, replicas = cluster
    gate, page = bank.hold("A1"), paused(proxy)
    stream = in_background(lambda: page.resume(YES))
    [leaving] = [each for each in replicas if each.process.pid == eventually(bank.effects)[0]["pid"]]
    leaving.signal(signal.SIGTERM)
    eventually(lambda: not is_healthy(leaving.port))

    for order in ("B1", "B2", "B3"):
        assert paused(proxy, order=order).resume(YES).text == f"Told: Refunded {order}."
    gate.unlink()
    assert stream.result().text == last_words(proxy) == "Told: Refunded A1."
    assert orders() == ["A1", "B1", "B2", "B3"]
    assert proxy.verify()["ok"]
