"""A function that stays in its own process, gated through a real server."""

import asyncio
import contextvars
import inspect
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

import httpx
import pytest
from pydantic import BaseModel

from pausepoint import (
    Allow,
    Ask,
    ClientError,
    ConfigurationError,
    Deny,
    Gate,
    NoResult,
    OutcomeUnknown,
    Refused,
    Settings,
    StillWaiting,
    Toolbox,
    ToolError,
    User,
    testing,
    tool,
)
from pausepoint.client import AsyncCall
from pausepoint.http.identity.tokens import mint
from tests.support.process import free_port
from tests.support.server import SECRET
from tests.support.waiting import eventually, in_background, together

FACTS = {"version": 1}


class Receipt(BaseModel):
    amount: Decimal
    on: date


def declared(name, **options):
    return tool(name=name, external_execution=True, **options)(lambda: None)


@pytest.fixture(scope="module")
def server():
    tools = [
        declared("brief", timeout=2),
        declared("forbidden", policy=lambda ctx, args: Deny("Never on Fridays.")),
        declared("in_turn", policy=lambda ctx, args: Allow(basis="one")),
        declared("on_facts", policy=lambda ctx, args: Ask(basis=FACTS["version"])),
        declared("hurried", requires_confirmation=True, expires_in=0.1),
    ]
    boxes = Toolbox("box", external=True, allow=["free", "stopped"]), Toolbox("declared", tools)
    with testing.serve(*boxes, max_tool_result_bytes=1000) as client:
        yield client


@pytest.fixture(scope="module")
def gate(server):
    return Gate(server.url)


@pytest.fixture
def key():
    return uuid.uuid4().hex


def asked(server, name):
    return eventually(lambda: next(server.inbox(tool=name), None))


def never(arguments):
    pytest.fail("it must not run")


def stored(server, key, name="free"):
    return server.call(name, key=key)


def test_it_runs_with_the_edit_in_its_own_types_thread_and_context(server, gate, key):
    session, tenant, seen = object(), contextvars.ContextVar("tenant"), []

    @gate(key=lambda order: f"{key}-{order}", ignore=["db"], messages=lambda db: [said])
    def refund(db, order: str, amount: Decimal, on: date = date(2030, 1, 2)) -> Receipt:
        seen.append((db, tenant.get(), threading.get_ident()))
        return Receipt(amount=amount, on=on)

    def approve():
        pause = server.pause(asked(server, "refund").id)
        server.answer(pause.approve(edited_args=pause.arguments | {"amount": "1.10"}))
        return pause

    said = {"id": "m1", "role": "user", "content": "Please."}
    approver, _ = in_background(approve), tenant.set("acme")
    results = [refund(session, "A1", Decimal("19.900000000000000001")) for _ in range(2)]

    assert repr(results) == repr([Receipt(amount=Decimal("1.10"), on=date(2030, 1, 2))] * 2)
    assert seen == [(session, "acme", threading.get_ident())]
    pause = approver.result()
    assert repr(pause.arguments) == "{'order': 'A1', 'amount': 19.900000000000000001, 'on': '2030-01-02'}"
    assert pause.data["messages"][0]["content"] == "Please."
    assert list(inspect.signature(refund).parameters) == ["db", "order", "amount", "on"]


def test_one_gate_serves_threads_and_loops_and_each_invocation_without_a_key_is_a_call(gate, key):
    runs = []

    class Shop:
        @gate(name="free")
        async def each(self, n: int) -> int:
            runs.append(asyncio.current_task())
            return n

        @gate(name="free", key=key)
        def once(self) -> tuple[int, Decimal]:
            runs.append(None)
            return 1, Decimal("0.10")

    async def use():
        assert await Shop().each(7) == 7 and asyncio.current_task() in runs

    assert together(*[Shop().once] * 5, *[lambda: asyncio.run(use())] * 3)[:5] == [(1, Decimal("0.10"))] * 5
    assert len(runs) == 4 and inspect.iscoroutinefunction(Shop.each)


@pytest.mark.parametrize("wait", [0, 0.05])
def test_a_wait_that_ends_leaves_the_call_for_the_same_key(server, gate, wait):
    with pytest.raises(StillWaiting) as waiting:
        gate.run("later", {"n": 1}, never, wait=wait)
    server.answer(server.pause(waiting.value.pause_id).approve())

    again = partial(gate.run, "later", {"n": 1}, key=waiting.value.key, wait=0)
    assert again(lambda arguments: arguments) == again(never) == {"n": 1}
    with pytest.raises(ClientError, match="other arguments"):
        gate.run("later", {"n": 2}, never, key=waiting.value.key)


def refusal(gate, name, **options):
    with pytest.raises(Refused) as refused:
        gate.run(name, {}, never, **options)
    return refused.value


def test_each_refusal_has_its_status_and_words(server, gate, key):
    answering = in_background(lambda: server.answer(asked(server, "unwanted").reject("Not today.")))
    declined = refusal(gate, "unwanted")
    assert (declined.status, declined.call_id) == ("declined", answering.result().tool_call_id)
    assert str(declined).endswith("Their note: Not today.")
    in_background(lambda: server.answer(asked(server, "unwanted").cancel()))
    assert refusal(gate, "unwanted").status == "cancelled"
    server.halt("Incident", tool="stopped")
    assert refusal(gate, "stopped").status == "halted"

    ruled = Gate(server.url, "declared")
    assert (denied := refusal(ruled, "forbidden")).status == "denied" and "Fridays" in str(denied)
    assert refusal(ruled, "hurried").status == "expired"
    with pytest.raises(StillWaiting):
        ruled.run("on_facts", {}, never, key=key, wait=0)
    server.answer(asked(server, "on_facts").approve())
    FACTS["version"] += 1
    assert [refusal(ruled, "on_facts", key=key).status for _ in range(2)] == ["stale"] * 2


def test_an_edit_that_does_not_fit_runs_nothing_and_has_failed(server, gate):
    @gate
    def count(n: int):
        pytest.fail("it must not run")

    edit = in_background(lambda: server.answer(asked(server, "count").approve(edited_args={"n": "many"})))
    with pytest.raises(ToolError, match=r"did not run\. n: Input should be a valid integer"):
        count(1)
    assert server.pause(edit.result().id).status == "failed"


@pytest.mark.parametrize(
    ("error", "status", "for_racers"),
    [
        (ToolError("No such order."), "failed", ToolError),
        (TimeoutError("secret"), "unknown", OutcomeUnknown),
        (KeyboardInterrupt(), "unknown", OutcomeUnknown),
    ],
)
def test_only_a_tool_error_has_failed(server, gate, key, error, status, for_racers):
    def function(arguments):
        raise error

    with pytest.raises(type(error)) as raised:
        gate.run("free", {"own": key}, function, key=key)
    with pytest.raises(for_racers) as told:
        gate.run("free", {"own": key}, never, key=key)
    assert raised.value is error and server.call("free", {"own": key}, key=key).status == status
    assert (str(error) if status == "failed" else type(error).__name__) in str(told.value)
    assert "secret" not in str(told.value)


def test_cancelled_while_running_is_unknown_and_while_waiting_withdraws_a_call_with_no_key(server, gate, key):
    async def cancel(work, when):
        task = asyncio.create_task(work)
        found = await asyncio.to_thread(eventually, when)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return found

    began = []
    running = gate.arun("free", {"own": key}, lambda _: began.append(1) or asyncio.sleep(60), key=key)
    asyncio.run(cancel(running, lambda: began))
    call = server.call("free", {"own": key}, key=key)
    assert server.pause(call.id).data["raised"] == "CancelledError"
    for name, given, left in [("dropped", None, "cancelled"), ("kept", f"{key}2", "open")]:
        pause = asyncio.run(cancel(gate.arun(name, {}, never, key=given), partial(asked, server, name)))
        assert server.pause(pause.id).status == left


def test_what_a_person_settled_is_not_taken_for_a_result(server, gate, key):
    with pytest.raises(ZeroDivisionError):
        gate.run("free", {"own": key}, lambda _: 1 / 0, key=key)
    server.settle(server.call("free", {"own": key}, key=key).id, "succeeded")
    with pytest.raises((NoResult, OutcomeUnknown)):
        gate.run("free", {"own": key}, never, key=key)


@pytest.mark.parametrize("result", [None, "null", "", 0, False, [], {"a": [1.5, None]}])
def test_a_repeat_gets_the_very_result(gate, key, result):
    assert gate.run("free", {}, lambda _: result, key=key) is result
    assert repr(gate.run("free", {}, never, key=key)) == repr(result)


@pytest.mark.parametrize("result", ["x" * 2000, object(), (1, 2), Decimal("1.5"), iter([1]), float("nan")])
def test_a_result_that_cannot_be_kept_has_still_succeeded(server, gate, key, result):
    assert gate.run("free", {}, lambda _: result, key=key) is result
    assert stored(server, key).status == "succeeded"
    with pytest.raises(NoResult, match="do not repeat it"):
        gate.run("free", {}, never, key=key)


def test_the_deadline_is_renewed_while_the_function_blocks_its_loop(server, key):
    async def blocks(arguments):
        time.sleep(2.6)
        server.advance()
        return "Done."

    ruled = Gate(server.url, "declared")
    assert asyncio.run(ruled.arun("brief", {}, blocks, key=key)) == ruled.run("brief", {}, never, key=key)


def test_lost_replies_and_a_busy_basis_are_asked_again(server, key, monkeypatch):
    lost, sending = [], httpx.AsyncHTTPTransport.handle_async_request

    async def lossy(transport, request):
        response, step = await sending(transport, request), request.url.path.rpartition("/")[2]
        if request.method == "POST" and step not in lost:
            lost.append(step)
            await response.aclose()
            raise httpx.ReadError("lost")
        lost.extend(["busy"] * (response.status_code == 409))
        return response

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", lossy)
    monkeypatch.setattr(AsyncCall, "_holding", lambda call, seconds: {"wait": 0.05})
    ruled, runs = Gate(server.url, "declared"), []

    def first(arguments):
        runs.append(in_background(partial(ruled.run, "in_turn", {}, lambda _: "second")))
        eventually(lambda: "busy" in lost)
        return "first"

    assert ruled.run("in_turn", {}, first, key=key) == ruled.run("in_turn", {}, never, key=key) == "first"
    assert [run.result() for run in runs] == ["second"] and set(lost) == {"calls", "start", "busy", "outcome"}


def test_a_call_can_be_started_and_reported_by_hand(server, key):
    call = server.call("by_hand", {"n": 1}, key=key, external=True, on_behalf_of=User("bo", name="Bo"))
    server.answer(server.pause(call.pause_id).approve())
    assert call.wait().startable and call.start("mine") == ({"n": 1}, 600)
    assert call.report("mine", "succeeded", [1]).structured == [1] and call.finished


def test_a_long_conversation_loses_its_beginning_and_not_the_call(server, gate):
    messages = [{"id": f"m{n}", "role": "user", "content": "x" * 400_000} for n in range(4)]
    with pytest.raises(StillWaiting) as waiting:
        gate.run("talkative", {}, never, messages=messages, wait=0)
    assert server.pause(waiting.value.pause_id).data["messages"][-1]["id"] == "m3"


def test_with_the_server_away_nothing_runs():
    gate = Gate(f"http://127.0.0.1:{free_port()}", "box")
    for run in (partial(gate.run, "free", {}, never), lambda: asyncio.run(gate.arun("free", {}, never))):
        with pytest.raises(ClientError, match="Is the server running"):
            run()


def test_mistakes_are_named_before_anything_is_asked(gate):
    def generator():
        yield

    for mistake, words in [
        (lambda: gate(generator), "generator"),
        (lambda: gate("refund"), "keywords"),
        (lambda: gate(key=lambda ordr: ordr)(lambda order: None), "Did you mean order"),
        (lambda: gate(ignore=["db"])(lambda order: None), "no parameter"),
        (lambda: Gate(user=User("ada")), "token="),
        (lambda: Gate(object()), "create_app"),
        (lambda: Gate(wait=-1), "seconds"),
    ]:
        with pytest.raises(ConfigurationError, match=words):
            mistake()
    for mistake, words in [
        (lambda: gate.run("free", {}, asyncio.sleep), "arun"),
        (lambda: gate.run("free", {"db": object()}, never), "not JSON"),
        (lambda: gate.run("free", {}, never, on_behalf_of="bo"), "must be a User"),
        (lambda: gate(key=lambda: None)(lambda: None)(), "not None"),
    ]:
        with pytest.raises(TypeError, match=words):
            mistake()


RACERS = """
import multiprocessing, os, sys, time
from decimal import Decimal
from pausepoint import Gate

gate = Gate()

@gate(key=lambda order: order)
def pay(order: str, seconds: float) -> tuple[int, Decimal]:
    with open("ledger", "a") as ledger:
        print(os.getpid(), file=ledger)
    time.sleep(seconds)
    return os.getpid(), Decimal("19.90")

def race(together):
    together.wait()
    os.write(1, f"{pay(sys.argv[1], float(sys.argv[2]))}\\n".encode())

# The children are forked from a process that has used the gate, as a preforking server's are.
gate.run("free", {}, lambda arguments: None)
server = ("fastapi", "starlette", "sqlalchemy", "pausepoint.gate", "pausepoint.store", "pausepoint.http")
assert not [name for name in sys.modules if name.startswith(server)]
forking = multiprocessing.get_context("fork")
together = forking.Barrier(int(sys.argv[3]))
for _ in range(together.parties):
    forking.Process(target=race, args=[together]).start()
"""


def racers(server, *args):
    command, env = [sys.executable, "-c", RACERS, *args], os.environ | {"PAUSEPOINT_URL": server.url}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def test_ten_processes_under_one_key_run_it_once_and_import_no_server(server, key):
    with racers(server, key, "0.2", "10") as processes:
        server.answer(asked(server, "pay").approve())
        printed = processes.stdout.read().splitlines()
    [winner] = Path("ledger").read_text().split()
    assert printed == [f"({winner}, Decimal('19.90'))"] * 10


def test_a_process_that_is_killed_inside_it_leaves_an_unknown_call_in_the_inbox(key):
    with testing.serve(Toolbox("box", external=True, allow=["free"])) as server:
        with racers(server, key, "60", "1"):
            pause = server.answer(asked(server, "pay").approve())
            winner = eventually(lambda: Path("ledger").exists() and Path("ledger").read_text())
            os.kill(int(winner), signal.SIGKILL)
        server.advance(minutes=11)
        assert [each.id for each in server.inbox("unknown")] == [pause.id]
        with pytest.raises(OutcomeUnknown):
            Gate(server.url).run("pay", {"order": key, "seconds": 60}, never, key=key)


def test_the_wait_and_the_report_outlast_restarts(spawn, key):
    Path("box.toml").write_text("[toolboxes.box]\nexternal = true\n")
    process = spawn("box.toml")
    client = process.client(agent="box")

    def function(arguments):
        process.kill()
        process.launch()
        return "Done."

    running = in_background(partial(Gate(process.url).run, "slow", {}, function, key=key))
    pause = asked(client, "slow")
    process.kill(), process.start()
    client.answer(pause.approve())
    assert running.result() == stored(client, key, "slow").result == "Done."


def test_a_service_with_a_token_acts_for_a_person_whom_someone_else_approves(monkeypatch, key):
    with testing.serve(Toolbox("box", external=True), jwt_secret=SECRET) as server:
        with pytest.raises(ClientError, match="Send a token"):
            Gate(server.url).run("pay", {}, never)
        monkeypatch.setenv("PAUSEPOINT_TOKEN", mint(Settings(jwt_secret=SECRET), "shop", ["relay"], 60))
        pay = partial(
            Gate(server.url, wait=0).run, "pay", {}, key=key, on_behalf_of=User("bo"), editable=False
        )
        with pytest.raises(StillWaiting):
            pay(never)
        approver = server.as_user("cy", ["approver"])
        pause = asked(approver, "pay")
        assert pause.data["owner"] == "bo" and "editedArgs" not in pause.response_schema["properties"]
        approver.answer(pause.approve())
        assert pay(lambda _: "Paid.") == "Paid."
