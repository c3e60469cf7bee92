"""A client's links do not reach a remote agent, unless its `media` says so."""

import json
from pathlib import Path

import pytest

from pausepoint import ConfigurationError, RemoteAgent, Settings, config
from pausepoint.engines.remote.options import read_media, screened
from tests.engines.remote.upstream import call, finished
from tests.support.page import declared, reply

LINK = "https://files.example/a.png"


def image(value, kind="url"):
    return {"type": "image", "source": {"type": kind, "value": value, "mimeType": "image/png"}}


@pytest.mark.parametrize(
    ("part", "media", "goes"),
    [
        (image(LINK), [], False),
        (image("/private/a.png"), [], False),
        (image(LINK, "data"), [], False),
        (image("s3://bucket/a.png", "file"), [], False),
        (image("data:image/png;base64,aGk="), [], True),
        (image("aGk=", "data"), [], True),
        (image("file-123", "file"), [], True),
        ({"type": "text", "text": LINK}, ["audio"], True),
        (image(LINK), ["url"], True),
        (image(LINK), ["image", "url"], True),
        (image(LINK), ["audio", "url"], False),
    ],
)
def test_which_parts_go(part, media, goes):
    [sent], notices = screened([part], read_media(media))
    assert (sent == part, not notices) == (goes, goes)


@pytest.mark.parametrize("media", [[], ["url"]])
def test_a_users_link_and_a_pages_are_left_out_with_one_warning_each(front, remote, media):
    remote.will([*call("locate", {}), finished()])
    page = front(media=media).page(tools=declared("locate"))
    old_style = {"type": "binary", "mimeType": "image/png", "url": LINK}
    streams = [page.say([image(LINK), old_style])]
    result = reply(page.calls[0]["id"], "") | {"content": [image(LINK)]}
    streams += [page.run(messages=[*page.messages, result]), page.say("Thanks.")]

    sent = json.dumps(remote.requests[-1]["messages"])
    assert (sent.count(LINK), sent.count("was left out")) == ((3, 0) if media else (0, 3))
    warned = ["is sent no links" in json.dumps(stream.events) for stream in streams]
    assert warned == [not media, not media, False]


def test_media_is_read_from_a_file_and_checked():
    Path("a.toml").write_text('[agents.a]\nurl = "http://127.0.0.1:8000"\nmedia = ["url"]')
    assert "url" in config.load("a.toml", Settings(), {})[0].media
    with pytest.raises(ConfigurationError, match="media may list only"):
        RemoteAgent("a", "http://127.0.0.1:8000", media=["links"])
