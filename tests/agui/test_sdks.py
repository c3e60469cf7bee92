"""Requests in the shapes that AG-UI's SDKs for other languages write."""

import pytest

from pausepoint import Agent, tool
from pausepoint.models import latest_results
from pausepoint.testing import ScriptedModel, call
from tests.support.page import entry, new_id
from tests.support.stream import Stream

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Desk:
    def __init__(self, serve):
        self.refunded = []

        @tool(requires_confirmation=True)
        def refund(order: str) -> str:
            self.refunded.append(order)
            return "Refunded."

        def respond(prompt):
            asks = not latest_results(prompt) and prompt.messages[-1]["content"] == "refund"
            return call("refund", order="A1") if asks else "Done."

        self.model = ScriptedModel(then=respond)
        self.http = serve(Agent("desk", model=self.model, tools=[refund])).http

    def run(self, *messages, **fields):
        body = {"threadId": "t", "runId": new_id(), "messages": list(messages), **fields}
        return Stream(self.http.post("/desk/agui", json=body).raise_for_status().content, body)

    @property
    def heard(self):
        return [(message["role"], message.get("content")) for message in self.model.prompts[-1].messages]


def said(text, **fields):
    return {"role": "user", "content": text, **fields}


def approval(interrupt, **changes):
    echo = {"callId": interrupt["toolCallId"], "name": "refund", "arguments": {"order": "A1"}} | changes
    return entry(interrupt, {"approved": True, "toolCall": echo, "result": None})


@pytest.mark.parametrize("no_id", [{}, {"id": None}, {"id": ""}])
def test_dotnet_approves_with_its_history_less_the_call_and_goes_on(serve, no_id):
    desk, first = Desk(serve), said("refund", **no_id)
    [interrupt] = desk.run(first).interrupts
    for _ in range(2):
        desk.run(first, resume=[approval(interrupt)])
    assert desk.refunded == ["A1"] and len(desk.model.prompts) == 2
    assert [role for role, _ in desk.heard] == ["user", "assistant", "tool"]

    call_id = interrupt["toolCallId"]
    result = {"id": call_id, "role": "tool", "toolCallId": call_id, "content": "Refunded."}
    answer = {"id": "m1", "role": "assistant", "content": "Done."}
    assert (
        desk.run(first, {"role": "assistant", **no_id}, result, answer, said("Thanks", **no_id)).text
        == "Done."
    )
    assert desk.heard[-3:] == [("tool", "Refunded."), ("assistant", "Done."), ("user", "Thanks")]


@pytest.mark.parametrize(
    "other",
    [{"callId": "call_2"}, {"name": "pay"}, {"arguments": {"order": "B2"}}, {"arguments": {}}, {"more": 1}],
)
def test_an_approval_of_any_other_call_than_the_card_shows_is_refused(serve, other):
    desk = Desk(serve)
    [interrupt] = desk.run(said("refund")).interrupts
    refused = desk.run(said("refund"), resume=[approval(interrupt, **other)])
    assert (refused.error, desk.refunded) == ("invalid_answer", []) and "toolCall" in refused.error_message


def test_the_same_words_twice_with_no_ids_are_two_messages(serve):
    desk, done = Desk(serve), {"role": "assistant", "content": "Done."}
    desk.run(said("yes"))
    desk.run(said("yes"), done, said("yes"))
    for _ in range(2):
        desk.run(said("yes"), forwardedProps={"history": "stored"})
    assert desk.heard.count(("user", "yes")) == 4


def test_go_writes_null_for_empty_lists_and_leaves_out_empty_texts(serve):
    parts = [{"type": "text"}, {"type": "text", "text": "Hi"}]
    empty = dict.fromkeys(["state", "tools", "context", "forwardedProps"])
    messages = {"id": "s", "role": "system"}, {"id": "r", "role": "reasoning"}, said(parts, id="u")
    assert Desk(serve).run(*messages, **empty).text == "Done."
