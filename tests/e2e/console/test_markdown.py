"""An answer is Markdown that can load nothing and run nothing."""

import json

import pytest
from playwright.sync_api import expect

from pausepoint.models.protocol import Text
from pausepoint.testing import call
from tests.e2e.console.held import HeldModel
from tests.e2e.console.window import pairs, press
from tests.support.browser import PHONE
from tests.support.server import SECRET
from tests.support.shop import Shop

CODE = 'refund(order="A1", reason="' + "very " * 30 + 'late")'
ANSWER = f"""## Your orders

| Order | Placed | Delivered to | Courier | Tracking number | Total |
|---|---|---|---|---|--:|
| A1 | 2026-03-02 | Kirkegata 15, Oslo | Posten | 70712345678901234 | **450.00** |

3. Pack it
   - with its `cable`
4. Post it

```python
{CODE}
```

See [your bank](https://bаnk.example/login) or <https://shop.example/help>.
![receipt](https://tracker.example/pixel.png?secret=1) [run](javascript:alert(1)) [here](/api/pauses)
<script>alert(2)</script><img src=x onerror=alert(3)>
"""  # noqa: RUF001


def test_a_table_a_list_and_code_are_drawn_on_a_phone_and_nothing_is_loaded(serve, visit):
    shop = Shop([ANSWER, call("refund", order="**A1**", amount=1)])
    window = visit(serve(shop.agent), **PHONE, permissions=["clipboard-read", "clipboard-write"])
    window.say("**My** orders?")
    answer = window.conversation.locator(".markdown")
    expect(answer.get_by_role("heading")).to_have_text("Your orders")
    expect(answer.get_by_role("cell", name="450.00")).to_have_css("text-align", "right")
    expect(answer.locator("ol[start='3'] > li > ul code")).to_have_text("cable")
    assert window.fits()

    press(answer, "Copy the code")
    expect(window.page.locator("[aria-live]")).to_have_text("Copied.")
    assert window.page.evaluate("navigator.clipboard.readText()") == CODE

    expect(answer).to_contain_text("your bank (xn--bnk-6cd.example) or https://shop.example/help.")
    expect(answer).to_contain_text("Image: receipt (tracker.example)")
    expect(answer).to_contain_text("<script>alert(2)</script>")
    expect(answer.get_by_role("link")).to_have_count(3)
    expect(answer.locator("img, script")).to_have_count(0)
    # What a person wrote, and what they approve, stay as they are.
    window.sees("**My** orders?")
    assert pairs(window.open_cards)["order"] == "**A1**"


def test_a_streaming_answer_can_be_selected_and_ends_as_a_stored_one_does(serve, visit):
    pieces = [
        "One.\n\nTwo.\n\nSelect **these** words",
        " and more.\n\n1. a\n\n2",
        ". b\n\n| x |\n|-",
        "-|\n| y |",
    ]
    model = HeldModel(*map(Text, pieces))
    window = visit(serve(model.agent))
    page, answer = window.page, window.conversation.locator(".markdown")
    parsed = []
    page.on("request", lambda request: request.url.endswith("markdown") and parsed.append(request.post_data))
    window.say("Go.")
    expect(answer.locator("strong")).to_have_text("these")
    answer.get_by_text("Select").select_text()
    for words in ("and more.", "abx", "abxy"):
        model.release()
        expect(answer).to_contain_text(words)
    expect(page.get_by_role("button", name="Send", exact=True)).to_be_visible()
    assert page.evaluate("getSelection().toString()").startswith("Select these words")
    assert "One." not in json.loads(parsed[-1])["texts"][0]

    streamed = answer.inner_html()
    page.reload()
    expect(answer.get_by_role("cell")).to_have_text("y")
    assert answer.inner_html() == streamed


def test_an_answer_past_the_limit_is_plain_text_and_takes_no_other_with_it(serve, visit):
    long = "**long** " * 20
    server = serve(Shop("*" * 40 + "deep" + "*" * 40, long).agent, max_markdown_characters=100)
    page = server.page("t")
    page.say("One.")
    page.say("Two.")
    window = visit(server, at="/#/chat/shop/t")
    expect(window.conversation.locator(".markdown:not(.unparsed)")).to_have_text(["deep", long])


@pytest.mark.parametrize(
    ("texts", "status", "words"),
    [
        (["a" * 150_000, "b" * 50_001], 413, "PAUSEPOINT_MAX_MARKDOWN_CHARACTERS"),
        ([("|a" * 250 + "\n" + "|-" * 250 + "\n" + "b\n" * 30 + "\n") * 100], 413, "lack too many"),
        (["a", 1], 422, "list of strings"),
    ],
)
def test_the_parser_refuses_quickly_and_only_serves_people_who_signed_in(serve, texts, status, words):
    server = serve(Shop().agent, jwt_secret=SECRET)
    response = server.http.post("/_console/markdown", json={"texts": texts})
    assert (response.status_code, words in response.json()["message"]) == (status, True)
    assert server.http.post("/_console/markdown", headers={"authorization": ""}).status_code == 401
