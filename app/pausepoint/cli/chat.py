"""`pausepoint chat`: one thread at the terminal. Messages go out, events are shown, and pauses are asked about."""

import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pausepoint.cli import pause_text
from pausepoint.cli.asking import ask
from pausepoint.cli.chat_background import DECIDE, WAIT, WITHDRAW, Awaited, late_calls, late_result
from pausepoint.cli.terminal import WATCH_SECONDS, Terminal
from pausepoint.client import Answer, Client, ClientError, Pause, Run
from pausepoint.client.connection import TRANSIENT
from pausepoint.client.values import why_cut_short
from pausepoint.errors import InvalidValue
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject

T = TypeVar("T")

_RETRY = "/retry"
# Errors about an answer, after which the chat goes on: the pause is either still open or known to be closed.
_REFUSALS = frozenset({"invalid_answer", "partial_resume", "already_decided", "expired", "stale", "halted"})


class _ClosedElsewhere(Exception):
    pass


class _News(Exception):
    pass


class Chat:
    """A conversation with one agent, in a new thread unless `thread_id` names one."""

    def __init__(self, client: Client, terminal: Terminal, thread_id: str | None) -> None:
        self._client = client
        self._terminal = terminal
        self._thread_id = thread_id or new_id("thread")
        self._begun = thread_id is not None
        # The open pauses that hold the conversation up.
        self._pauses: list[Pause] = []
        self._awaited = Awaited(client, self._thread_id)
        # The ids of the messages that have been shown, and of those that have been marked as cut short.
        self._seen: set[str] = set()
        self._marked: set[str] = set()
        # The lines of the current pause's history that have been printed.
        self._printed: set[str] = set()
        self._failed = False

    def run(self) -> int:
        """Talk until the input ends. Returns the exit status: 1 if the last run failed or a pause is left open."""
        self._terminal.say(f"Talking to {self._client.agent()} at {self._client.url}. Ctrl-D leaves.")
        # This also finds a wrong URL, agent or token before anything is typed.
        self._restore()
        try:
            while True:
                try:
                    self._answer_pauses() if self._pauses else self._obey(self._prompt())
                except _News:
                    self._hear_news()
        except EOFError:
            return int(self._failed or bool(self._pauses or self._awaited.calls))
        finally:
            self._say_how_to_return()

    def _prompt(self) -> str:
        """Raises `_News` if a background call moves on before a line has been typed."""
        if not self._awaited.calls:
            return self._terminal.ask("> ").strip()
        self._look_for_news()
        with self._terminal.watching(self._look_for_news):
            return self._terminal.ask("> ", watched=True).strip()

    def _obey(self, line: str) -> None:
        command, _, number = line.partition(" ")
        if line == _RETRY:
            self._show_run(partial(self._client.retry, self._thread_id))
        elif line == WAIT:
            self._wait_for_news()
        elif command in (DECIDE, WITHDRAW):
            self._answer_in_background(command, number.strip())
        elif line:
            self._begun = True
            self._show_run(partial(self._client.send, line, self._thread_id))

    def _look_for_news(self) -> None:
        if self._awaited.has_news():
            raise _News

    def _hear_news(self) -> None:
        try:
            self._restore()
        except ClientError as error:
            if error.code not in (*TRANSIENT, "disconnected"):
                raise
            # The news is still there at the next look.
            time.sleep(WATCH_SECONDS)

    def _wait_for_news(self) -> None:
        """Until an action has ended, or has reached a new pause."""
        before = {call["id"]: call.get("pauseId") for call in self._awaited.calls}
        self._terminal.say("Waiting. Ctrl-C leaves." if before else "Nothing is in the background.")
        while before and before == {call["id"]: call.get("pauseId") for call in self._awaited.calls}:
            self._hear_news() if self._awaited.has_news() else time.sleep(WATCH_SECONDS)
            if self._pauses:
                return

    def _answer_in_background(self, command: str, number: str) -> None:
        try:
            # The card is read again, since the person may have written since it was announced.
            pause = self._client.pause(self._awaited.named(number).id)
            if command == DECIDE and pause.status == "open" and not pause.data["waitsForMe"]:
                self._terminal.say("It is not for you to decide.", *pause_text.history(pause))
            else:
                answer = self._ask(pause) if command == DECIDE else pause.cancel()
                self._terminal.say(*pause_text.history(self._send(self._client.answer, answer)))
        except _ClosedElsewhere:
            self._terminal.drop_typeahead()
        except (InvalidValue, ClientError) as error:
            self._terminal.say(str(error))

    def _answer_pauses(self) -> None:
        mine = [pause for pause in self._pauses if not pause.approvers]
        try:
            if len(mine) == len(self._pauses):
                answers = [self._ask(pause) for pause in mine]
                self._send(lambda *answers: self._show_run(partial(self._client.resume, *answers)), *answers)
                return
            # A run request must answer every pause, and some are not this person's. The inbox takes one.
            answer = self._ask(mine[0]) if mine else self._wait_for_approvers(self._pauses[0])
            self._send(self._client.answer, answer)
        except _ClosedElsewhere:
            self._terminal.drop_typeahead()
        except ClientError as error:
            if error.code not in _REFUSALS:
                raise
            self._terminal.say(str(error))
        self._restore()

    def _send(self, send: Callable[..., T], *answers: Answer) -> T:
        """Send the answers. If an edit among them has new facts, ask about those and send them all again."""
        by_pause = {answer.pause.id: answer for answer in answers}
        while True:
            try:
                return send(*by_pause.values())
            except ClientError as error:
                if error.code != "confirm_edit":
                    raise
                facts = error.fields
            by_pause[facts["pauseId"]] = self._confirm(by_pause[facts["pauseId"]], facts)

    def _confirm(self, edit: Answer, facts: JsonObject) -> Answer:
        self._terminal.drop_typeahead()
        self._terminal.say(
            f"{edit.pause.tool} is not approved yet.", *pause_text.facts_of_edit(facts.get("details"))
        )
        with self._terminal.watching(partial(self._watch, edit.pause)):
            if self._terminal.pick("approve", "back") == "approve":
                return edit.pause.resolve(edit.payload | {"seen": facts["seen"]})
        return self._ask(edit.pause)

    def _ask(self, pause: Pause) -> Answer:
        self._printed.clear()
        with self._terminal.watching(partial(self._watch, pause)):
            return ask(self._terminal, self._client, pause)

    def _wait_for_approvers(self, pause: Pause) -> Answer:
        """Returns the person's cancellation, or raises `_ClosedElsewhere` once the approvers have decided."""
        terminal = self._terminal
        history = list(pause_text.history(pause))
        self._printed = set(history)
        terminal.drop_typeahead()
        terminal.say("", *pause_text.card(pause), *history, f"They can run: pausepoint approve {pause.id}")
        with terminal.watching(partial(self._watch, pause)):
            if terminal.pick("wait", "cancel") == "cancel":
                return pause.cancel()
        terminal.say("Waiting. Ctrl-C leaves, and the pause stays open.")
        while True:
            self._watch(pause)
            time.sleep(WATCH_SECONDS)

    def _watch(self, pause: Pause) -> None:
        """Say what others have done about the pause, and raise `_ClosedElsewhere` once it is no longer open."""
        try:
            pause = self._client.pause(pause.id)
        except ClientError as error:
            if error.code in TRANSIENT:
                return
            raise
        for line in pause_text.history(pause):
            if line not in self._printed:
                self._printed.add(line)
                self._terminal.say(line)
        if pause.status != "open":
            raise _ClosedElsewhere

    def _restore(self) -> None:
        """Show what was said while no stream was being read, and the rest of a run in progress."""

        def show(event: JsonObject) -> None:
            if event["type"] == "MESSAGES_SNAPSHOT":
                self._show_messages(event["messages"])
            else:
                self._show_event(event)

        while (run := self._client.restore(self._thread_id, on_event=show)).running:
            pass
        self._catch_up(run)
        if run.error:
            self._report_failure(run.error["code"], run.error["message"], run)

    def _show_run(self, start: Callable[..., Run]) -> None:
        self._failed = False
        try:
            run = start(on_event=self._show_event)
        except ClientError as error:
            if error.run is None or error.code in ("disconnected", "confirm_edit"):
                raise
            run = error.run
            self._report_failure(error.code, str(error), run)
        except KeyboardInterrupt:
            # The thread is not there yet if its first request never arrived.
            with suppress(ClientError):
                self._client.cancel(self._thread_id)
            self._terminal.say("Stopped. A tool that has started still finishes.")
            run = self._client.restore(self._thread_id)
        self._seen.update(message["id"] for message in run.messages if message["role"] == "user")
        # An ending that waited for this run has one of its own.
        self._restore() if run.running and self._awaited.calls else self._catch_up(run)

    def _report_failure(self, code: str, message: str, run: Run) -> None:
        self._failed = True
        self._terminal.say(message if code in _REFUSALS else f"Error ({code}): {message}")
        if run.error and not run.pauses:
            self._terminal.say(f"Type {_RETRY} to ask the model again. No tool runs twice.")

    def _show_event(self, event: JsonObject) -> None:
        terminal = self._terminal
        match event["type"]:
            case "TEXT_MESSAGE_START" if event["messageId"] not in self._seen:
                terminal.end_line()
            case "TEXT_MESSAGE_CONTENT":
                self._seen.add(event["messageId"])
                terminal.stream(event["delta"])
            case "TEXT_MESSAGE_END":
                terminal.end_line()
            case "TOOL_CALL_START":
                self._seen.add(event["parentMessageId"])
                terminal.say(f"  -> {event['toolCallName']}")
            case "TOOL_CALL_RESULT" if event["messageId"] not in self._seen:
                self._seen.add(event["messageId"])
                terminal.say(pause_text.result(event["content"]))
            case "SUBAGENT_STARTED":
                terminal.say(f"  [{event['name']}]")
            case "STEP_STARTED":
                terminal.say(f"     {event['stepName']}")
            case "CUSTOM" if event["name"] == "pausepoint.warning":
                terminal.say(f"Warning: {event['value']['message']}")
            case "CUSTOM" if event["name"] == "pausepoint.cut_short":
                self._mark(event["value"]["messageId"], event["value"]["reason"])

    def _catch_up(self, run: Run) -> None:
        self._pauses = [pause for pause in run.pauses if not pause.background]
        self._show_messages(run.messages)
        if announcements := self._awaited.take(run):
            self._terminal.say(*announcements)

    def _show_messages(self, messages: list[JsonObject]) -> None:
        late = late_calls(messages)
        for message in messages:
            if message["id"] not in self._seen and not late_calls([message]):
                self._seen.add(message["id"])
                call = late.get(message.get("toolCallId", ""))
                for line in late_result(call, message) if call else pause_text.message_lines(message):
                    # The line is left open, since the rest of an answer in progress may follow.
                    self._terminal.say(line, end="")
            if reason := why_cut_short(message):
                self._mark(message["id"], reason)

    def _mark(self, message_id: str, reason: str) -> None:
        if message_id not in self._marked:
            self._marked.add(message_id)
            self._terminal.say(pause_text.cut_short(reason))

    def _say_how_to_return(self) -> None:
        self._terminal.end_line()
        if self._pauses:
            self._terminal.say("The pause is still open.")
        if calls := self._awaited.calls:
            self._terminal.say(f"Still in the background: {', '.join(call['tool'] for call in calls)}.")
        if self._begun:
            words = [self._client.url, "--agent", self._client.agent(), "--thread", self._thread_id]
            self._terminal.say(f"To go on: pausepoint chat {shlex.join(words)}")
