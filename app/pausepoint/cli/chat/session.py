"""One thread at the terminal: messages go out, events are shown, and pauses are asked."""

import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pausepoint.cli.chat import asking
from pausepoint.cli.pauses import pause_text
from pausepoint.cli.terminal import Terminal
from pausepoint.client import Client, ClientError, Pause, Run
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject

_POLL_SECONDS = 0.5
# After these the pause is still there to be answered, or is known to be gone.
_REFUSALS = frozenset({"invalid_answer", "partial_resume", "already_decided", "expired"})


class Chat:
    def __init__(self, client: Client, terminal: Terminal, thread_id: str | None) -> None:
        self._client = client
        self._terminal = terminal
        self._thread_id = thread_id or new_id("thread")
        self._begun = thread_id is not None
        self._pauses: list[Pause] = []
        self._seen: set[str] = set()
        self._failed = False

    def run(self) -> int:
        """The exit status: 1 if the last run failed or a pause is left open."""
        # This also finds a wrong URL, agent or token before anything is typed.
        restored = self._client.restore(self._thread_id)
        self._terminal.say(f"Talking to {self._client.agent()} at {self._client.url}. Ctrl-D leaves.")
        self._catch_up(restored)
        try:
            while True:
                if self._pauses:
                    self._answer()
                elif message := self._terminal.ask("> ").strip():
                    self._begun = True
                    self._follow(partial(self._client.send, message, self._thread_id))
        except EOFError:
            return int(self._failed or bool(self._pauses))
        finally:
            self._say_how_to_return()

    def _answer(self) -> None:
        mine = [pause for pause in self._pauses if not pause.data["approvers"]]
        if not mine:
            self._wait_for_approvers()
        elif len(mine) == len(self._pauses):
            answers = [asking.ask(self._terminal, pause) for pause in mine]
            self._follow(partial(self._client.resume, *answers))
        else:
            # A run request must answer every pause, and some are not this person's. The inbox takes one.
            try:
                self._client.answer(asking.ask(self._terminal, mine[0]))
            except ClientError as error:
                if error.code not in _REFUSALS:
                    raise
                self._terminal.say(str(error))
            self._restore()

    def _wait_for_approvers(self) -> None:
        terminal, pause = self._terminal, self._pauses[0]
        terminal.drop_typeahead()
        terminal.say("", *pause_text.card(pause), pause_text.waiting_for(pause))
        terminal.say(f"They can run: pausepoint approve {pause.id}")
        if terminal.pick("wait", "cancel") == "cancel":
            pause = self._client.answer(pause.cancel())
        else:
            terminal.say("Waiting. Ctrl-C leaves, and the pause stays open.")
        while pause.status == "open":
            time.sleep(_POLL_SECONDS)
            pause = self._client.pause(pause.id)
        for line in pause_text.history(pause):
            terminal.say(line)
        self._restore()

    def _restore(self) -> None:
        self._catch_up(self._client.restore(self._thread_id))

    def _follow(self, start: Callable[..., Run]) -> None:
        self._failed = False
        try:
            run = start(on_event=self._show)
        except ClientError as error:
            if error.run is None or error.code == "disconnected":
                raise
            run, self._failed = error.run, True
            self._terminal.say(str(error) if error.code in _REFUSALS else f"Error ({error.code}): {error}")
        except KeyboardInterrupt:
            # The thread is not there yet if its first request never arrived.
            with suppress(ClientError):
                self._client.cancel(self._thread_id)
            self._terminal.say("Stopped. A tool that has started still finishes.")
            run = self._client.restore(self._thread_id)
        self._seen.update(message["id"] for message in run.messages if message["role"] == "user")
        self._catch_up(run)

    def _show(self, event: JsonObject) -> None:
        terminal = self._terminal
        match event["type"]:
            case "TEXT_MESSAGE_CONTENT":
                self._seen.add(event["messageId"])
                terminal.stream(event["delta"])
            case "TEXT_MESSAGE_END":
                terminal.end_line()
            case "TOOL_CALL_START":
                self._seen.add(event["parentMessageId"])
                terminal.say(f"  -> {event['toolCallName']}")
            case "TOOL_CALL_RESULT":
                self._seen.add(event["messageId"])
                terminal.say(pause_text.result(event["content"]))
            case "SUBAGENT_STARTED":
                terminal.say(f"  [{event['name']}]")
            case "CUSTOM" if event["name"] == "pausepoint.warning":
                terminal.say(f"Warning: {event['value']['message']}")

    def _catch_up(self, run: Run) -> None:
        """Show what was said while no stream was being read."""
        self._pauses = run.pauses
        for message in run.messages:
            if message["id"] not in self._seen:
                self._seen.add(message["id"])
                for line in pause_text.message_lines(message):
                    self._terminal.say(line)

    def _say_how_to_return(self) -> None:
        self._terminal.end_line()
        if self._pauses:
            self._terminal.say("The pause is still open.")
        if self._begun:
            words = [self._client.url, "--agent", self._client.agent(), "--thread", self._thread_id]
            self._terminal.say(f"To go on: pausepoint chat {shlex.join(words)}")
