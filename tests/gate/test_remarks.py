"""What approvers can do besides yes and no: comment, stand in for others, and edit with the new facts in view."""

import pytest

from pausepoint import (
    Agent,
    Ask,
    ConfigurationError,
    Deny,
    Diff,
    Link,
    RunContext,
    Stage,
    Toolbox,
    testing,
    tool,
)
from pausepoint.models import Usage
from pausepoint.testing import ScriptedModel, call
from tests.support.external import Outsider, card, decide, record, refusal
from tests.support.refunds import SIGNED_IN
from tests.support.replay import replay

sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Shop:
    def __init__(self, erasable=False, access=None, **asked):
        self.paid, self.stock = [], 5
        asked = asked or {"approvers": ["finance"], "grantable": True}

        def rules(ctx, args):
            if args["amount"] > 1000 or not self.stock:
                return Deny("Not possible.")
            return Ask(
                **asked,
                details={"Left": self.stock * 100 - args["amount"]},
                basis=[args["order"], self.stock],
            )

        @tool(policy=rules)
        def refund(ctx: RunContext, amount: int, order: str = "A1") -> str:
            self.paid.append((amount, ctx.basis))
            return "Refunded."

        self.model = ScriptedModel(
            call("refund", amount=100), then=["Done.", Usage({"inputTokens": 7, "outputTokens": 2})]
        )
        self.agent = Agent("box", model=self.model, tools=[refund], erasable=erasable)
        self.toolbox = Toolbox("box", [refund], erasable=erasable, access=access)


def asked(server):
    [interrupt] = server.page().say("Refund.").interrupts
    return {"id": interrupt["toolCallId"], "pauseId": interrupt["id"]}


def comment(person, made, text):
    return person.post(f"/api/pauses/{made['pauseId']}/comments", json={"text": text})


def reassign(admin, made, *roles):
    return admin.post(
        f"/api/pauses/{made['pauseId']}/reassign", json={"approvers": roles, "reason": "On leave."}
    )


def inbox(person, **filters):
    return person.get("/api/pauses", params=filters).json()["pauses"]


@pytest.mark.parametrize("erasable", [False, True])
def test_comments_are_on_record_decide_nothing_and_reach_no_model(serve, erasable):
    shop = Shop(erasable)
    server = serve(shop.agent, **SIGNED_IN)
    made, fay = asked(server), server.http_as("fay", "finance")
    for person, text in [(fay, "Whose card?"), (fay, "Whose card?"), (server.http, " ada@example.com's. ")]:
        assert comment(person, made, text).json()["status"] == "open"

    told = [("fay", "Whose card?"), ("ada", "ada@example.com's.")]
    assert [(each["by"], each["text"]) for each in card(fay, made)["comments"]] == told
    assert [(each["by"], each["note"]) for each in record(server, made)["comments"]] == told
    assert [
        refusal(comment(p, made, "Hi")) for p in (server.http_as("eve"), server.http_as("root", "admin"))
    ] == [(404, "not_found")] * 2
    assert [comment(fay, made, text).status_code for text in (" ", "x" * 4001)] == [422, 422]
    decide(fay, made).raise_for_status()
    server.client().restore(card(fay, made)["threadId"])
    assert refusal(comment(fay, made, "Late")) == (409, "already_decided") and "card" not in str(
        shop.model.prompts
    )
    assert server.verify()["ok"] and replay(server.entries())
    if erasable:
        server.client("root", "admin").erase("ada@example.com", "Asked")
        assert record(server, made)["comments"][1]["note"] == "[erased]" and server.verify()["ok"]


@sqlite_only
def test_one_side_cannot_use_up_the_others_comments(serve):
    server = serve(Shop().agent, **SIGNED_IN)
    made = asked(server)
    assert [comment(server.http, made, str(n)).status_code for n in range(26)] == [200] * 25 + [413]
    assert comment(server.http_as("fay", "finance"), made, "Why so many?").is_success


@sqlite_only
def test_an_approver_whose_stage_has_passed_may_read_the_pause_and_not_comment(serve):
    server = serve(Shop(stages=[Stage(["lead"]), Stage(["finance"])]).agent, **SIGNED_IN)
    made, lee = asked(server), server.http_as("lee", "lead")
    decide(lee, made).raise_for_status()
    assert refusal(comment(lee, made, "Hurry.")) == (403, "not_an_approver")
    comment(server.http_as("fay", "finance"), made, "Why?").raise_for_status()
    assert [each["by"] for each in card(lee, made)["comments"]] == ["fay"]


def test_a_deputy_decides_but_neither_the_owner_nor_that_admin_does(serve):
    shop = Shop()
    server = serve(shop.agent, **SIGNED_IN)
    made = asked(server)
    root, ada, dee = (
        server.http_as(name, "audit", *more) for name, *more in (["root", "admin"], ["ada"], ["dee"])
    )
    assert refusal(reassign(dee, made, "audit")) == (403, "forbidden") and inbox(dee) == []
    assert [reassign(root, made, "audit").json()["approvers"] for _ in range(2)] == [["finance", "audit"]] * 2

    for person in (root, ada):
        assert refusal(decide(person, made)) == (403, "not_an_approver")
        assert inbox(person, waitingFor="me") == inbox(person, mayDecide=True) == []
    assert card(root, made)["messages"] == [] and "details" not in card(root, made)
    [pause] = inbox(dee, waitingFor="me")
    assert not pause["mayGrant"] and pause["details"] and card(dee, made)["messages"]
    assert refusal(decide(dee, made, grant={"expiresIn": 60})) == (422, "invalid_answer")
    seen = decide(dee, made, editedArgs={"amount": 80}).json()["seen"]
    decide(dee, made, editedArgs={"amount": 80}, seen=seen).raise_for_status()
    server.client().restore(pause["threadId"])
    [given] = record(server, made)["reassignments"]
    assert (given["by"], given["approvers"], given["note"]) == ("root", ["audit"], "On leave.")
    assert shop.paid == [(80, ["A1", 5])] and server.verify()["ok"] and replay(server.entries())


@sqlite_only
def test_a_deputy_stands_in_for_one_stage_and_a_later_stage_is_told_to_wait(serve):
    server = serve(Shop(stages=[Stage(["lead"]), Stage(["finance"])]).agent, **SIGNED_IN)
    made, fay = asked(server), server.http_as("fay", "finance")
    assert refusal(fay.get(f"/api/pauses/{made['pauseId']}")) == (404, "not_your_turn")
    reassign(server.http_as("root", "admin"), made, "audit").raise_for_status()
    decide(server.http_as("dee", "audit"), made).raise_for_status()

    other = server.http_as("dan", "audit")
    assert refusal(decide(other, made)) == (403, "not_an_approver") and inbox(other, waitingFor="me") == []
    assert decide(fay, made).is_success and server.verify()["ok"]


@sqlite_only
def test_a_toolboxs_deputy_needs_no_access_and_an_owners_own_pause_has_none(serve):
    server = serve(Shop(access=["shop"], message="Sure?").toolbox, **SIGNED_IN)
    made = Outsider(server.http_as("app", "shop")).make("refund", {"amount": 5})
    reassign(server.http_as("root", "admin"), made, "audit").raise_for_status()
    dee = server.http_as("dee", "audit")
    assert len(inbox(dee, waitingFor="me")) == 1 and decide(dee, made).is_success

    server = serve(Shop(message="Sure?").agent, **SIGNED_IN)
    assert refusal(reassign(server.http_as("root", "admin"), asked(server), "audit")) == (
        422,
        "invalid_request",
    )


@pytest.mark.parametrize("erasable", [False, True])
def test_an_edit_with_other_facts_is_approved_once_those_have_been_seen(serve, erasable):
    shop = Shop(erasable)
    server = serve(shop.toolbox, **SIGNED_IN)
    caller, fay = Outsider(server.http), server.http_as("fay", "finance")
    made, edit = caller.make("refund", {"amount": 100}), {"amount": 80, "order": "B2"}
    assert refusal(decide(fay, made, editedArgs={"amount": 5000})) == (422, "invalid_answer")

    first = decide(fay, made, editedArgs=edit)
    assert refusal(first) == (409, "confirm_edit") and first.json()["details"] == {"Left": 420}
    seen = first.json()["seen"]
    assert refusal(decide(fay, made, editedArgs=edit | {"amount": 81}, seen=seen)) == (409, "confirm_edit")
    assert shop.paid == []
    shown = [decide(fay, made, editedArgs=edit, seen=seen).json() for _ in range(2)][-1]
    assert (shown["details"], shown["editedDetails"]) == ({"Left": 400}, {"Left": 420})
    assert caller.read(made, wait=60)["status"] == "succeeded" and shop.paid == [(80, ["B2", 5])]
    assert record(server, made)["seen"] == {"details": {"Left": 420}, "basis": ["B2", 5]}
    assert server.verify()["ok"] and replay(server.entries())


@sqlite_only
def test_a_stream_gets_the_new_facts_in_an_event(serve):
    shop = Shop(message="Sure?")
    page = serve(shop.agent).page()
    page.say("Refund.")
    refused = page.resume(edit := {"approved": True, "editedArgs": {"amount": 80}})
    [told] = [event["value"] for event in refused.of("CUSTOM") if event["name"] == "pausepoint.confirm_edit"]

    assert (refused.error, told["details"], told["pauseId"]) == (
        "confirm_edit",
        {"Left": 420},
        page.interrupts[0]["id"],
    )
    assert page.resume(edit | {"seen": told["seen"]}).text == "Done." and len(shop.paid) == 1


@sqlite_only
@pytest.mark.parametrize(
    ("stock", "now"),
    [
        (3, {"outcome": "asked", "details": {"Left": 200}, "approvers": ["finance"]}),
        (0, {"outcome": "denied", "reason": "Not possible."}),
    ],
)
def test_a_stale_card_says_what_has_changed(serve, stock, now):
    shop = Shop()
    server = serve(shop.agent, **SIGNED_IN)
    made, fay = asked(server), server.http_as("fay", "finance")
    shop.stock = stock
    assert refusal(decide(fay, made)) == (409, "stale") and card(fay, made)["factsNow"] == now
    assert "Left" not in str(card(server.http, made))


@sqlite_only
@pytest.mark.parametrize("for_owner", [False, True])
def test_details_may_hold_diffs_and_links_and_be_shown_to_the_owner(serve, for_owner):
    details = {"Plan": Diff("-a\n+b\n"), "See": [Link("https://example.com/pr/1", "The change")]}
    asks = tool(
        name="refund", policy=lambda ctx, args: Ask(["sre"], details=details, details_for_owner=for_owner)
    )
    server = serve(Agent("box", model=Shop().model, tools=[asks(lambda amount: None)]), **SIGNED_IN)
    [interrupt] = server.page().say("Go.").interrupts

    made = {"id": interrupt["toolCallId"]}
    assert card(server.http_as("sam", "sre"), made)["details"] == {
        "Plan": {"type": "pausepoint.diff", "text": "-a\n+b\n"},
        "See": [{"type": "pausepoint.link", "url": "https://example.com/pr/1", "title": "The change"}],
    }
    assert (
        ("details" in card(server.http, made))
        == ("details" in interrupt["metadata"]["pausepoint"])
        == for_owner
    )


@pytest.mark.parametrize(
    "url",
    [
        "javascript:alert(1)",
        "/admin",
        "https://",
        "https://bank.example@evil.example",
        "https://a.example\\b",
        "http://a b",
        None,
    ],
)
def test_a_link_is_a_plain_web_address(url):
    with pytest.raises(ConfigurationError, match="Link"):
        Link(url, "Here")


def test_the_inbox_gives_the_oldest_first_in_pages(serve):
    server = serve(Shop().toolbox)
    made = [Outsider(server.http).make("refund", {"amount": n})["pauseId"] for n in (1, 2, 3)]
    first = server.http.get(
        "/api/admin/pauses", params={"order": "oldest", "limit": 2, "olderThan": 0}
    ).json()
    rest = inbox(server.http, order="oldest", cursor=first["next"])
    assert [pause["id"] for pause in (*first["pauses"], *rest)] == made and inbox(
        server.http, olderThan=3600
    ) == []


def test_metrics_have_the_oldest_pause_and_the_tokens():
    with testing.serve(Shop(message="Sure?").agent) as client:

        def metric(name):
            [line] = [line for line in client.http.get("/metrics").text.splitlines() if line.startswith(name)]
            return float(line.split()[-1])

        [pause] = client.send("Refund.").pauses
        client.advance(hours=2)
        assert 7200 <= metric("pausepoint_oldest_open_pause_seconds{") < 7800
        assert [len(inbox(client.http, olderThan=hours * 3600)) for hours in (1, 3)] == [1, 0]
        client.resume(pause.approve())
        assert metric("pausepoint_oldest_open_pause_seconds{") == 0
        assert [
            metric(f'pausepoint_tokens_total{{agent="box",direction="{way}"') for way in ("in", "out")
        ] == [7, 2]
