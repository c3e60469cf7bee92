"""Media that is too large for one event, and fields that belong to the client."""

import base64

import pytest

from tests.support.page import user
from tests.support.server import SECRET
from tests.support.shop import REFUND, YES, Shop


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/pausepoint.db"


def test_a_thread_with_four_large_images_is_restored_and_its_media_is_reachable(serve):
    shop = Shop()
    server = serve(shop.agent, jwt_secret=SECRET)
    images = [bytes([number]) * 2_000_000 for number in range(4)]
    parts = [
        {
            "type": "image",
            "source": {"type": "data", "value": base64.b64encode(data).decode(), "mimeType": "image/png"},
        }
        for data in images
    ]
    server.page("a/b c").say(parts)

    reloaded = server.page("a/b c")
    assert reloaded.run().warnings == [] and reloaded.roles == ["user", "assistant"]
    linked, *inline = reloaded.messages[0]["content"]
    fetched = server.http.get(linked["source"]["value"])
    assert (fetched.content, fetched.headers["content-type"], inline) == (images[0], "image/png", parts[1:])
    assert server.http_as("bob").get(linked["source"]["value"]).status_code == 404

    reloaded.say("and now?")
    assert shop.prompt[0] == ("user", parts)


def test_the_type_of_an_encrypted_value_is_kept_with_it(serve):
    sealed = {"encryptedValue": "opaque", "encryptedValueType": "signature"}
    page = serve(Shop(REFUND).agent).page()
    page.messages = [{"id": "r", "role": "reasoning", "content": "Hm."} | sealed, user("refund")]
    page.run()
    page.resume(YES)
    page.calls[0].update(sealed)
    page.messages[3].update(sealed)
    page.messages.append(user("thanks"))
    page.http.post("/agui", json=page.body())

    reasoning, _, holder, result, *_ = page.stored()["messages"]
    assert all(each.items() >= sealed.items() for each in (reasoning, holder["toolCalls"][0], result))
