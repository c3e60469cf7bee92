import os
from pathlib import Path

import pytest

from pausepoint import Agent, Media, tool
from pausepoint.agents.results import to_content
from pausepoint.testing import ScriptedModel, call
from tests.support.shop import YES

LATIN_1 = os.fsdecode(b"caf\xe9.pdf")


def test_a_file_name_that_is_not_utf8_does_not_spoil_a_success(serve):
    @tool(requires_confirmation=True)
    def export():
        return Media(b"%PDF", "application/pdf", LATIN_1)

    server = serve(Agent("a", model=ScriptedModel(call("export"), then="Done."), tools=[export]))
    page = server.page()
    page.say("go")
    [[part]] = page.resume(YES).results

    assert part["metadata"] == {"filename": "caf\ufffd.pdf"}
    assert "succeeded" in str(server.records("task.complete")[-1])


@pytest.mark.parametrize(
    ("returned", "text"),
    [([LATIN_1], '["caf\ufffd.pdf"]'), ({LATIN_1: Path(LATIN_1)}, '{"caf\ufffd.pdf":"caf\ufffd.pdf"}')],
)
def test_nor_does_one_inside_a_result(returned, text):
    assert to_content(returned) == text
