"""What these tests do to the bank, and ask of it."""

import signal
from pathlib import Path

import httpx
import psutil
import pytest

from tests.production import bank
from tests.support.page import entry
from tests.support.waiting import eventually

AGENTS = Path(__file__).with_name("agents.py")
YES = {"approved": True}


def paused(server, tool="refund", order="A1"):
    page = server.page(order)
    stream = page.say(bank.ask(tool, order=order))
    assert stream.interrupts, stream.error_message
    return page


def approval(page, payload=YES):
    return page.body(resume=[entry(page.interrupts[0], payload)])


def dies(server, request):
    with pytest.raises(httpx.TransportError):
        request()
    assert server.process.wait(60) == -signal.SIGKILL


def wait_until_frozen(server):
    eventually(lambda: psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED)


def idle_thread(server, order="A1"):
    """The thread, once no run holds it. Reading changes nothing, so any recovery is the sweeper's."""

    def idle():
        response = server.http.get(f"/api/agents/bank/threads/{order}")
        return response.is_success and not response.json()["running"] and response.json()

    return eventually(idle)


def last_words(server, order="A1"):
    return idle_thread(server, order)["messages"][-1]["content"]


def pauses(server):
    return server.http.get("/api/pauses", params={"status": "all"}).raise_for_status().json()["pauses"]


def outcomes(server):
    """As the log has them: those of executions, and of what was found out later."""
    outputs = [record["output"] for record in server.records("task.complete")]
    return [output["outcome"] for output in outputs if "outcome" in output]


def orders():
    return [effect["order"] for effect in bank.effects()]
