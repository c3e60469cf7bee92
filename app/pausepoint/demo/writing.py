"""Two writers whose work goes to the page's own tools: haiku, and a document shown as it is written."""

import json
import re

from pausepoint import Agent, PredictState
from pausepoint.demo.rules import call_page, offline_says
from pausepoint.models import OfflineModel, Prompt, Reply, Rule, ToolCall, latest_results

# The dojo's page has pictures of these names.
_HAIKU = {
    "nature": {
        "japanese": ["谷深く", "水の音だけ", "苔の道"],
        "english": ["Deep in the valley", "only the sound of water", "on a mossy path"],
        "image_name": "Takachiho_Gorge_Waterfall_River_Lush_Greenery_Japan.jpg",
        "gradient": "linear-gradient(135deg, #bbf7d0, #bae6fd)",
    },
    "ocean": {
        "japanese": ["夕凪や", "鳥居の影が", "波に揺れ"],
        "english": ["The evening calm", "the shadow of a shrine gate", "sways upon the waves"],
        "image_name": "Itsukushima_Shrine_Miyajima_Floating_Torii_Gate_Sunset_Long_Exposure.jpg",
        "gradient": "linear-gradient(135deg, #a5f3fc, #c4b5fd)",
    },
    "spring": {
        "japanese": ["春の朝", "湖面に映る", "花と富士"],
        "english": ["A morning in spring", "mirrored on the quiet lake", "blossoms and Fuji"],
        "image_name": "Mount_Fuji_Lake_Reflection_Cherry_Blossoms_Sakura_Spring.jpg",
        "gradient": "linear-gradient(135deg, #fbcfe8, #fde68a)",
    },
}
# No Markdown and no quotes: the dojo's page compares the text that it has rendered with this source.
_STORY = """\
The tale of {hero}

There was once {hero}, who found a bottle on the shore. In it was a map, and on the map was a single cross.

For seven days the sea was kind, and on the eighth it was not. But the storm blew the right way.

Under the cross lay a chest, and in the chest a note: The offline model knows only this one story."""


def _haiku(match: re.Match[str], prompt: Prompt) -> Reply:
    theme = next((theme for theme in _HAIKU if theme in match.string.lower()), "nature")
    return call_page(prompt, "generate_haiku", "\n".join(_HAIKU[theme]["english"]), **_HAIKU[theme])


def _held_document(prompt: Prompt) -> str:
    # The state is the last line of the system prompt.
    held = re.search(r'"document":("(?:[^"\\]|\\.)*")', prompt.system.rpartition("\n")[2])
    return str(json.loads(held[1])) if held else ""


def _write(prompt: Prompt, document: str) -> Reply:
    # The dojo's page merges a draft into the document that it replaces if the draft is the shorter.
    write = call_page(
        prompt,
        "write_document",
        f"The document:\n\n{document}",
        document=document.ljust(len(_held_document(prompt))),
    )
    if not isinstance(write, ToolCall):
        return write
    # The dojo's editor follows the draft only while the run lasts. Trailing spaces let it catch up.
    return ToolCall(write.name, json.dumps(write.arguments) + " " * 100)


def _story(match: re.Match[str], prompt: Prompt) -> Reply:
    return _write(prompt, _STORY.format(hero=match[1] or "a sailor"))


def _character(match: re.Match[str], prompt: Prompt) -> Reply:
    addition = f"Then along came {match[1]}, and nobody sailed alone again."
    return _write(prompt, f"{_held_document(prompt)}\n\n{addition}".strip())


def _after_review(prompt: Prompt) -> Reply:
    accepted = re.search(r'"accepted":\s*true', latest_results(prompt)[-1])
    return offline_says("You accepted the change." if accepted else "The document stays as it was.")


_POET = [Rule(r"\bhaiku\b", _haiku, "write a haiku about nature, the ocean or spring")]
_AUTHOR = [
    Rule(r"\bstory\b(?: about ([^.!?]+))?", _story, "write a story about a pirate"),
    Rule(r"\badd a character (?:named|called) ([^.!?]+)", _character, "add a character named Courage"),
]


def build(offline: bool) -> list[Agent]:
    poet = OfflineModel(_POET, after_results=lambda _: offline_says("That is one of my three haiku."))
    return [
        Agent(
            name="tool_based_generative_ui",
            description="Writes haiku into a tool that the page draws.",
            instructions=(
                "When asked for a haiku, call generate_haiku once: three lines in Japanese, the same in English, "
                "one of the listed image names exactly, and a pale CSS gradient. Do not repeat the haiku in text."
            ),
            model=poet if offline else None,
        ),
        Agent(
            name="predictive_state_updates",
            description="Edits a document, which the page shows while it is being written.",
            instructions=(
                "You edit the document in the shared state. To write or change it, call write_document once "
                "with the whole new text in Markdown, without italics or strike-through, which the page uses to "
                "mark changes. Change as little as you can, and keep stories short. Afterwards say in one "
                "sentence what changed, or that the user rejected it."
            ),
            model=OfflineModel(_AUTHOR, after_results=_after_review, pace=0.1) if offline else None,
            predict_state=[PredictState("document", tool="write_document", tool_argument="document")],
        ),
    ]
