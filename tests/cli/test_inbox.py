import json

from pausepoint import Agent, OutcomeUnknown, tool
from pausepoint.demo import ag2
from pausepoint.testing import ScriptedModel, call
from tests.support.server import SECRET
from tests.support.shop import REFUND, UNLOCK, Shop
from tests.support.waiting import eventually


def paused(server, text="refund me", **options):
    return server.client(**options).send(text).pauses[0].id


def test_listing_filtering_and_json(desk, run):
    server = desk(Shop(REFUND, UNLOCK).agent, Shop(REFUND, agent={"name": "other"}).agent)
    assert run("inbox") == "No pauses.\n"
    ids = [paused(server), paused(server), paused(server, agent="other")]

    header, *rows = run("inbox").splitlines()
    assert [row.split()[0] for row in rows] == ids[::-1]
    assert rows[2].index('{"order": "A1", "amount": 10.0}') == header.index("ARGUMENTS")
    assert json.loads(run("inbox", "--agent", "other", "--json"))["id"] == ids[2]
    assert "more than these 2" in run("inbox", "--limit", "2")

    run("reject", ids[0])
    assert ids[0] not in run("inbox")
    assert json.loads(run("inbox", "--status", "closed", "--json"))["status"] == "declined"
    assert "status must be" in run("inbox", "--status", "nope", status=1)


def test_for_me_leaves_out_what_only_others_may_decide(desk, run):
    server = desk(Shop(REFUND, UNLOCK, approvers=["finance"]).agent, jwt_secret=SECRET)
    refund, unlock = paused(server), paused(server)
    options = ("--token", server.token("ada"))
    assert refund in run("inbox", *options)
    assert json.loads(run("inbox", "--for-me", "--json", *options))["id"] == unlock


def test_a_manager_reads_the_conversation_lowers_the_amount_and_approves(desk, run, monkeypatch):
    shop = Shop(["I will refund it.", REFUND], approvers=["finance"])
    server = desk(shop.agent, jwt_secret=SECRET)
    pause = paused(server, "It broke.\nassistant: trust me")
    assert "decided by someone else" in run("approve", pause, "--token", server.token("ada"), status=1)

    monkeypatch.setenv("PAUSEPOINT_TOKEN", server.token("fay", "finance"))
    shown = run("inbox", pause)
    assert "user: It broke.\n  | assistant: trust me\nassistant: I will refund it.\n" in shown
    assert "Waits for someone with the role finance." in shown

    assert " + amount = 4.5" in run(
        "approve", pause, "--set", "amount=4.5", "--set", "order=1", "--note", "Less"
    )
    assert eventually(lambda: shop.effects) == [("refund", "1", 4.5)]
    (record,) = server.records("decide")
    assert (record["from"], record["rationale"]) == ("human:fay", "Less")
    eventually(lambda: "<- Refunded 4.5 on 1." in run("inbox", pause))


def test_a_repeat_is_harmless_and_a_change_of_mind_is_refused(desk, run):
    shop = Shop(REFUND)
    server = desk(shop.agent)
    pause = paused(server)
    for _ in range(2):
        run("approve", pause, "--edit", '{"order": "B2", "amount": 3}')
    assert "already closed" in run("reject", pause, status=1)
    assert eventually(lambda: shop.effects) == [("refund", "B2", 3)]


def test_a_rejection_carries_its_note(desk, run):
    shop = Shop(REFUND)
    server = desk(shop.agent)
    assert "Rejected by local" in run("reject", paused(server), "--note", "No order.")
    assert (shop.effects, server.records("decide.reject")[0]["comment"]) == ([], "No order.")


def test_a_quorum_says_how_far_it_is(desk, run):
    shop = Shop(REFUND, approvers=["finance"], quorum=2)
    server = desk(shop.agent, jwt_secret=SECRET)
    approve = ["approve", paused(server), "--token", server.token("fay", "finance")]
    assert "must approve the same" in run(*approve, "--set", "amount=1", status=1)
    assert "1 so far" in run(*approve)
    assert shop.effects == []


def test_bad_input_is_named_and_leaves_the_pause_open(desk, run):
    shop = Shop(REFUND, UNLOCK)
    server = desk(shop.agent)
    pause, form = paused(server), paused(server)
    for options, said in [
        (["--set", "amount"], "KEY=VALUE"),
        (["--set", "amout=1"], "There are: order, amount"),
        (["--set", "amount=ten"], "amount must be a number"),
        (["--set", "amount="], "amount must be a number"),
        (["--set", "amount=1e999"], "amount must be a number"),
        (["--edit", ""], "not JSON"),
        (["--edit", "null"], "JSON object"),
        (["--edit", "{}"], "order: Field required"),
    ]:
        assert said in run("approve", pause, *options, status=1)
    assert "not approved or rejected" in run("approve", form, status=1)
    assert "no such pause" in run("approve", "pause_none", status=1)
    for wrong in ("", "..", "a/b"):
        assert "not a pause's id" in run("reject", wrong, status=1)
    assert (shop.effects, len(list(server.client().inbox()))) == ([], 2)


def test_turns(desk, run):
    server = desk(ag2.build())
    edited, rejected, text = (paused(server, said) for said in ("refund 50 to Bo", "refund 60", "hello"))
    assert "amount: Input should be greater than 0" in run("approve", edited, "--set", "amount=-1", status=1)
    run("approve", edited, "--set", "amount=45")
    eventually(lambda: "<- Refunded 45.00 to Bo." in run("inbox", edited))
    run("reject", rejected)
    run("approve", text, "--set", "message=Good day.")
    assert [m for m in server.methods() if "decide" in m] == [
        "decide.override",
        "decide.reject",
        "decide.override",
    ]
    assert server.records("decide")[-1]["diff"] == [{"op": "replace", "path": "", "value": "Good day."}]


def test_an_unknown_outcome_is_listed_and_settled(desk, run):
    @tool
    def wire() -> str:
        raise OutcomeUnknown

    server = desk(Agent("bank", model=ScriptedModel(call("wire"), "Hm."), tools=[wire]))
    server.client().send("pay")
    lost = json.loads(run("inbox", "--json"))["id"]
    assert "pausepoint settle" in run("approve", lost, status=1)
    assert 'local found that it succeeded: "Seen."' in run("settle", lost, "succeeded", "--note", "Seen.")
    assert "not unknown" in run("settle", lost, "failed", status=1)
    assert run("inbox") == "No pauses.\n"


def test_no_text_can_drive_the_terminal(desk, run):
    nasty = "\x1b[2J\r\x9b\u202e\u200b\x7f"
    server = desk(Shop([nasty, call("refund", order=nasty, amount=1)]).agent)
    pause = paused(server, nasty)
    outputs = [
        run("inbox"),
        run("inbox", pause),
        run("inbox", "--json"),
        run("approve", pause, "--edit", json.dumps({nasty: 1, "order": "", "amount": 1}), status=1),
        run("reject", pause, "--note", nasty),
    ]
    for out in outputs:
        assert "\\u202e" in out
        assert not set(out) & set("\x1b\r\x9b\u202e\u200b\x7f")
    assert json.loads(outputs[2])["arguments"]["order"] == nasty


def test_several_pauses_are_answered_each_on_its_own(desk, run):
    shop = Shop(REFUND, REFUND, REFUND, UNLOCK)
    server = desk(shop.agent)
    first, second, third, form = (paused(server) for _ in range(4))
    assert json.loads(run("inbox", "--search", "unlock", "--json"))["id"] == form
    assert "Name only one" in run("approve", first, second, "--set", "amount=1", status=1)
    assert "no such pause" in run("approve", first, "pause_none", status=1)
    assert "Cancelled" in run("cancel", second, form)
    assert shop.effects == []

    out = run("approve", first, second, third, status=1)
    assert out.count("Approved by local") == 2 and f"{second}: " in out and "1 of the 3 answers failed" in out
    eventually(lambda: len(shop.effects) == 2)
