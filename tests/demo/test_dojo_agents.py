"""Each dojo agent does what its page needs, for the words on that page's suggestion buttons."""

import json

import pytest

from tests.support.page import declared, reply

OFFLINE = "(Offline model)"
CHATS = ["agentic_chat", "agentic_chat_reasoning", "agentic_chat_multimodal"]


def arguments(page):
    return json.loads(page.calls[-1]["function"]["arguments"])


@pytest.mark.parametrize("agent", CHATS)
def test_chats_change_the_background(demo, agent):
    page = demo.page(agent=agent, tools=declared("change_background"))
    backgrounds = []
    for words in ["Change the background to something new."] * 2 + ["Make the background Blue"]:
        assert [*page.say(words).calls.values()] == ["change_background"]
        backgrounds.append(arguments(page)["background"])
        assert page.reply("").text == f"{OFFLINE} The page has done it."
    assert backgrounds[0] != backgrounds[1] and "gradient" in backgrounds[0]
    assert backgrounds[2] == "blue"


def test_a_client_without_the_pages_tool_is_told_what_it_lacks(demo):
    stream = demo.page(agent="agentic_chat").say("Change the background.")
    assert not stream.calls and "frontend tool change_background" in stream.text


@pytest.mark.parametrize("value", ["Bob", '"Bob"'])
def test_chat_uses_the_context_and_earlier_turns(demo, value):
    page = demo.page(agent="agentic_chat", context=[{"description": "Name of the user", "value": value}])
    assert page.say("What is my name?").text == f"{OFFLINE} Your name is Bob."
    assert "do not know" in page.say("What's my favourite fruit?").text
    page.say("My favourite fruit is mango.")
    assert page.say("What's my favourite fruit?").text == f"{OFFLINE} Your favourite fruit is mango."


@pytest.mark.parametrize(
    ("words", "answer"),
    [("Write a short sonnet about AI.", "The one sonnet"), ("Why?", "not a language model")],
)
def test_reasoning_comes_before_the_answer(demo, words, answer):
    page = demo.page(agent="agentic_chat_reasoning")
    assert answer in page.say(words).text
    assert page.roles == ["user", "reasoning", "assistant"]
    assert page.messages[1]["content"].startswith(OFFLINE)


@pytest.mark.parametrize(
    "image",
    [
        {"type": "image", "source": {"type": "data", "value": "cG5n", "mimeType": "image/png"}},
        {"type": "binary", "data": "cG5n", "mimeType": "image/png"},
    ],
)
def test_attachments_are_named_but_not_described(demo, image):
    page = demo.page(agent="agentic_chat_multimodal")
    assert "Attach a file" in page.say("Describe what you see in the image I upload.").text
    text = page.say([{"type": "text", "text": "What is this?"}, image]).text
    assert "I received image/png." in text and "cannot see" in text


@pytest.mark.parametrize(
    ("words", "place"),
    [
        ("What's the weather like in San Francisco?", "San Francisco"),
        ("Tell me about the weather in New York.", "New York"),
        ("How's the weather in Tokyo today?", "Tokyo"),
    ],
)
def test_weather(demo, words, place):
    page = demo.page(agent="backend_tool_rendering")
    stream = page.say(words)
    assert arguments(page) == {"location": place}
    assert json.loads(stream.results[0]).keys() > {
        "temperature",
        "conditions",
        "humidity",
        "wind_speed",
        "feels_like",
    }
    assert "made up" in stream.text


@pytest.mark.parametrize(
    ("review", "said"),
    [
        ({"accepted": True, "steps": [{"description": "Tidy up"}]}, "my stock plan: Tidy up."),
        ({"accepted": False}, "You rejected the plan."),
        ("later", "The page answered: later"),
    ],
)
def test_a_plan_is_reviewed_on_the_page(demo, review, said):
    page = demo.page(agent="human_in_the_loop", tools=declared("generate_task_steps"))
    page.say("Please plan a pasta dish in 10 steps.")
    assert [step["status"] for step in arguments(page)["steps"]] == ["enabled"] * 10
    assert page.reply(review).text.endswith(said)


def test_each_step_ends_with_a_delta(demo):
    page = demo.page(agent="agentic_generative_ui")
    stream = page.say("Please build a plan to go to mars in 5 steps.")
    assert [event["delta"] for event in stream.of("STATE_DELTA")[1:]] == [
        [{"op": "replace", "path": f"/steps/{n}/status", "value": "completed"}] for n in range(5)
    ]
    assert [step["status"] for step in page.state["steps"]] == ["completed"] * 5


def test_haiku_follow_each_other_with_no_follow_up_run(demo):
    page = demo.page(agent="tool_based_generative_ui", tools=declared("generate_haiku"))
    pictures = set()
    for words in [
        "Write me a haiku about nature.",
        "Create a haiku about the ocean.",
        "Generate a haiku about spring.",
    ]:
        page.say(words)
        haiku = arguments(page)
        assert (len(haiku["japanese"]), len(haiku["english"])) == (3, 3)
        pictures.add(haiku["image_name"])
        page.messages.append(reply(page.calls[-1]["id"], "Haiku generated!"))
    assert len(pictures) == 3


def test_the_recipe_keeps_the_persons_edits(demo):
    page = demo.page(agent="shared_state")
    page.say("Create a delicious Italian pasta recipe.")
    page.state["recipe"]["title"] = "Mine"
    for _ in range(2):
        page.say("Make the recipe healthier with more vegetables.")
    recipe = page.state["recipe"]
    assert recipe["title"] == "Mine"
    assert [item["name"] for item in recipe["ingredients"]] == ["Spaghetti", "Tomatoes", "Garlic", "Spinach"]
    assert not page.say("Suggest some creative variations of this recipe.").calls


def test_a_document_is_predicted_while_it_streams(demo):
    page = demo.page(agent="predictive_state_updates", tools=declared("write_document"))
    stream = page.say("Please write a story about a pirate named Candy Beard.")
    [prediction] = stream.of("CUSTOM")
    assert (prediction["name"], prediction["value"]) == (
        "PredictState",
        [{"state_key": "document", "tool": "write_document", "tool_argument": "document"}],
    )
    assert stream.types.index("CUSTOM") < stream.types.index("TOOL_CALL_START")
    assert len(stream.of("TOOL_CALL_ARGS")) > 1
    story = arguments(page)["document"]
    assert "Candy Beard" in story

    page.state = {"document": story}
    assert "You accepted" in page.reply({"accepted": True}).text
    page.say("Please add a character named Courage.")
    assert arguments(page)["document"].startswith(f"{story}\n\nThen along came Courage")
    assert "stays as it was" in page.reply({"accepted": False}).text
    page.say("Please write a story about Luna.")
    rewrite = arguments(page)["document"]
    assert rewrite.startswith("The tale of Luna") and len(rewrite) == len(story)


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        (
            {"chosen_time": "2030-01-07T10:00:00Z", "chosen_label": "Mon 10:00"},
            "Alice about Q2 goals is set for Mon",
        ),
        ({"cancelled": True}, "there is no meeting"),
    ],
)
def test_the_meeting_waits_for_a_time(demo, payload, said):
    page = demo.page(agent="interrupt")
    [interrupt] = page.say("Schedule a 1:1 with Alice next week to review Q2 goals.").interrupts
    assert interrupt["reason"] == "input_required"
    assert said in page.resume(payload).text
