import copy
import json
import random

import pytest

from tests.support.page import declared, reply, user
from tests.support.shop import REFUND, YES, Shop
from tests.support.stream import Stream

GOOD = {"threadId": "t", "runId": "r", "messages": [user("hi", "m")]}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid UTF-8 JSON"),
        (b"{'threadId': 't'}", "line 1 column 2"),
        (json.dumps(GOOD).encode("utf-16"), "UTF-16"),
        ([], "body must be an object"),
        ({"thread_id": "t", "runId": "r", "messages": []}, "threadId is missing"),
        (GOOD | {"threadId": "a\x00b"}, "control characters"),
        (GOOD | {"messages": "hi"}, "messages must be an array"),
        (
            GOOD | {"messages": [{"id": 1, "role": "user", "content": "hi"}]},
            "messages[0].id must be a string",
        ),
        (
            GOOD | {"messages": [user([{"type": "image", "source": {"type": "data", "value": "x"}}])]},
            "content[0].source.mimeType",
        ),
        (
            GOOD | {"messages": [reply("c", "") | {"content": {"approved": True}}]},
            "messages[0].content must be a string",
        ),
        (GOOD | {"tools": [{"description": "x"}]}, "tools[0].name"),
        (GOOD | {"resume": [{"interruptId": "p", "status": "approved"}]}, "resume[0].status"),
        (
            GOOD
            | {"resume": [{"interruptId": "p", "status": "resolved", "payload": p} for p in (True, False)]},
            "two different",
        ),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(sqlite_server, body, cause):
    response = sqlite_server.http.post("/agui", content=body if isinstance(body, bytes) else json.dumps(body))
    assert (response.status_code, response.json()["code"]) == (422, "invalid_request")
    assert cause in response.json()["message"]


def test_nulls_unknown_keys_and_a_byte_order_mark_are_taken(sqlite_server):
    body = (
        GOOD
        | dict.fromkeys(["tools", "context", "state", "resume", "forwardedProps", "parentRunId"])
        | {"later": 1}
    )
    body["messages"] = [
        {"id": "a", "role": "assistant", "content": None, "toolCalls": None},
        user("hi") | {"name": None},
    ]
    assert b"Done." in sqlite_server.http.post("/agui", content=json.dumps(body).encode("utf-8-sig")).content


JUNK = [
    None,
    True,
    0,
    -1,
    1e308,
    2**80,
    "",
    "\x00",
    "\ud800",
    "x" * 300,
    "tool",
    "user",
    "binary",
    [],
    [[]],
    {},
    {"": None},
]


def mutated(value, rng):
    value = copy.deepcopy(value)
    places = []

    def walk(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                walk(node[key])

    walk(value)
    for node, key in rng.sample(places, rng.randint(1, 3)):
        other, other_key = rng.choice(places)
        node[key] = copy.deepcopy(rng.choice([*JUNK, *[other[other_key]] * 8]))
    return value


def test_fuzzed_requests_get_no_500_no_internal_error_and_a_well_formed_stream(serve):
    rng = random.Random(1)
    shop = Shop(
        then=lambda prompt: (
            REFUND if prompt.messages[-1:] and prompt.messages[-1]["role"] == "user" else "Done."
        )
    )
    server = serve(shop.agent)
    parts = [
        {"type": "text", "text": "refund"},
        {"type": "binary", "mimeType": "image/png", "id": "file-1"},
        {"type": "audio", "source": {"type": "url", "value": "https://example.com/a.wav"}},
    ]
    statuses = set()
    for _ in range(20):
        page = server.page(
            tools=declared("confetti"),
            context=[{"description": "d", "value": "v"}],
            forwardedProps={"history": 1},
        )
        [interrupt] = page.say(parts).interrupts
        payload = YES | {"note": "ok", "tags": ["a"], "editedArgs": {"order": "A1", "amount": 1}}
        page.messages += [
            reply(interrupt["toolCallId"], payload),
            {"id": "x", "role": "activity", "activityType": "a", "content": {}},
        ]
        good = page.body(resume=[{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}])
        for _ in range(25):
            body = mutated(good, rng)
            data = bytearray(json.dumps(body).encode())
            if rng.random() < 0.1:
                data[rng.randrange(len(data))] = rng.choice(b'\x00\x80\xff{}[]"')
            response = server.http.post("/agui", content=bytes(data))
            statuses.add(response.status_code)
            if response.status_code == 200:
                sent = {key: value for key, value in json.loads(data).items() if value is not None}
                assert Stream(response.content, sent | {"messages": []}).error != "internal", body
    assert statuses == {200, 422}
