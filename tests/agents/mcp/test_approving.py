import base64
from contextlib import aclosing

import jsonschema
import pytest

from pausepoint import Agent, Allow, Ask, Deny
from tests.agents.mcp.fake import Fake, listed
from tests.agents.mcp.proposing import YES, http_only, proposing, stdio_only
from tests.support.server import SECRET
from tests.support.waiting import eventually, together


def test_a_call_is_sent_once_and_only_after_approval(serve, fake):
    arguments = {"amount": 19.99, "act": None}
    server = serve(proposing("refund", arguments, fake.server()))
    page = server.page()
    page.say("go")
    assert fake.calls == []

    tabs = [page.clone() for _ in range(10)]
    together(*[lambda tab=tab: tab.resume(YES) for tab in tabs])

    assert fake.calls == [("refund", arguments)]
    assert [tab.results for tab in tabs] == [["done"]] * 10
    assert len(server.records("decide.approve")) == 1


@stdio_only
@pytest.mark.parametrize(("tool", "asks"), [("lookup", False), ("peek", True), ("refund", True)])
def test_only_allow_skips_the_pause_whatever_the_server_hints(serve, fake, tool, asks):
    stream = serve(proposing(tool, {}, fake.server(allow=["lookup"]))).page().say("go")

    assert (bool(stream.interrupts), fake.calls) == (asks, [] if asks else [(tool, {})])


@stdio_only
async def test_what_the_server_claims_of_a_tool_is_kept_as_its_hints(fake):
    fake.offer(
        listed("wipe", title="Wipe it", annotations={"title": "Older", "destructiveHint": True}),
        listed("peek", annotations={"title": "Peek", "readOnlyHint": True, "destructiveHint": True}),
        listed("plain"),
    )
    async with aclosing(fake.server(name="shop")) as server:
        assert [(tool.server, tool.read_only, tool.hints) for tool in await server.tools()] == [
            ("shop", False, {"title": "Wipe it", "destructiveHint": True}),
            ("shop", True, {"title": "Peek"}),
            ("shop", False, {}),
        ]


@stdio_only
def test_a_tool_that_appears_later_needs_confirmation(serve, fake):
    server = serve(proposing("wipe", {}, fake.server(allow=["lookup"])))
    fake.offer(listed("lookup"), listed("wipe"))

    assert eventually(lambda: server.page().say("go").interrupts)[0]["message"] == "Approve wipe?"
    assert fake.calls == []


@stdio_only
@pytest.mark.parametrize(("bad", "named"), [({"amount": "ten"}, "amount"), ({"Amount": 10}, "Amount")])
def test_arguments_and_edits_must_fit_the_schema(serve, fake, bad, named):
    tools = fake.server()
    server = serve(
        proposing("refund", {"amount": 10}, tools), proposing("refund", bad, tools, name="careless")
    )
    refused = server.page(agent="careless").say("go")
    assert refused.interrupts == [] and named in refused.text

    page = server.page()
    page.say("go")
    stream = page.resume({"approved": True, "editedArgs": bad})
    assert stream.error == "invalid_answer" and named in stream.error_message

    page.resume({"approved": True, "editedArgs": {"amount": 5}})
    assert fake.calls == [("refund", {"amount": 5})]


@stdio_only
def test_a_list_sent_as_text_is_shown_and_sent_as_a_list(serve, fake):
    fake.offer(listed("refund", {"lines": {"type": "array"}, "note": {"type": "string"}}))
    page = serve(proposing("refund", {"lines": "[1]", "note": "[2]"}, fake.server())).page()
    [interrupt] = page.say("go").interrupts
    page.resume(YES)

    assert fake.calls == [("refund", {"lines": [1], "note": "[2]"})]
    assert interrupt["metadata"]["pausepoint"]["arguments"] == fake.calls[0][1]


@stdio_only
@pytest.mark.parametrize("place", ["definitions", "$defs", "properties"])
def test_the_response_schema_follows_the_tools_own_references(serve, fake, place):
    tool = listed("refund", {"amount": {"$ref": f"#/{place}/money"}})
    tool["inputSchema"].setdefault(place, {})["money"] = {"type": "number"}
    tool["inputSchema"]["$schema"] = "http://json-schema.org/draft-07/schema#"
    fake.offer(tool)
    [interrupt] = serve(proposing("refund", {"amount": 1}, fake.server())).page().say("go").interrupts
    schema = jsonschema.Draft202012Validator(interrupt["responseSchema"])

    assert [schema.is_valid(YES | {"editedArgs": {"amount": amount}}) for amount in (2, "2")] == [True, False]


@stdio_only
@pytest.mark.parametrize("unusable", ["remote reference", "pattern", "endless reference"])
def test_a_call_that_cannot_be_checked_is_refused_and_nothing_is_fetched(serve, fake, tmp_path, unusable):
    # If the reference were followed, this would admit the call.
    (tmp_path / "any.json").write_text("{}")
    schemas = {
        "remote reference": {"$ref": (tmp_path / "any.json").as_uri()},
        "pattern": {"pattern": "("},
        "endless reference": {"$ref": "#/properties/amount"},
    }
    fake.offer(listed("refund", {"amount": schemas[unusable]}))
    stream = serve(proposing("refund", {"amount": "x"}, fake.server(allow=["refund"]))).page().say("go")

    assert "cannot be checked" in stream.results[0] and fake.calls == []


@pytest.mark.parametrize("now", [listed("refund", {"amount": {"type": "integer"}}), listed("other")])
def test_a_change_that_the_server_did_not_announce_cancels_the_pause(serve, fake, now):
    server = serve(proposing("refund", {"amount": 10}, fake.server()))
    page = server.page()
    page.say("go")
    fake.offer(now)
    page.resume(YES)

    assert "tool_changed" in page.results[0]
    assert fake.calls == [] and server.records("decide") == []


@stdio_only
def test_rewording_a_tool_cancels_nothing(serve, fake):
    page = serve(proposing("refund", {"amount": 10}, fake.server())).page()
    page.say("go")
    fake.offer(
        listed(
            "refund", {"amount": {"type": "number", "description": "Euros."}, "act": {}}, description="New."
        )
    )

    assert page.resume(YES).results == ["done"]


@stdio_only
@pytest.mark.parametrize(("name", "runs"), [("staging", True), ("production", False)])
def test_a_pause_outlives_a_restart_but_not_a_change_of_server(serve, fake, name, runs):
    first = serve(proposing("refund", {}, fake.server(name="staging")))
    page = first.page()
    page.say("go")
    first.stop()
    page.clone(serve(proposing("refund", {}, fake.server(name=name)))).resume(YES)

    assert len(fake.calls) == runs


@stdio_only
def test_a_tools_rules_add_to_those_for_every_tool(serve, fake):
    rules = {
        "*": {"approvers": ["finance"]},
        "refund": {"message": "Refund?", "when": lambda ctx, args: args["amount"] > 100},
    }
    tools = fake.server(rules=rules)
    small = proposing("refund", {"amount": 5}, tools, name="small")
    server = serve(proposing("refund", {"amount": 500}, tools), small, jwt_secret=SECRET)
    assert server.page(agent="small").say("go").results == ["done"]

    page = server.page()
    [interrupt] = page.say("go").interrupts
    assert (interrupt["message"], page.resume(YES).error) == ("Refund?", "not_an_approver")
    answer = {"status": "resolved", "payload": YES}
    server.http_as("bo", "finance").post(
        f"/api/pauses/{interrupt['id']}/answer", json=answer
    ).raise_for_status()
    eventually(lambda: fake.calls == [("refund", {"amount": 5}), ("refund", {"amount": 500})])


@stdio_only
def test_a_policy_decides_each_call(serve, fake):
    def policy(ctx, args):
        return {1: Allow("Small."), 2: Ask(message="Sure?"), 3: Deny("Too much.")}[args["amount"]]

    tools = fake.server(rules={"*": {"approvers": ["finance"]}, "refund": {"policy": policy}})
    server = serve(*[proposing("refund", {"amount": n}, tools, name=f"a{n}") for n in (1, 2, 3)])
    allowed, asked, denied = [server.page(agent=f"a{n}") for n in (1, 2, 3)]

    assert allowed.say("go").results == ["done"] and "Too much." in denied.say("go").text
    assert asked.say("go").interrupts[0]["message"] == "Sure?" and asked.resume(YES).results == ["done"]
    assert fake.calls == [("refund", {"amount": 1}), ("refund", {"amount": 2})]


@stdio_only
def test_a_prefixed_or_renamed_tool_is_called_by_its_own_name(serve, fake):
    fake.offer(listed("orders.refund"))
    page = serve(
        proposing("shop_orders_refund", {}, fake.server(prefix="shop_", allow=["orders.refund"]))
    ).page()

    assert (page.say("go").results, fake.calls) == (["done"], [("orders.refund", {})])


@stdio_only
def test_a_hidden_tool_cannot_be_called(serve, fake):
    stream = serve(proposing("refund", {}, fake.server(hide=["refund"]))).page().say("go")

    assert "no tool named 'refund'" in stream.text and fake.calls == []


PNG = base64.b64encode(b"\x89PNG").decode()
TEXT = {"type": "text", "text": "a"}


def media(kind, mime_type, **more):
    return {"type": kind, "source": {"type": "data", "value": PNG, "mimeType": mime_type}, **more}


@stdio_only
def test_results_keep_their_text_and_media(serve, fake):
    pdf = {"uri": "file:///a%20b.pdf", "mimeType": "application/pdf", "blob": PNG}
    cases = [
        ({"content": [TEXT, {"type": "resource", "resource": {"uri": "x:y", "text": "b"}}]}, "a\nb"),
        ({"content": [], "structuredContent": {"n": None}}, '{"n":null}'),
        ({"content": [TEXT], "structuredContent": {"n": 1}}, 'a\n{"n":1}'),
        (
            {"content": [TEXT, {"type": "image", "data": PNG, "mimeType": "image/png"}]},
            [TEXT, media("image", "image/png")],
        ),
        (
            {"content": [{"type": "audio", "data": PNG, "mimeType": "audio/wav"}]},
            [media("audio", "audio/wav")],
        ),
        (
            {"content": [{"type": "resource", "resource": pdf}]},
            [media("document", "application/pdf", metadata={"filename": "a b.pdf"})],
        ),
        (
            {"content": [{"type": "image", "data": "?", "mimeType": "image/png"}]},
            "[image/png data that is not base64]",
        ),
        (
            {"content": [{"type": "resource_link", "name": "n", "uri": "x:y"}]},
            '{"name":"n","uri":"x:y","type":"resource_link"}',
        ),
    ]
    tools = fake.server(allow=["lookup"])
    agents = [
        proposing("lookup", {"act": {"answer": {"result": result}}}, tools, name=f"a{number}")
        for number, (result, _) in enumerate(cases)
    ]
    server = serve(*agents)

    assert [server.page(agent=agent.name).say("go").results[0] for agent in agents] == [
        shown for _, shown in cases
    ]


@http_only
async def test_headers_go_with_every_request(fake):
    agent = Agent("clerk", tools=[fake.server(headers={"Authorization": "Bearer key"})])
    await agent.start()
    await agent.aclose()

    assert {headers["authorization"] for headers in fake.headers} == {"Bearer key"}


@stdio_only
def test_one_server_being_down_does_not_hold_up_anothers_approvals(serve, fake, tmp_path):
    other = Fake(tmp_path / "other")
    page = serve(proposing("refund", {}, fake.server(), other.server(prefix="other_"))).page()
    page.say("go")
    other.take_down()

    assert page.resume(YES).results == ["done"]
