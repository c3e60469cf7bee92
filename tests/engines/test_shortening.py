"""Long threads: the prompt is shortened, and the thread goes on."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pausepoint import Agent, Allow, OpenAIModel, tool
from pausepoint.engines.shortening import SHORTENED, ContextWindow, shortened, size_of
from pausepoint.models import Prompt, PromptTooLong
from pausepoint.testing import ScriptedModel, call
from tests.models import prompts
from tests.models.prompts import assistant, result, user
from tests.support import openai_server as chat
from tests.support.shop import NO, YES, Shop

WINDOW = 8000


@pytest.fixture
def database_url(tmp_path):
    """Nothing here depends on the kind of database."""
    return f"sqlite:///{tmp_path}/pausepoint.db"


def looked(call_id, content):
    return [assistant(None, prompts.call(call_id)), result(call_id, content)]


def contents(messages, limit):
    return [message["content"] for message in shortened(Prompt(messages=messages), limit, []).messages]


def test_a_prompt_that_fits_is_untouched():
    prompt = Prompt(messages=[user("Hi")])
    assert shortened(prompt, 1000, []) is shortened(prompt, None, []) is prompt


def test_large_old_results_go_before_any_turn_or_the_latest_result():
    messages = [
        user("a"),
        *looked("1", "s" * 900),
        *looked("2", "L" * 9000 + "END"),
        *looked("3", "n" * 3000),
    ]
    first, _, small, _, large, _, latest = contents(messages, 6000)
    assert (first, small, latest) == ("a", "s" * 900, "n" * 3000)
    assert len(large) < 700 and large.endswith("END") and "bytes left out" in large


def test_a_huge_latest_result_does_not_push_the_history_out():
    *history, latest = contents([user("a"), assistant("b"), user("c"), *looked("1", "é" * 10**6)], 6000)
    assert history == ["a", "b", "c", None] and 5000 < len(latest.encode()) < 6000


def test_the_page_s_instructions_and_the_request_outlast_a_long_turn():
    steps = [message for number in range(50) for message in looked(str(number), f"result {number}")]
    kept = contents([{"role": "system", "content": "Be kind."}, user("old"), user("Do it"), *steps], 1500)
    assert (kept[0], "left out" in kept[1], kept[2], kept[-1]) == ("Be kind.", True, "Do it", "result 49")


def test_the_start_of_the_prompt_seldom_moves_so_that_it_is_cached():
    thread = [make(f"{number} " + "x" * 100) for number in range(150) for make in (user, assistant)]
    starts = [contents(thread[:length], 20_000)[1] for length in range(201, 300, 2)]
    assert 1 <= sum(before != after for before, after in pairwise(starts)) <= 5


@settings(max_examples=60)
@given(
    st.lists(
        st.one_of(st.integers(1, 900), st.lists(st.integers(0, 30_000), min_size=1, max_size=3)), max_size=30
    ),
    st.integers(3000, 20_000),
)
def test_any_thread_fits_with_its_request_and_each_call_with_its_result(turns, limit):
    messages = [user("first")]
    for number, turn in enumerate(turns):
        if isinstance(turn, int):
            messages += [assistant("a" * turn), user(f"{number}" + "u" * turn)]
        else:
            calls = [prompts.call(f"{number}.{at}") for at in range(len(turn))]
            messages += [
                assistant(None, *calls),
                *(result(c["id"], "r" * n) for c, n in zip(calls, turn, strict=True)),
            ]
    prompt = shortened(Prompt(system="Help.", messages=messages), limit, [])
    assert size_of(prompt) <= limit and prompt.messages[0]["role"] == "user"
    assert [message for message in messages if message["role"] == "user"][-1] in prompt.messages
    made = [entry["id"] for message in prompt.messages for entry in message.get("toolCalls", ())]
    assert made == [message["toolCallId"] for message in prompt.messages if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("reason", "share"),
    [
        (
            "maximum context length is 8192 tokens. However, you requested 32768 tokens (32000 in the messages)",
            0.2,
        ),
        ("prompt is too long: 400,000 tokens > 200,000 maximum", 0.4),
        ("Input is too long for requested model", 0.5),
    ],
)
def test_a_refusal_sets_the_limit_of_its_own_thread_alone(reason, share):
    window, prompt = ContextWindow(None), Prompt(messages=[user("x" * 100_000)])
    window.note_refusal("one", prompt, PromptTooLong(reason))
    assert (window.limit("one"), window.limit("two")) == (int(size_of(prompt) * share), None)


def test_200_turns_with_a_1_mb_result_on_a_window_that_is_learnt_from_refusals(serve):
    refunded, refusals = [], []

    @tool(requires_confirmation=True)
    def refund(order: str) -> str:
        refunded.append(order)
        return "Refunded."

    @tool
    def export() -> str:
        return "row,of,data\n" * 87_500

    def respond(request):
        tokens = len(json.dumps(request.body)) // 4
        if tokens > WINDOW:
            refusals.append(tokens)
            return chat.failure(
                400, f"The maximum context length is {WINDOW} tokens. You requested {tokens}."
            )
        last = request.messages[-1]
        match last["role"], last["content"].split("\n")[-1].split():
            case "user", ["Refund", order]:
                return chat.calls(("refund", {"order": order}))
            case "user", ["Export"]:
                return chat.calls(("export", {}))
        return "An answer. " * 30

    with chat.OpenAIServer(respond) as provider:
        agent = Agent(
            "shop", "Help.", model=OpenAIModel("test", base_url=provider.url), tools=[refund, export]
        )
        server = serve(agent)
        page = server.page(forwardedProps={"history": "stored"})
        for turn in range(200):
            page.messages = []
            stream = page.say(
                "Export" if turn == 130 else f"Refund A{turn}" if turn % 20 == 0 else f"Question {turn}"
            )
            stream = page.resume(YES) if stream.interrupts else stream
            assert (turn, stream.error, stream.text[:10]) == (turn, None, "An answer.")

    assert refunded == [f"A{turn}" for turn in range(0, 200, 20)]
    assert (stream.warnings, len(refusals) <= 3) == ([SHORTENED], True)
    sent = json.dumps(provider.requests[-1].messages)
    assert (
        all(f'{order}\\"' in sent for order in refunded) and "Question 1\\n" not in sent and "Help." in sent
    )
    stored = page.stored()["messages"]
    assert sum(message["role"] == "user" for message in stored) == 200
    assert max(len(message.get("content") or "") for message in stored) == 1_050_000


def test_what_ran_is_listed_and_at_last_counted_and_what_was_declined_is_not(serve):
    refunds = [call("refund", order=f"A{number}", amount=1) for number in range(60)]
    shop = Shop(refunds, "Done.", then="x" * 1500)
    page = serve(shop.agent, model_context_tokens=2000).page()
    page.say("Refund them all")
    page.resume(*[YES] * 59, NO)
    for _ in range(4):
        page.say("And?")
    note = shop.prompt[0][1]
    assert '"A58"' in note and '"A59"' not in note
    assert int(note.partition(" earlier calls of refund")[0].split()[-1]) + note.count("- refund") == 59
    assert size_of(shop.model.prompts[-1]) <= 2000 * 3


def test_an_action_that_a_policy_allowed_is_remembered_and_a_read_is_not(serve):
    calls = [call("refund", order="A1", amount=1), call("look_up", order="B2")]
    shop = Shop(calls, then="x" * 1500, requires_confirmation=False, policy=lambda ctx, args: Allow())
    page = serve(shop.agent, model_context_tokens=2000).page()
    for _ in range(5):
        page.say("Go on")
    assert '- refund {"order":"A1"' in shop.prompt[0][1] and "B2" not in shop.prompt[0][1]


def test_a_member_s_action_is_remembered_by_its_leader(serve):
    model = ScriptedModel(call("delegate", member="shop", task="Refund."), then="x" * 1500)
    leader = Agent("leader", model=model, members=[Shop(call("refund", order="A1", amount=1)).agent])
    page = serve(leader, model_context_tokens=1500).page()
    page.say("Refund A1")
    page.resume(YES)
    for _ in range(3):
        page.say("And?")
    assert '- refund {"order":"A1"' in model.prompts[-1].messages[0]["content"]


def test_a_message_that_cannot_fit_fails_alone(serve):
    def answer(prompt):
        if size_of(prompt) > 10_000:
            raise PromptTooLong("context length exceeded")
        return "Fine."

    shop = Shop(then=answer)
    page = serve(shop.agent).page()
    page.say("Hi")
    assert "Send a shorter one" in page.say("x" * 50_000).error_message
    assert page.say("Sorry").text == "Fine."
    assert [content[:5] for _, content in shop.prompt] == ["Hi", "Fine.", "xxxxx", "Sorry"]
