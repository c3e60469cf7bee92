"""The OpenAPI document is enough to generate a client from, and the routes keep to it."""

import jsonschema
import pytest

from pausepoint import create_app
from tests.support.server import SECRET
from tests.support.shop import DRINK, LOCATE, REFUND, UNLOCK, YES, Shop
from tests.support.waiting import eventually


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/pausepoint.db"


@pytest.fixture(scope="module")
def document():
    return create_app([Shop().agent]).openapi()


def strict(node):
    """The same schemas, refusing any field that they do not declare."""
    if isinstance(node, dict):
        closed = (
            {"additionalProperties": False} if node.get("type") == "object" and "properties" in node else {}
        )
        return closed | {key: strict(value) for key, value in node.items()}
    return [strict(item) for item in node] if isinstance(node, list) else node


def test_every_operation_says_what_it_takes_gives_and_refuses_with(document):
    vague = []
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            parts = [operation.get("requestBody", {}), *operation["responses"].values()]
            schemas = [kind.get("schema") for part in parts for kind in part.get("content", {}).values()]
            if not all(schemas) or {"type": "object"} in schemas or "default" not in operation["responses"]:
                vague.append((method, path))
    assert vague == [] and "HTTPValidationError" not in document["components"]["schemas"]


def test_answers_have_the_declared_fields_and_no_others(serve, document):
    shop = Shop([REFUND, UNLOCK, DRINK, LOCATE], approvers=["finance"], expires_in=600, message="Sure?")
    server = serve(shop.agent, jwt_secret=SECRET, admin_role="ops")
    ada, grace = server.http, server.http_as("grace", "finance", "auditor", "ops")
    page = server.page("t")
    page.say("refund")
    refund, unlock, _ = (interrupt["id"] for interrupt in page.interrupts)
    components = {"components": strict(document["components"])}

    def check(http, method, path, body=None, status="200", **names):
        url = path.format(**{"agent": "shop", "thread_id": "t", "pause_id": refund} | names)
        response = http.request(method, url, json=body)
        assert response.is_success == (status == "200"), response.text
        declared = document["paths"][path][method]["responses"][status]["content"]["application/json"]
        jsonschema.validate(response.json(), declared["schema"] | components)

    check(ada, "get", "/api/agents/{agent}/threads/{thread_id}")
    check(ada, "post", "/api/pauses/{pause_id}/answer", {"status": "resolved", "payload": YES}, "default")
    edit = {"approved": True, "editedArgs": {"order": "A1", "amount": 5}, "note": "Half."}
    check(grace, "post", "/api/pauses/{pause_id}/answer", {"status": "resolved", "payload": edit})
    answers = [{"id": each, "status": "resolved", "payload": {"code": "1"}} for each in (unlock, "none")]
    check(ada, "post", "/api/pauses/answers", {"answers": answers})
    eventually(lambda: len(shop.effects) == 2)
    check(ada, "get", "/api/agents/{agent}/threads")
    check(ada, "get", "/api/pauses/{pause_id}", pause_id=unlock)
    for path, methods in document["paths"].items():
        gives = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        if "application/json" in gives and "{" not in path.replace("{agent}", "").replace("{pause_id}", ""):
            check(grace, "get", path)
    check(ada, "post", "/api/agents/{agent}/threads/{thread_id}/cancel")
