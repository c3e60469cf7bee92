"""Approving in Slack, against a stand-in that enforces Slack's signatures, limits and deadline."""

import asyncio
import re
import sqlite3
import textwrap
import threading
import time
from contextlib import closing

import jwt
import pytest
import yaml

from pausepoint import Agent, Ask, ConfigurationError, Diff, Link, Settings, Stage, Toolbox, create_app, tool
from pausepoint.gate.commands.scopes import Commands
from pausepoint.notify import notifier
from pausepoint.notify.slack import blocks, links
from pausepoint.testing import ScriptedModel, call
from tests.restores.backups import back_up, restore
from tests.support.external import Outsider, card, decide, record, refusal
from tests.support.process import ROOT
from tests.support.refunds import SIGNED_IN
from tests.support.server import SECRET
from tests.support.slack import CONSOLE, Message, nodes, stand_in
from tests.support.waiting import eventually, together

sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
HOSTILE = "<!channel> <@UFAY> @here <https://evil.example|https://bank.example> *Approved*"


@pytest.fixture
def slack():
    with stand_in() as slack:
        yield slack


class Shop:
    def __init__(self, erasable=False, **asked):
        self.paid, self.asked = [], {"approvers": ["finance"]} | asked
        self.policy_may_answer = threading.Event()
        self.policy_may_answer.set()

        def rules(ctx, args):
            self.policy_may_answer.wait(30)
            return Ask(**self.asked)

        @tool(policy=rules)
        def refund(amount: int, why: str = "") -> str:
            self.paid.append(amount)
            return "Refunded to the card 4242."

        def reply(prompt):
            return call("refund", amount=100) if prompt.messages[-1]["content"] == "Refund." else "Done."

        self.agent = Agent("box", model=ScriptedModel(then=reply), tools=[refund])
        self.box = Toolbox("box", [refund], erasable=erasable)


@pytest.fixture
def start(slack, serve):
    """It asks for `slack` first, so that the servers stop before the stand-in does."""
    return lambda agent, **more: serve(agent, **SIGNED_IN | slack.settings("box") | more)


def propose(server, amount=100, **arguments):
    return Outsider(server.http).make("refund", {"amount": amount, **arguments})


def test_a_first_click_links_and_ten_more_on_two_replicas_run_the_call_once(slack, start):
    shop = Shop()
    server, other = start(shop.box), start(shop.box)
    made, shown = propose(server), slack.card()
    assert "amount: 100" in shown.words and "Asked for by ada" in shown.words
    assert shown.links == {"Open it in Pausepoint": f"{CONSOLE}/#/inbox/{made['pauseId']}"}
    slack.link(other, shown, "fay", "finance")
    assert shop.paid == []

    clicks = [slack.click(each, "fay", shown, "approve") for each in [server, other] * 5]
    for reply in together(*(click.make for click in clicks)):
        assert reply.words.startswith("You approved refund.") and not reply["replace_original"]
    ended = slack.card("It succeeded.")
    assert shop.paid == [100] and len(slack.channels["CFIN"]) == 1
    assert "Approved by fay in Slack" in ended.words and not ended.controls
    assert not re.search(r"\b4242\b", str(ended))
    [decision] = record(server, made)["decisions"]
    assert (decision["by"], decision["via"]) == ("fay", "slack") and decision["viaAccount"].endswith("/UFAY")
    assert server.verify()["ok"]


@sqlite_only
def test_strangers_the_requester_and_forged_or_replayed_requests_decide_nothing(slack, start):
    shop = Shop()
    server = start(shop.box)
    made, shown = propose(server), slack.card()
    for user, role in [("fay", "finance"), ("ada", "finance"), ("eve", "sales")]:
        slack.link(server, shown, user, role)
    for action in ("approve", "reject"):
        assert "must be decided by someone else" in slack.press(server, "ada", shown, action).words
        assert "not yours to decide" in slack.press(server, "eve", shown, action).words
    assert "does not know you" in slack.press(server, "fay", shown, "approve", team="TOTHER").words

    click = slack.click(server, "fay", shown, "approve")
    assert [click.sign("another secret").send().status_code, click.sign(age=310).send().status_code] == [
        401
    ] * 2
    for stamp in ("9" * 400, "9" * 5000, "soon"):
        headers = {"x-slack-request-timestamp": stamp, "x-slack-signature": "v0=0"}
        assert server.http.post("/_slack/interactions", headers=headers).status_code == 401
    signed, click.body = click.sign().body, click.body.replace("UFAY", "UEVE")
    assert click.send().status_code == 401
    click.body = "payload=%5B%5D"
    assert refusal(click.sign().send()) == (422, "invalid_request")
    click.body = signed

    admin = server.http_as("root", "admin")
    admin.put("/api/agents/box/halt", json={"reason": "An incident."}).raise_for_status()
    assert "halted" in click.sign().make().words
    admin.delete("/api/agents/box/halt").raise_for_status()
    assert click.send().status_code == 200
    assert "You rejected refund. It did not run." in slack.press(server, "fay", shown, "reject").words
    assert len(click.replies) == 1 and shop.paid == [] and card(server.http, made)["status"] == "declined"
    assert "Rejected by fay in Slack" in slack.card("It did not run.").words


def test_a_click_that_races_the_console_is_told_who_won(slack, start):
    shop = Shop()
    server = start(shop.box)
    gus, approved = server.http_as("gus", "finance"), []
    for amount in range(1, 4):
        made, shown = propose(server, amount), slack.card(f"amount: {amount}")
        if amount == 1:
            slack.link(server, shown, "fay", "finance")
        click = slack.click(server, "fay", shown, "approve")
        reply, answer = together(click.make, lambda made=made: decide(gus, made, approved=False))
        assert ("You approved" in reply.words) != answer.is_success
        assert ("already closed" in reply.words) == answer.is_success
        approved += [] if answer.is_success else [amount]
    eventually(lambda: all(re.search("succeeded|did not run", each.words) for each in slack.cards()))
    assert shop.paid == approved


@sqlite_only
def test_a_click_is_acknowledged_while_the_database_and_the_policy_are_busy(slack, start, database_url):
    shop = Shop()
    server = start(shop.box)
    propose(server)
    slack.link(server, shown := slack.card(), "fay", "finance")
    click = slack.click(server, "fay", shown, "approve")
    shop.policy_may_answer.clear()
    with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert click.send().status_code == 200 and click.replies == []
    shop.asked["basis"] = "sold out"
    shop.policy_may_answer.set()
    assert "facts behind refund changed" in click.reply().words
    assert slack.card("cancelled (stale)") and shop.paid == []


def test_a_link_needs_both_accounts_works_once_and_can_be_undone(slack, start, monkeypatch):
    server = start(Shop().box)
    propose(server)
    shown, fay, eve = slack.card(), server.http_as("fay", "finance"), server.http_as("eve")

    def accept(person, token):
        return person.post("/api/slack/invitations/accept", json=token)

    # Fay is shown whose link she was sent. If she goes on all the same, its sender still lacks the code.
    sent, token = slack.invitation(server, "eve", shown)
    assert fay.post("/api/slack/invitations/read", json=token).json() == {
        "id": "T1/UEVE",
        "name": "eve in acme",
    }
    code = accept(fay, token).json()["code"]
    assert refusal(accept(eve, token)) == (404, "not_found")
    own, token = slack.invitation(server, "fay", shown)
    assert "Nothing was linked" in slack.press(server, "eve", sent, "code", "00000000").words
    assert "Nothing was linked" in slack.press(server, "fay", own, "code", code).words
    # Eve has got hold of Fay's link, and cannot enter its code as Fay.
    assert (
        "Nothing was linked"
        in slack.press(server, "eve", sent, "code", accept(eve, token).json()["code"]).words
    )
    assert fay.get("/api/slack/link").json() == eve.get("/api/slack/link").json() == {}

    slack.link(server, shown, "fay", "finance")
    assert fay.get("/api/slack/link").json()["account"] == {"id": "T1/UFAY", "name": "fay in acme"}
    assert fay.delete("/api/slack/link").status_code == 204
    slack.link(server, shown, "fay")
    refused = slack.press(server, "fay", shown, "approve")
    assert "To Pausepoint you are fay." in refused.words
    assert "not linked" in slack.press(server, "fay", refused, "unlink").words

    monkeypatch.setattr(links, "INVITATION_SECONDS", -1)
    _, token = slack.invitation(server, "fay", shown)
    assert refusal(accept(fay, token)) == (404, "not_found")
    assert slack.http.post(f"{server.url}/api/slack/invitations/accept", json=token).status_code == 401


def test_a_click_has_the_roles_of_the_newest_token_until_they_lapse(slack, start):
    shop = Shop()
    server = start(shop.box)
    propose(server)
    shown, old = slack.card(), server.http_as("fay", "finance")
    slack.link(server, shown, "fay", "finance")

    server.http_as("fay", "sales").get("/api/slack/link").raise_for_status()
    old.get("/config").raise_for_status()
    assert "not yours to decide" in slack.press(server, "fay", shown, "approve").words

    server.http_as("fay", "finance").get("/api/slack/link").raise_for_status()
    strict = start(shop.box, slack_roles_seconds=0.001)
    lapsed = slack.press(strict, "fay", shown, "approve")
    assert (
        "have lapsed" in lapsed.words and lapsed.links == {"Sign in": f"{CONSOLE}/#/slack"} and not shop.paid
    )

    token = jwt.encode({"sub": "fay", "roles": ["finance"], "name": "Fay", "exp": time.time() + 7200}, SECRET)
    server.http.get("/config", headers={"authorization": f"Bearer {token}"}).raise_for_status()
    assert "you are Fay (fay)" in slack.press(server, "fay", shown, "approve").words
    assert slack.card("It succeeded.") and shop.paid == [100]


@sqlite_only
def test_a_button_counts_only_for_its_stage_even_if_that_passes_under_the_click(slack, start, monkeypatch):
    shop = Shop(approvers=[], stages=[Stage(["lead"]), Stage(["finance"])])
    server = start(shop.box, slack_channels="lead=CLEAD, finance=CFIN")
    made, first = propose(server), slack.card(channel="CLEAD")
    slack.link(server, first, "bo", "lead", "finance")
    assert slack.cards() == []
    answer, arrived, passed = Commands.answer, threading.Event(), threading.Event()

    async def held_back(self, pause_id, given, user, **options):
        if given.via:
            arrived.set()
            await asyncio.to_thread(passed.wait, 30)
        return await answer(self, pause_id, given, user, **options)

    monkeypatch.setattr(Commands, "answer", held_back)
    click = slack.click(server, "bo", first, "approve")
    assert click.send().is_success and arrived.wait(30)
    decide(server.http_as("lee", "lead"), made).raise_for_status()
    passed.set()
    for reply in (click.reply(), slack.press(server, "bo", first, "reject")):
        assert "That stage of refund has been decided" in reply.words
    assert not slack.card("Stage 2 of 2", "CLEAD").controls and shop.paid == []

    slack.press(server, "bo", slack.card("Approved by lee"), "approve")
    assert slack.card("It succeeded.", "CLEAD") and slack.card("It succeeded.") and shop.paid == [100]


@sqlite_only
def test_reminders_escalations_reassignments_and_comments_reach_their_channels(slack, start):
    stage = Stage(["finance"], remind_after=1, escalate_after=1, escalate_to=["cfo"])
    server = start(
        Shop(approvers=[], stages=[stage]).box,
        slack_channels={"finance": "CFIN", "cfo": "CCFO", "deputy": "CDEP", "sales": "CSALES"},
    )
    path = f"/api/pauses/{propose(server)['pauseId']}"
    assert "approve" in slack.card("Escalated.", "CCFO").controls
    [news] = eventually(slack.thread)
    assert news.words.startswith("Reminder: refund waits") and "Escalated:" in news.words
    assert (news["thread_ts"], news["reply_broadcast"]) == (slack.card()["ts"], True)

    admin = server.http_as("root", "admin")
    admin.post(f"{path}/reassign", json={"approvers": ["deputy"], "reason": "Away."}).raise_for_status()
    assert "approve" in slack.card(channel="CDEP").controls
    server.http.post(f"{path}/comments", json={"text": HOSTILE}).raise_for_status()
    for channel in ("CFIN", "CCFO", "CDEP"):
        assert slack.card(f"ada commented: {HOSTILE}", channel)
        eventually(lambda channel=channel: "has commented" in str(slack.thread(channel)))
    assert [len(slack.channels[each]) for each in ("CFIN", "CCFO", "CDEP", "CSALES")] == [3, 2, 2, 0]


@sqlite_only
def test_details_are_shown_to_the_approver_alone_before_anything_is_approved(slack, start):
    details = {
        "Balance": 7312,
        "Change": Diff("-a\n+b\n"),
        "Order": Link("https://shop.example/1", "Order 1"),
    }
    shop = Shop(details=details)
    server = start(shop.box)
    propose(server)
    shown = slack.card("details for approvers only")
    for user in ("fay", "ada"):
        slack.link(server, shown, user, "finance")
    assert "Balance" not in str(slack.press(server, "ada", shown, "approve"))
    whole = slack.press(server, "fay", shown, "approve")
    assert "Balance: 7312\nChange: \n-a\n+b\nOrder: \nOrder 1 https://shop.example/1" in whole.words
    assert whole.links["https://shop.example/1"] == "https://shop.example/1" and shop.paid == []
    assert slack.press(server, "fay", whole, "approve")["replace_original"]
    assert slack.card("It succeeded.") and "Balance" not in str(slack.versions)

    shop.asked["details_for_owner"] = True
    propose(server, 5)
    assert "You approved" in slack.press(server, "fay", slack.card("Balance: 7312"), "approve").words


@sqlite_only
def test_a_card_warns_of_what_the_console_would_and_a_new_warning_stops_an_approval(slack, start):
    shop = Shop(background=True)
    server = start(shop.agent)
    page = server.page()
    page.say("Refund.")
    slack.link(server, shown := slack.card(), "fay", "finance")
    page.say("Wait, no.")
    warned = slack.press(server, "fay", shown, "approve")
    assert "written since this was proposed: 1" in warned.words and shop.paid == []
    assert "You approved" in slack.press(server, "fay", warned, "approve").words
    assert slack.card("It succeeded.")
    server.page().say("Refund.")
    assert slack.card("Identical calls, of the same tool with the same arguments: 1 succeeded.")


@sqlite_only
def test_a_callers_call_shows_its_folder_its_relay_and_whose_word_the_outcome_is(slack, start):
    @tool(name="Bash", external_execution=True, requires_confirmation=True, approvers=["finance"])
    def bash(command: str) -> str: ...

    folder = {"cwd": "/srv/app", "for": {"id": "ada"}}
    server = start(Toolbox("box", [bash]))
    bot, fay = Outsider(server.http_as("bot", "relay")), server.http_as("fay", "finance")
    made = bot.make("Bash", {"command": "rm -r build"}, **folder)
    words = slack.card().words
    assert "Asked for by ada, through bot." in words and "works in /srv/app." in words
    decide(fay, made).raise_for_status()
    assert slack.card("It waits for its caller")
    bot.start(made).raise_for_status()
    bot.report(made, "unknown").raise_for_status()
    assert "outcome is unknown" in eventually(slack.thread)[0].words
    bot.make("Bash", {"command": "rm -r build"}, **folder)
    assert "may already have taken effect" in slack.card("1 unknown").words
    fay.post(f"/api/pauses/{made['id']}/outcome", json={"outcome": "failed"}).raise_for_status()
    assert slack.card("A person has recorded that it failed.")


@sqlite_only
def test_what_cannot_be_shown_whole_gets_only_the_link(slack, start):
    shop = Shop()
    server = start(shop.box)
    propose(server, 1, why=HOSTILE)
    shown = slack.card(f'why: "{HOSTILE}"')
    assert {node["type"] for node in nodes(shown["blocks"]) if HOSTILE in str(node.get("text"))} == {"text"}
    assert list(shown.links) == ["Open it in Pausepoint"]

    def only_link(made, why):
        [message] = eventually(lambda: [each for each in slack.cards() if made["pauseId"] in str(each.links)])
        return why in message.words and not message.controls and "amount" not in str(message)

    for why in ("x" * 3000, "line\n" * 60, "語" * 1500, "x" * 100_000):
        assert only_link(propose(server, why=why), "too long to show whole")
    shop.asked["details"] = {"Change": Diff("+line\n" * 60)}
    assert only_link(propose(server, 2), "too long to show whole")
    shop.asked = {"approvers": ["finance"], "signed": True}
    assert only_link(propose(server, 3), "passkey")
    shop.asked, slack.most_bytes = {"approvers": ["finance"]}, 1500
    assert only_link(propose(server, why="x" * 1000), "could not show it whole")

    slack.link(server, shown, "fay", "finance")
    server.stop()
    server = start(shop.box, slack_agents=[])
    assert only_link(propose(server, 4), "not shown in Slack")
    assert "cannot be decided in Slack now" in slack.press(server, "fay", shown, "approve").words


@sqlite_only
def test_a_button_that_is_made_to_name_a_signed_pause_approves_nothing(slack, start):
    shop = Shop()
    server = start(shop.box)
    plain, shown = propose(server, 1), slack.card()
    slack.link(server, shown, "fay", "finance")
    shop.asked["signed"] = True
    signed = propose(server, 2)

    click = slack.click(server, "fay", shown, "approve")
    click.body = click.body.replace(plain["pauseId"], signed["pauseId"])
    assert "cannot be decided in Slack" in click.sign().make().words
    assert card(server.http, signed)["status"] == "open" and shop.paid == []


@sqlite_only
def test_a_form_gets_only_the_link_and_a_restored_pause_its_warning(slack, start, database_url):
    @tool(user_input_fields=["pin"], approvers=["finance"])
    def unlock(account: str, pin: str) -> str: ...

    box = Toolbox("box", [unlock, *Shop().box.tools])
    server = start(box)
    Outsider(server.http).make("unlock", {"account": "ada"})
    assert not slack.card("more than a yes or a no").controls

    made = propose(server)
    slack.link(server, shown := slack.card("amount: 100"), "fay", "finance")
    server.stop()
    restore(back_up(database_url), database_url)
    server = start(box)
    assert "approve" in slack.card("restored from a backup").controls
    assert server.http_as("fay").get("/api/slack/link").json() == {}
    slack.link(server, shown, "fay", "finance")
    assert "restored from a backup" in slack.press(server, "fay", shown, "approve").words
    assert card(server.http, made)["status"] == "open"


@sqlite_only
def test_an_erasable_call_leaves_no_value_in_the_outbox_or_in_its_closed_message(slack, start, queued):
    slack.down = True
    server = start(Shop(erasable=True).box, send_values=["box"])
    made = propose(server, why="For Zoe.")
    assert len(queued()) == 1 and "Zoe" not in str(queued())
    slack.down = False
    assert slack.card("For Zoe.")
    decide(server.http_as("fay", "finance"), made).raise_for_status()
    assert "Zoe" not in str(slack.card("It succeeded."))


def test_an_erasure_takes_a_name_from_a_linked_account_which_still_decides(slack, start):
    server = start(Shop(erasable=True).box, send_values=["box"])
    _, shown = propose(server), slack.card()
    for user in ("fay", "gus"):
        slack.link(server, shown, user, "finance")
    server.client("root", "admin").erase("fay", "Asked.")
    links = [server.http_as(user, "finance").get("/api/slack/link").json() for user in ("fay", "gus")]
    assert ["fay" in links[0]["account"]["name"], "gus" in links[1]["account"]["name"]] == [False, True]
    assert slack.press(server, "fay", shown, "approve").words.startswith("You approved refund.")


def test_a_dead_slack_delays_no_run_and_its_messages_never_go_back(slack, start, queued, monkeypatch):
    monkeypatch.setattr(notifier, "RETRY_DELAYS", (0.2,) * 500)
    shop = Shop()
    server, other = start(shop.agent), start(shop.agent)
    fay, pages = other.http_as("fay", "finance"), [server.page() for _ in range(3)]
    pauses = [{"pauseId": page.say("Refund.").interrupts[0]["id"]} for page in pages]
    eventually(lambda: len(slack.cards()) == 3)
    slack.channels["CFIN"].remove(next(each for each in slack.cards() if pauses[1]["pauseId"] in str(each)))
    slack.down = True
    for pause in pauses[:2]:
        decide(fay, pause).raise_for_status()
    server.http.delete(f"/api/agents/box/threads/{pages[2].thread_id}").raise_for_status()
    eventually(lambda: shop.paid == [100, 100] and slack.refusals)
    slack.down = False
    eventually(lambda: sum("It succeeded." in each.words for each in slack.cards()) == 2 and not queued())
    assert "cancelled (thread_deleted)" in slack.card("has been deleted").words and len(slack.cards()) == 3
    for versions in slack.versions.values():
        is_open = [bool(each.controls) for each in versions]
        assert is_open == sorted(is_open, reverse=True)


@sqlite_only
def test_a_rate_limit_is_waited_out_and_uses_up_no_retry(slack, start, monkeypatch):
    monkeypatch.setattr(notifier, "RETRY_DELAYS", (5,))
    slack.second = 1
    server = start(Shop().box)
    together(*(lambda amount=amount: propose(server, amount) for amount in range(6)))
    eventually(lambda: len(slack.cards()) == 6, 30)
    assert set(slack.refusals) == {"ratelimited"}


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ({"a": "10", "b": 10, "": None}, 'a: "10"\nb: 10\n : null'),
        ({"to": "ada\u202e\u200b\u3164 "}, 'to: "ada\\u202e\\u200b\\u3164 "'),
        ({"a\nb": "one\ntwo\n"}, "a\\nb: these lines, and a line break\none\ntwo"),
        ({"a": "one\n\u200btwo"}, 'a: "one\\n\\u200btwo"'),
        ({"a": "\n\n"}, 'a: "\\n\\n"'),
        ({"a": {"type": "pausepoint.diff", "text": "+a"}}, 'a: {"type":"pausepoint.diff","text":"+a"}'),
    ],
)
def test_every_character_of_an_argument_can_be_seen(given, read):
    assert Message(blocks=list(blocks.values(given))).words == read


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "https://bank.example@evil.example", "https://b\u0430nk.example"]
)
def test_an_address_that_could_mislead_is_no_link(url):
    given = {"type": "pausepoint.link", "url": url, "title": "The bank"}
    shown = Message(blocks=list(blocks.values(given, vouched=True)))
    assert shown.links == {} and url in shown.words


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slack_signing_secret": None}, "Slack needs all of"),
        ({"slack_channels": "finance"}, "name=value pairs"),
        ({"jwt_secret": None}, "needs people to sign in"),
        ({"public_url": None}, "needs PAUSEPOINT_PUBLIC_URL"),
        ({"slack_agents": "bx"}, "no agent named 'bx'"),
        ({"slack_agents": "box"}, "name it in PAUSEPOINT_SEND_VALUES too"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(slack, changes, message):
    with pytest.raises((ConfigurationError, ValueError), match=message):
        create_app([Shop(erasable=True).box], Settings(**SIGNED_IN | slack.settings() | changes))


def test_the_guides_manifest_names_the_route_and_only_the_scope_to_post(slack):
    sample = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/guides/slack.md").read_text(), re.DOTALL)[1]
    manifest = yaml.safe_load(textwrap.dedent(sample))
    app = create_app([Shop().box], Settings(**SIGNED_IN | slack.settings()))
    assert manifest["settings"]["interactivity"]["request_url"] == CONSOLE + app.url_path_for("interaction")
    assert manifest["oauth_config"]["scopes"] == {"bot": ["chat:write"]}
    assert "/api/slack/link" in app.openapi()["paths"]
