import pytest

from pausepoint import Agent, ConfigurationError, OpenAIModel, Settings
from pausepoint.cli.check import check_models
from tests.support.openai_server import OpenAIServer, calls, delta, ending, failure

GREETING = calls(("send_greeting", {"name": "Ada"}))
NEEDS_RESPONSES = "Function tools with reasoning_effort are not supported here. Use /v1/responses instead."


@pytest.mark.parametrize(
    ("reply", "code", "said"),
    [
        (GREETING, 0, "It works"),
        (failure(401, "Wrong key: secret-key"), 1, "401. Check OPENAI_API_KEY"),
        (failure(404, "No such model"), 1, "Check PAUSEPOINT_MODEL"),
        (failure(400, NEEDS_RESPONSES), 1, "Set PAUSEPOINT_MODEL_PROVIDER=openai"),
        ("Hello, Ada!", 1, "answered without calling the tool"),
        (calls(("send_greeting", "[")), 1, "not the one asked for"),
        (delta(reasoning="Hm") + ending("length"), 1, "token limit"),
    ],
)
def test_one_request_and_a_plain_verdict(capsys, reply, code, said):
    with OpenAIServer(lambda _: reply) as provider:
        settings = Settings(model="small", openai_base_url=provider.url, openai_api_key="secret-key")
        assert check_models([], settings) == code
    printed = capsys.readouterr().out
    assert (said in printed, "small" in printed, "secret" in printed) == (True, True, False)
    assert len(provider.requests) == 1


def test_each_model_is_asked_once_and_one_failure_fails_the_check():
    with OpenAIServer(
        lambda request: GREETING if request.body["model"] == "good" else failure(404)
    ) as provider:
        good, bad = (OpenAIModel(name, base_url=provider.url) for name in ("good", "bad"))
        agents = [Agent("a", model=bad, members=[Agent("b", model=good)]), Agent("c", model=good)]
        assert check_models(agents, Settings()) == 1
    assert [request.body["model"] for request in provider.requests] == ["bad", "good"]


def test_with_no_model_it_says_what_to_set():
    with pytest.raises(ConfigurationError, match="PAUSEPOINT_MODEL_PROVIDER"):
        check_models([], Settings())
