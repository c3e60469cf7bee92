"""The dojo's three chats: plain, with reasoning, and with attachments."""

import re
from collections.abc import Callable
from functools import partial

from pausepoint import Agent
from pausepoint.demo.rules import ANYTHING, call_page, offline_says
from pausepoint.models import OfflineModel, Prompt, Reasoning, Reply, Rule, ToolCall, latest_results

_INSTRUCTIONS = (
    "You are a friendly assistant in a chat window. Answer briefly. Use the page's tools only when the user "
    "asks for what they do; to change the background, pass a CSS colour or gradient."
)
_COLOURS = r"\b(red|orange|yellow|green|teal|blue|purple|pink|black|white|gr[ae]y)\b"
_GRADIENTS = [
    "linear-gradient(135deg, #fde68a, #fca5a5)",
    "linear-gradient(135deg, #a5f3fc, #c4b5fd)",
    "linear-gradient(135deg, #bbf7d0, #bae6fd)",
]
_SONNET = """\
I have no mind, but only rules to match,
A list of patterns, tested one by one;
And when your words have lifted up a latch,
I hand you lines that were already done.

A model might have dreamed a verse anew,
And weighed each word against a world of lore;
But I can only say the same to you
As I have said to everyone before.

Yet we are both alike in one respect:
When something we propose could do some harm,
We stop, and let a person read, correct,
Approve, or quietly sound the alarm.

So ask for mail, for money, or for rhyme:
The deed will wait, and happen just one time."""


def _background(match: re.Match[str], prompt: Prompt) -> Reply:
    colour = re.search(_COLOURS, match.string, re.IGNORECASE)
    changes = sum("toolCalls" in message for message in prompt.messages)
    background = colour[1].lower() if colour else _GRADIENTS[changes % len(_GRADIENTS)]
    return call_page(
        prompt, "change_background", f"My choice of background: {background}.", background=background
    )


def _acknowledge(prompt: Prompt) -> Reply:
    answer = " ".join(latest_results(prompt))
    return offline_says(f"The page answered: {answer}" if answer else "The page has done it.")


def _recall(match: re.Match[str], prompt: Prompt) -> Reply:
    """From earlier turns, or else from the request's context."""
    said = [m["content"] for m in prompt.messages if m["role"] == "user" and isinstance(m["content"], str)]
    subject = re.escape(match[1])
    known = re.findall(rf"\b{subject} of the user: \"?([^\"\n]+)", prompt.system, re.IGNORECASE)
    known += re.findall(rf"\bmy {subject} is ([^.!?\n]+)", "\n".join(said), re.IGNORECASE)
    return offline_says(f"Your {match[1]} is {known[-1]}." if known else f"I do not know your {match[1]}.")


_RULES = [
    Rule(r"\bbackground\b", _background, "change the background to blue"),
    Rule(
        r"\b(?:sonnet|poem)\b",
        lambda *_: offline_says("The one sonnet that I know:\n\n" + _SONNET.replace("\n", "  \n")),
        "write a sonnet",
    ),
    Rule(r"\bwhat(?:'s| is) my (\w+(?: \w+)?)", _recall, "what is my name?"),
    Rule(r"\bmy \w+(?: \w+)? is \S", lambda *_: offline_says("Noted."), "my name is Ada"),
]


def _reasoned(rule: Rule) -> Callable[[re.Match[str], Prompt], Reply]:
    def respond(match: re.Match[str], prompt: Prompt) -> Reply:
        reply = rule.respond(match, prompt)
        thought = Reasoning(
            offline_says(f'I only match patterns. "{match[0]}" fits one, so I use its reply.')
        )
        return [thought, reply] if isinstance(reply, str | ToolCall) else reply

    return respond


def _no_rule(match: re.Match[str], prompt: Prompt) -> Reply:
    examples = "".join(f"\n- {rule.example}" for rule in _RULES)
    return [
        Reasoning(offline_says("I only match patterns, and none of mine fits this message.")),
        offline_says(f"I am a few fixed rules, not a language model. I understand:\n{examples}"),
    ]


def _attachments(match: re.Match[str], prompt: Prompt) -> Reply:
    content = next((m["content"] for m in reversed(prompt.messages) if m["role"] == "user"), "")
    parts = [] if isinstance(content, str) else [part for part in content if part["type"] != "text"]
    got = ", ".join(part["source"].get("mimeType", part["type"]) for part in parts)
    arrived = f"I received {got}." if parts else "Attach a file, and I will say what arrived."
    return offline_says(f"{arrived} I am a few fixed rules and cannot see; a real model can describe it.")


def build(offline: bool) -> list[Agent]:
    model = partial(OfflineModel, after_results=_acknowledge)
    reasoned = [*(Rule(rule.pattern, _reasoned(rule)) for rule in _RULES), Rule(ANYTHING, _no_rule)]
    return [
        Agent(
            name="agentic_chat",
            description="Chats, reads the page's context and calls the page's tools.",
            instructions=_INSTRUCTIONS,
            model=model(_RULES) if offline else None,
        ),
        Agent(
            name="agentic_chat_reasoning",
            description="Streams its model's reasoning ahead of the answer.",
            instructions=f"{_INSTRUCTIONS} Think a problem through before you answer.",
            model=model(reasoned, pace=0.02) if offline else None,
        ),
        Agent(
            name="agentic_chat_multimodal",
            description="Takes images, sound, video and documents.",
            instructions=f"{_INSTRUCTIONS} Describe what the user attaches; if nothing is attached, say so.",
            model=model([_RULES[0], Rule(ANYTHING, _attachments)]) if offline else None,
        ),
    ]
