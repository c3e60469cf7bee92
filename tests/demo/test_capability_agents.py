import base64
import struct
import zlib

import pytest

from tests.support.shop import NO, YES


def test_context_providers(demo):
    page = demo.page(agent="context_providers")
    text = page.say("Are you open?").text
    assert all(fact in text for fact in ["09:00 to 17:00", "signed in as local", "The current time is"])
    assert [row["outcome"] for row in page.stored()["lastContextReport"]["providers"]] == ["injected"] * 3


def test_the_chart_is_a_png_of_the_numbers(demo):
    [[caption, image]] = demo.page(agent="media_result").say("chart 1, 4 and 0").results
    assert (caption["text"], image["source"]["mimeType"]) == ("A chart of 3 bars.", "image/png")
    png = base64.b64decode(image["source"]["value"])
    width, height = struct.unpack(">II", png[16:24])
    pixels = zlib.decompress(png[png.index(b"IDAT") + 4 :])
    columns = [pixels[1 + bar * width :: 1 + 3 * width] for bar in range(3)]
    assert [height - column.count(0xFF) for column in columns] == [height / 4, height, 0]


def test_a_chart_of_negative_numbers_is_refused(demo):
    assert "invalid call" in demo.page(agent="media_result").say("chart -1").text


def test_structured_output(demo):
    stream = demo.page(agent="structured_output").say("Urgent: I was charged twice")
    assert stream.events[-1]["result"] == {
        "summary": "(Offline model) Urgent: I was charged twice",
        "category": "billing",
        "urgent": True,
    }


@pytest.mark.parametrize(
    ("answer", "finding", "record"),
    [(YES, "more research is needed", "decide.approve"), (NO, "a person declined", "decide.reject")],
)
def test_the_researchers_purchase_pauses_the_team(demo, answer, finding, record):
    page = demo.page(agent="research_team")
    [interrupt] = page.say("Please research tidal power.").interrupts
    pause = interrupt["metadata"]["pausepoint"]
    assert (pause["member"], pause["arguments"]) == (
        "researcher",
        {"title": "A survey of tidal power", "price": "19.99"},
    )

    stream = page.resume(answer)

    assert [event["name"] for event in stream.of("SUBAGENT_STARTED")] == ["researcher", "writer"]
    briefing = page.messages[-1]["content"]
    assert briefing.startswith("Briefing: (Offline model)") and finding in briefing
    assert record in demo.methods("research_team")
