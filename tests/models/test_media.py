import base64
import json
from urllib.parse import urlsplit

import pytest

from pausepoint.errors import ModelError
from pausepoint.models.chat.providers import provider_at
from pausepoint.models.chat.request import build_request
from pausepoint.models.protocol import Notice, Prompt, Text
from tests.models.prompts import ask, assistant, call, result, user
from tests.support.openai_server import failure

OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"
OLLAMA = "http://localhost:11434/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
OTHER = "http://localhost:8000/v1"
LINK = "https://example.com/a"


def part(kind, mime_type=None, value="QUJD", source="data", **extra):
    return {"type": kind, "source": {"type": source, "value": value, "mimeType": mime_type, **extra}}


def by_url(kind, url):
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}


def render(base_url, sent, model="test"):
    """Only builds the request: nothing is sent to these addresses."""
    provider = provider_at(urlsplit(base_url), model)
    request = build_request(Prompt(messages=[user([sent])]), model, {}, provider)
    return json.loads(request.body)["messages"][0]["content"], request.notices


IMAGE, AUDIO = part("image", "image/png"), part("audio", "audio/mpeg")
PDF = {**part("document", "application/pdf"), "metadata": {"filename": "q3.pdf"}}
PDF_URL = "data:application/pdf;base64,QUJD"
SENT_IMAGE = by_url("image", "data:image/png;base64,QUJD")
SENT_AUDIO = {"type": "input_audio", "input_audio": {"data": "QUJD", "format": "mp3"}}


@pytest.mark.parametrize(
    ("base_url", "sent", "received"),
    [
        (OPENAI, IMAGE, SENT_IMAGE),
        (OPENAI, part("image", None, LINK, "url"), by_url("image", LINK)),
        (OPENAI, PDF, {"type": "file", "file": {"filename": "q3.pdf", "file_data": PDF_URL}}),
        (OPENAI, part("document", None, "file-1", "file"), {"type": "file", "file": {"file_id": "file-1"}}),
        (GEMINI, AUDIO, SENT_AUDIO),
        (GEMINI, PDF, by_url("image", PDF_URL)),
        (GEMINI, part("video", "video/mp4"), by_url("image", "data:video/mp4;base64,QUJD")),
        (OLLAMA, part("image", None, "data:image/png;base64,QUJD", "url"), SENT_IMAGE),
        (OPENROUTER, part("audio", None, LINK, "url"), by_url("audio", LINK)),
    ],
)
def test_media_takes_the_form_that_the_provider_reads(base_url, sent, received):
    assert render(base_url, sent) == ([received], [])


def test_openai_takes_audio_only_in_audio_models():
    assert render(OPENAI, AUDIO, "gpt-audio") == ([SENT_AUDIO], [])
    assert render(OPENAI, AUDIO, "gpt-4o")[1]


@pytest.mark.parametrize(
    ("base_url", "sent", "why"),
    [
        (OPENAI, part("video", "video/mp4"), "PAUSEPOINT_MODEL_MEDIA"),
        (OPENAI, part("document", "application/zip"), "only PDF and text"),
        (OPENAI, part("document", None, LINK, "url"), "fetches none"),
        (OPENAI, part("document", None, "f", "file", provider="google"), "another provider's"),
        (OPENAI, part("image", None, "f", "file"), "no file handle"),
        (GEMINI, part("audio", "audio/webm;codecs=opus"), "WAV and MP3"),
        (OLLAMA, part("image", None, LINK, "url"), "fetches none"),
        (OTHER, part("document", "text/plain", "not base64!"), "base64"),
        (OTHER, part("document", "text/plain;charset=rot13"), "charset"),
        *(
            (address, part(kind, None, LINK, "url"), "url in PAUSEPOINT_MODEL_MEDIA")
            for address in (OTHER, "https://llm.corp.example/v1", "https://api.openai.com.corp.example/v1")
            for kind in ("image", "audio")
        ),
        (OTHER, part("audio", "audio/wav", LINK), "not base64"),
        *(
            (
                OTHER,
                part("document", "text/csv", base64.b64encode("é,1".encode(coding)).decode()),
                "not UTF-8",
            )
            for coding in ("cp1252", "utf-16")
        ),
        (OTHER, part("image", "image/png", ""), "empty"),
        (OTHER, {"type": "hologram"}, "unknown"),
        *(
            (OPENAI, part("image", None, url, "url"), "not a public")
            for url in ("file:///a.png", "http://localhost/", "http://127.1/", "http://[::1]/", "http://[")
        ),
    ],
)
def test_what_cannot_be_sent_is_skipped_and_both_sides_are_told(base_url, sent, why):
    content, (notice,) = render(base_url, sent)
    assert why in notice
    assert "left out" in content


@pytest.mark.parametrize(
    "sent",
    [
        part("document", "text/csv", base64.b64encode("é,1".encode()).decode()),
        part("document", "application/ld+json; charset=latin-1", base64.b64encode(b"\xe9,1").decode()),
        part("document", None, "data:,%C3%A9,1", "url"),
    ],
)
def test_a_text_document_reaches_any_model(sent):
    content, notices = render(OLLAMA, {**sent, "metadata": {"filename": "a.txt"}})
    assert (content, notices) == ('<document name="a.txt">\né,1\n</document>', [])


async def test_the_setting_lists_what_is_sent(provider, connect):
    provider.queue("Seen.")
    chunks = await ask(connect(media=["Video"]), user([IMAGE, IMAGE, part("video", "video/mp4")]))
    assert [type(chunk) for chunk in chunks[:2]] == [Notice, Text]
    assert provider.requests[0].messages[0]["content"][-1] == by_url("video", "data:video/mp4;base64,QUJD")


async def test_a_skipped_part_is_reported_only_in_its_own_turn(provider, connect):
    provider.queue("Yes.")
    chunks = await ask(connect(media=["none"]), user([IMAGE]), assistant("I see nothing."), user("Sure?"))
    assert chunks[0] == Text("Yes.")


async def test_media_in_results_follows_all_of_the_results(provider, connect):
    provider.queue("Seen.")
    results = result("1", [{"type": "text", "text": "Shot"}, IMAGE]), result("2")
    await ask(connect(), user("Look"), assistant(None, call("1"), call("2")), *results, user("Well?"))
    *_, first, second, last = provider.requests[0].messages
    assert (first["tool_call_id"], second["tool_call_id"], last["role"]) == ("1", "2", "user")
    assert first["content"].startswith("Shot\n")
    assert last["content"][1:] == [SENT_IMAGE, {"type": "text", "text": "Well?"}]


async def test_media_that_the_server_refuses_does_not_end_the_thread(provider, connect):
    provider.queue(failure(500, "image input is not supported - hint: provide the mmproj"), "Heard.")
    notice, answer, _ = await ask(connect(), user([IMAGE, AUDIO]))
    assert "image input is not supported" in notice.message
    assert answer == Text("Heard.")
    assert [sent["type"] for sent in provider.requests[1].messages[0]["content"]] == ["text", "input_audio"]


async def test_another_refusal_is_not_blamed_on_media(provider, connect):
    provider.queue(failure(400, "temperature is out of range"))
    with pytest.raises(ModelError, match="temperature"):
        await ask(connect(), user([IMAGE]))
    assert len(provider.requests) == 1


@pytest.mark.filterwarnings("error")
async def test_a_large_attachment_arrives_whole_after_a_retry(provider, connect):
    provider.queue(failure(503), "Seen.")
    data = "QUJD" * 1_000_000
    await ask(connect(), user([part("image", "image/png", data)]))
    assert provider.requests[1].messages[0]["content"] == [by_url("image", f"data:image/png;base64,{data}")]
