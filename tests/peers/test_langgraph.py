import pytest

from pausepoint import RemoteAgent


@pytest.fixture
def graphs(start_peer):
    return start_peer("langgraph", "langgraph_variants_app:app")


@pytest.mark.parametrize("graph", ["defaults", "per-call"])
def test_interrupts_that_come_as_custom_events_are_pauses(serve, graphs, order, graph):
    page = serve(RemoteAgent("support", f"{graphs.url}/{graph}")).page()
    stream = page.say(f"refund {order}-a {order}-b")
    assert stream.of("CUSTOM") == [] and page.state == {}

    yes_to_b = [
        {"approved": "-b" in i["metadata"]["pausepoint"]["arguments"]["order"]} for i in stream.interrupts
    ]
    assert page.resume(*yes_to_b).error is None
    assert (len(graphs.refunds(f"{order}-a")), len(graphs.refunds(f"{order}-b"))) == (0, 1)
    assert page.say("hello").text == "You said: hello"


def test_a_graphs_own_interrupt_is_a_form(serve, graphs, order):
    page = serve(RemoteAgent("support", f"{graphs.url}/by-hand")).page()
    [interrupt] = page.say(order).interrupts
    assert (interrupt["reason"], interrupt["message"]) == ("input_required", f"Refund {order}?")

    assert page.resume({"answer": False}).text == "Not refunded"
    page.say(order)
    assert page.resume({"answer": True}).text == f"Refunded 10 for {order}"
    assert (len(graphs.refunds(order)), page.state) == (1, {"paid": 1})


def test_cancelling_a_graphs_own_interrupt_is_not_a_truthy_answer(serve, graphs, order):
    page = serve(RemoteAgent("support", f"{graphs.url}/by-hand")).page()
    [interrupt] = page.say(order).interrupts
    stream = page.run(resume=[{"interruptId": interrupt["id"], "status": "cancelled"}])

    assert (stream.error, stream.interrupts) == (None, [])
    assert page.say("B2").interrupts[0]["message"] == "Refund B2?"
    assert graphs.refunds(order) == []


def test_going_back_in_time_does_not_bring_an_answer_back(serve, graphs, order):
    page = serve(RemoteAgent("support", f"{graphs.url}/by-hand")).page()
    page.say(order)
    page.resume({"answer": True})
    [question, *_] = page.messages
    for messages in ([question], [question | {"content": f"{order}-edited"}]):
        [interrupt] = page.run(messages=messages).interrupts
        page.run(resume=[{"interruptId": interrupt["id"], "status": "cancelled"}])

    assert [paid["order"] for paid in graphs.refunds() if order in paid["order"]] == [order]


def test_a_regeneration_does_not_see_the_answer_that_it_replaces(serve, graphs):
    page = serve(RemoteAgent("support", f"{graphs.url}/defaults")).page()
    page.say("one")
    page.say("two")

    assert page.run(messages=page.messages[:3]).text == "You said: two"
    assert page.run(messages=page.messages[:1]).text == "You said: one"
    assert page.say("recall").text == '["one", "recall"]'
