import socket

import pytest

from pausepoint import ConfigurationError, Settings, create_app
from tests.notify.receiver import KEY
from tests.support.shop import LOCATE, REFUND, YES, Shop
from tests.support.waiting import eventually


def test_opening_and_closing_are_sent_signed_with_a_link_though_another_receiver_hangs(receiver, serve):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        urls = [f"http://127.0.0.1:{mute.getsockname()[1]}", receiver.url]
        options = {
            "webhook_urls": urls,
            "webhook_secret": KEY,
            "public_url": "https://approvals.example.com/",
        }
        shop = Shop(LOCATE, REFUND)
        server, _replica = serve(shop.agent, **options), serve(shop.agent, **options)
        page = server.page()
        page.say("where?")
        [interrupt] = page.reply("Paris").interrupts
        page.resume(YES)
        eventually(lambda: len(receiver.events) == 2)

    opened, closed = receiver.events["pause.opened"], receiver.events["pause.closed"]
    assert opened["url"] == f"https://approvals.example.com/#/inbox/{interrupt['id']}"
    assert (opened["tool"], opened["status"], closed["decisions"][0]["verdict"]) == (
        "refund",
        "open",
        "approve",
    )
    assert len(receiver.attempts) == 2


def test_a_failed_delivery_is_retried_under_the_same_id_after_a_restart(receiver, serve):
    options = {"webhook_urls": [receiver.url], "webhook_secret": KEY}
    receiver.refusal = (500, {})
    first = serve(Shop(REFUND).agent, **options)
    first.page().say("refund")
    eventually(lambda: receiver.attempts)
    first.page().say("hi")
    first.stop()

    receiver.refusal = None
    serve(Shop().agent, **options)
    eventually(lambda: "pause.opened" in receiver.events)
    assert len(receiver.attempts) > 1 and len(set(receiver.attempts)) == 1


def test_a_short_secret_is_refused_at_start():
    with pytest.raises(ConfigurationError, match="whsec_"):
        create_app([Shop().agent], Settings(webhook_urls="http://localhost", webhook_secret="short"))


@pytest.mark.parametrize("url", ["localhost/in", "http://[", "http://localhost:99999", "http://localhost:x"])
@pytest.mark.parametrize("setting", ["webhook_urls", "public_url", "jwks_url"])
def test_an_address_that_could_never_be_reached_is_refused_at_start(setting, url):
    settings = Settings(**{"webhook_urls": "http://localhost", "webhook_secret": KEY, setting: url})
    with pytest.raises(ConfigurationError, match=f"PAUSEPOINT_{setting.upper()} must be"):
        create_app([Shop().agent], settings)
