"""Reasoning that a server leaves in the text, between tags."""

from pausepoint.models.protocol import Reasoning, Text

_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}


class ThinkTags:
    """Splits a response's text as it arrives. Only a tag at the very start counts: later, it is being quoted."""

    def __init__(self) -> None:
        # Once true, all further text is the answer, and need not pass through here.
        self.answering = False
        self._held = ""
        self._closing_tag = ""
        self._closed = False

    def split(self, text: str) -> list[Text | Reasoning]:
        text, self._held = self._held + text, ""
        if not self._closing_tag:
            return self._at_start(text)
        return self._after_thought(text) if self._closed else self._in_thought(text)

    def rest(self) -> list[Text | Reasoning]:
        """What was held back as the possible start of a tag."""
        held, self._held = self._held, ""
        return [Reasoning(held) if self._closing_tag else Text(held)] if held else []

    def _at_start(self, text: str) -> list[Text | Reasoning]:
        start = text.lstrip()
        for opening, closing in _TAGS.items():
            if start.startswith(opening):
                self._closing_tag = closing
                return self._in_thought(start.removeprefix(opening))
        # A model that sends nothing but white space must not be able to fill the buffer.
        if len(text) < 64 and any(opening.startswith(start) for opening in _TAGS):
            self._held = text
            return []
        self.answering = True
        return [Text(text)]

    def _in_thought(self, text: str) -> list[Text | Reasoning]:
        thought, tag, answer = text.partition(self._closing_tag)
        self._closed = bool(tag)
        if not tag:
            begun = (self._closing_tag[:length] for length in range(len(self._closing_tag), 0, -1))
            self._held = next(filter(thought.endswith, begun), "")
            thought = thought.removesuffix(self._held)
        return [*[Reasoning(thought)] * bool(thought), *self._after_thought(answer)]

    def _after_thought(self, text: str) -> list[Text | Reasoning]:
        answer = text.lstrip()
        self.answering = bool(answer)
        return [Text(answer)] if answer else []
