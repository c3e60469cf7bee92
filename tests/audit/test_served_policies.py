"""Policies, grants, halts and toolbox calls through a real server, from their records to their erasure."""

import pytest

from pausepoint import Agent, Allow, Ask, ClientError, Deny, Stage, Toolbox, tool
from pausepoint.testing import ScriptedModel, call
from tests.support.replay import replay
from tests.support.server import SECRET
from tests.support.storage import everything_stored
from tests.support.waiting import eventually

CUSTOMER = "Zelda Quillfeather"
SETTINGS = {"jwt_secret": SECRET, "admin_role": "ops"}


def rules(ctx, args):
    facts = {"details": {"Customer": args["to"]}, "basis": f"{args['to']} v1"}
    if args["amount"] < 0:
        return Deny(f"{args['to']} owes nothing.")
    if args["amount"] < 20:
        return Allow(f"{args['to']} is trusted.")
    if args["amount"] <= 500:
        return Ask(approvers=["lead"], grantable=True, message=f"Pay {args['to']}?", **facts)
    return Ask(stages=[Stage(["lead"]), Stage(["finance"])], **facts)


@tool(policy=rules)
def pay(to: str, amount: float) -> str:
    return f"Paid {to}."


def records(server):
    return server.http.get("/api/audit/records").json()["records"][::-1]


def erase_when_idle(server):
    """A run holds its thread for a moment after its last event."""
    admin = server.client("root", "ops")
    eventually(lambda: not admin.erase(CUSTOMER, "Asked to.", dry_run=True)["kept"])
    return admin.erase(CUSTOMER, "Asked to.")


def assert_proved(server):
    verification = server.verify()
    assert (verification["problem"], verification["head"]) == (None, replay(server.entries()))


def test_every_kind_of_record_is_written_read_and_erased(serve, database_url):
    amounts = [5, -1, 900, 30, 40.5]
    model = ScriptedModel(
        *(r for amount in amounts for r in (call("pay", to=CUSTOMER, amount=amount), "Done."))
    )
    server = serve(Agent(name="shop", model=model, tools=[pay], erasable=True), **SETTINGS)
    ada, lee, admin = server.client(), server.client("lee", "lead"), server.client("root", "ops")
    ada.send("Pay.")
    ada.send("Pay.")
    [staged] = ada.send("Pay.").pauses
    lee.answer(staged.approve(f"I know {CUSTOMER}."))
    server.client("fay", "finance").answer(staged.approve())
    ada.wait(staged)
    [single] = ada.send("Pay.").pauses
    lee.answer(
        single.approve(
            grant={"expiresIn": 60, "when": {"to": {"equals": CUSTOMER}}, "budget": {"amount": 50}}
        )
    )
    ada.wait(single)
    ada.send("Pay.")
    admin.halt(f"{CUSTOMER} complained.", tool="pay")
    admin.lift_halt(tool="pay")

    assert [(r.get("status", r["type"]), r.get("finalOutcome")) for r in records(server)] == [
        ("allowed", "succeeded"),
        ("denied", None),
        ("approved", "succeeded"),
        ("approved", "succeeded"),
        ("grant", None),
        ("granted", "succeeded"),
        ("halt", None),
        ("halt_lifted", None),
    ]
    assert all(CUSTOMER in str(record) for record in records(server)[:-1])
    assert CUSTOMER not in str(server.entries())
    assert_proved(server)

    report = erase_when_idle(server)
    assert (len(report["threads"]), len(report["grants"]), lee.grants()) == (5, 1, [])
    assert "quillfeather" not in everything_stored(database_url).lower()
    assert [record["type"] for record in records(server)[-2:]] == ["grant_ended", "erasure"]
    assert [r["arguments"]["amount"] for r in records(server) if r["type"] == "call"] == amounts
    assert_proved(server)


def test_a_toolbox_call_names_its_caller_and_keeps_its_key_through_an_erasure(serve, database_url):
    server = serve(Toolbox("bank", [pay], erasable=True), **SETTINGS)
    job, arguments = server.client("job"), {"to": CUSTOMER, "amount": 5}
    job.http.headers["user-agent"] = "nightly/1.0"
    first = job.call("pay", arguments, key="k1").wait()
    [record] = records(server)
    assert (record["owner"], record["client"], record["status"]) == ("job", "nightly/1.0", "allowed")
    with pytest.raises(ClientError):
        job.call("pay", arguments | {"amount": 6}, key="k1")

    erase_when_idle(server)
    assert "quillfeather" not in everything_stored(database_url).lower()
    with pytest.raises(ClientError, match="cannot be compared"):
        job.call("pay", arguments, key="k1")
    assert (first.status, len(records(server))) == ("succeeded", 2)
    assert_proved(server)
