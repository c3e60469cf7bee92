import json

import pytest
from pydantic import BaseModel

from pausepoint import Agent, ModelError
from pausepoint.testing import ScriptedModel, call
from tests.support.page import declared
from tests.support.shop import NO, REFUND, YES, Shop
from tests.support.waiting import eventually, in_background

DELEGATE = call("delegate", member="shop", task="Refund A1.")


def team(shop, *responses, others=()):
    model = ScriptedModel(*responses, then="All settled.")
    return Agent("leader", "Lead.", model=model, members=[shop.agent, *others]), model


def read(model):
    return [(message["role"], message.get("content")) for message in model.prompts[-1].messages]


def test_a_member_works_as_a_subagent_and_the_leader_reads_only_its_answer(serve):
    shop = Shop(call("look_up", order="A1"), "It was paid.", agent={"description": "Knows orders."})
    leader, model = team(shop, DELEGATE)
    page = serve(leader).page()
    stream = page.say("was A1 paid?")

    [started], [finished] = stream.of("SUBAGENT_STARTED"), stream.of("SUBAGENT_FINISHED")
    assert (started["name"], started["parentToolCallId"], finished["result"]) == (
        "shop",
        next(iter(stream.calls)),
        "It was paid.",
    )
    assert [event.get("subagentRunId") for event in stream.of("TEXT_MESSAGE_CONTENT")] == [
        started["subagentRunId"],
        None,
    ]
    assert "shop: Knows orders." in model.prompts[0].tools[0].description
    assert shop.prompt[0] == ("user", "Refund A1.") and len(shop.prompt) == 3
    assert read(model) == [("user", "was A1 paid?"), ("assistant", None), ("tool", "It was paid.")]


def test_older_clients_get_steps_and_their_echo_does_not_reach_the_leader(serve):
    leader, model = team(Shop(call("look_up", order="A1"), "It was paid."), DELEGATE)
    page = serve(leader).page(modern=False)
    assert [event["stepName"] for event in page.say("paid?").of("STEP_STARTED")] == ["shop"]
    page.say("thanks")
    assert [role for role, _ in read(model)] == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize("modern", [True, False])
def test_a_members_pause_survives_a_restart_and_is_recorded_under_its_name(serve, modern):
    first = serve(team(Shop(REFUND), DELEGATE)[0])
    page = first.page(modern=modern)
    paused = page.say("refund A1")
    if modern:
        assert paused.of("SUBAGENT_FINISHED")[0]["outcome"] == {
            "type": "suspended",
            "interruptIds": [page.interrupts[0]["id"]],
        }
    first.stop()

    shop = Shop("Refunded it.")
    leader, model = team(shop)
    second = serve(leader)
    page = page.clone(second)
    assert page.reply(YES).results == ["Refunded 10 on A1.", "Refunded it."]
    assert shop.prompt == [("user", "Refund A1."), ("assistant", ""), ("tool", "Refunded 10 on A1.")]
    assert read(model)[-1] == ("tool", "Refunded it.") and len(shop.effects) == 1
    assert second.http.get("/api/audit/records").json()["records"][0]["memberPath"] == ["shop"]


def test_teams_nest(serve):
    shop = Shop(REFUND, "Refunded it.")
    middle_model = ScriptedModel(["Asking.", DELEGATE], "The shop did it.")
    middle = Agent("support", model=middle_model, members=[shop.agent])
    top = ScriptedModel(call("delegate", member="support", task="Handle it."), "All settled.")
    page = serve(Agent("leader", model=top, members=[middle])).page()

    outer, inner = page.say("refund").of("SUBAGENT_STARTED")
    assert inner["parentSubagentRunId"] == outer["subagentRunId"]
    assert page.interrupts[0]["metadata"]["pausepoint"]["member"] == "support/shop"
    assert page.resume(YES).results == ["Refunded 10 on A1.", "Refunded it.", "The shop did it."]
    assert read(middle_model) == [("user", "Handle it."), ("assistant", "Asking."), ("tool", "Refunded it.")]


def test_several_delegations_are_worked_in_turn_and_a_typed_answer_is_json(serve):
    class Verdict(BaseModel):
        fair: bool

    judge = Agent("judge", model=ScriptedModel('{"fair": true}'), output_type=Verdict)
    leader, model = team(
        Shop(REFUND, "Declined."), [DELEGATE, call("delegate", member="judge", task="Fair?")], others=[judge]
    )
    page = serve(leader).page()
    page.say("go")
    page.resume(NO)
    assert read(model)[2:] == [("tool", "Declined."), ("tool", '{"fair":true}')]


def test_a_new_message_ends_the_delegation_that_it_supersedes(serve):
    shop = Shop(REFUND)
    leader, model = team(shop, DELEGATE)
    page = serve(leader).page(tools=declared("refund"))
    page.say("refund")

    assert page.say("never mind").text == "All settled."
    assert [(role, (text or "")[:9]) for role, text in read(model)[2:]] == [
        ("tool", "Cancelled"),
        ("user", "never min"),
    ]
    assert (len(shop.model.prompts), shop.effects) == (1, [])


def test_a_members_step_limit_fails_the_delegation_not_the_run(serve):
    leader, model = team(Shop(then=call("look_up", order="A1"), agent={"max_steps": 2}), DELEGATE)
    stream = serve(leader).page().say("go")
    assert "limit of 2 steps" in stream.of("SUBAGENT_ERROR")[0]["message"] and "limit" in read(model)[-1][1]


def test_a_members_model_failure_is_retried_inside_that_member(serve):
    shop = Shop(REFUND, ModelError("500"), "Refunded it.")
    leader, model = team(shop, DELEGATE)
    page = serve(leader).page()
    page.say("refund")
    again = page.clone()
    assert page.resume(YES).error == "model_error"
    assert again.resume(YES).text == "Refunded it.All settled."
    assert (len(shop.effects), len(model.prompts)) == (1, 2)


def test_an_unknown_member_goes_back_to_the_leader(serve):
    leader, model = team(Shop(), call("delegate", member="nobody", task="x"))
    serve(leader).page().say("go")
    assert "member: Input should be 'shop'" in read(model)[-1][1]


def test_a_history_with_only_the_members_paused_call_resumes_inside_that_member(serve):
    shop = Shop(REFUND, "Refunded.")
    leader = ScriptedModel(call("delegate", member="shop", task="Refund A1"), then="All done.")
    page = serve(Agent("boss", model=leader, members=[shop.agent])).page()
    page.say("Refund A1")
    page.messages[1:] = [{"id": "a1", "role": "assistant", "toolCalls": [page.calls[-1]]}]
    page.resume(YES)
    assert len(shop.effects) == 1
    assert leader.prompts[-1].messages[-1]["content"] == "Refunded."


def test_the_leader_learns_what_ran_in_a_delegation_that_was_cut_short(serve):
    shop = Shop(REFUND, call("refund", order="B2", amount=5))
    leader = ScriptedModel(call("delegate", member="shop", task="Refund A1 and B2"), then="Done.")
    page = serve(Agent("boss", model=leader, members=[shop.agent])).page(tools=declared("refund"))
    page.say("Refund A1 and B2")
    page.reply(YES)
    page.say("Hold on. What has gone through?")
    told = json.dumps(leader.prompts[-1].messages)
    assert shop.effects == [("refund", "A1", 10)]
    assert "did not run" not in told and "Refunded 10 on A1." in told


def test_a_member_that_was_stopped_is_not_resumed_by_the_next_message(serve):
    shop = Shop(REFUND)
    leader, model = team(shop, DELEGATE)
    page = serve(leader).page()
    page.say("refund")
    shop.gate.clear()
    running = in_background(lambda: page.resume(YES))
    eventually(lambda: shop.effects)
    page.http.post(f"{page.thread_url}/cancel")
    shop.gate.set()
    running.result()

    assert page.say("stop that").text == "All settled."
    assert len(shop.model.prompts) == 1 and "Refunded 10 on A1." in read(model)[2][1]
