"""The blocking client. `AsyncClient` has the same methods; a test keeps them alike."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, Self, TypeVar, Unpack

import httpx

from pausepoint import jsonvalue
from pausepoint.client import connection, routes
from pausepoint.client.exchange import Exchange, RunOptions, stream_ended
from pausepoint.client.values import Answer, BaseCall, ClientError, Pause, Run
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.sse import SseDecoder

T = TypeVar("T")


class Client:
    """A client of the Pausepoint server at `url`. Use it in a `with` block, or close it.

    It talks to `agent`, which may also name a toolbox, or else to the server's first. `token` is a bearer
    token. `timeout` is the seconds of silence after which a request fails. Every method raises `ClientError`.
    """

    def __init__(
        self, url: str, agent: str | None = None, *, token: str | None = None, timeout: float = 60
    ) -> None:
        self.url, self._named = connection.split_url(url, agent)
        self.http = httpx.Client(**connection.http_options(self.url, token, timeout, httpx.HTTPTransport))
        self._agent = self._named

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Runs and pauses go on without them."""
        self.http.close()

    def agent(self) -> str:
        """The name of the agent that this client talks to."""
        self._agent = self._agent or self._request(routes.first("agents"))
        return self._agent

    # Threads

    def send(
        self, message: str | list[JsonObject], thread_id: str | None = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Say something, in a new thread unless one is named, and wait for the run to end or pause."""
        return self._complete(Exchange.saying(self.agent(), message, thread_id, options))

    def stream(
        self, message: str | list[JsonObject], thread_id: str | None = None, **options: Unpack[RunOptions]
    ) -> Iterator[JsonObject]:
        """Like `send`, but gives the run's events as they come, a `RUN_ERROR` included."""
        yield from self._events(Exchange.saying(self.agent(), message, thread_id, options))

    def resume(self, *answers: Answer, **options: Unpack[RunOptions]) -> Run:
        """Answer all of a run's pauses, and wait for the run that continues it."""
        return self._complete(Exchange.answering(answers, options))

    def restore(self, thread_id: str, **options: Unpack[RunOptions]) -> Run:
        """Wait for any run in progress, then get the thread's messages, state, pauses and last reply."""
        return self._complete(Exchange(self.agent(), thread_id, options))

    def retry(self, thread_id: str, **options: Unpack[RunOptions]) -> Run:
        """Ask the model again after a run that failed or was lost. No tool runs a second time."""
        return self._complete(Exchange.retrying(self.agent(), thread_id, options))

    def follow(self, thread_id: str) -> Iterator[JsonObject]:
        """The thread's events without end: first what it holds, then every later run, whoever began it."""
        decoder = SseDecoder()
        with self._stream("GET", routes.events_path(self.agent(), thread_id)) as chunks:
            for data in chunks:
                yield from map(jsonvalue.loads, decoder.feed(data))
        raise stream_ended()

    def wait(self, pause: Pause, timeout: float | None = None, **options: Unpack[RunOptions]) -> Run:
        """Wait until someone else closes a pause of yours, and then for the run that continues the thread.

        The wait outlasts restarts of the server. If `timeout` seconds pass first, the pause is still among the
        run's `pauses`.
        """
        self._request(routes.thread(pause.agent, pause.thread_id))
        waiting = connection.Waiting(timeout)
        while True:
            with waiting.attempt():
                if self.pause(pause.id).status != "open" or not waiting.seconds_left:
                    return self._complete(Exchange(pause.agent, pause.thread_id, options))
            time.sleep(waiting.next_sleep())

    def cancel(self, thread_id: str, *, owner: str | None = None) -> None:
        """Stop the thread's run. With `owner`, an admin stops that user's thread and cancels its pauses."""
        self._request(routes.cancel(self.agent(), thread_id, owner))

    def delete(self, thread_id: str) -> None:
        """Delete the thread and cancel its pauses. Its records stay."""
        self._request(routes.delete(self.agent(), thread_id))

    # The inbox

    def inbox(
        self,
        status: str = "open",
        *,
        agent: str | None = None,
        tool: str | None = None,
        may_decide: bool | None = None,
        search: str | None = None,
        everyone: bool = False,
    ) -> Iterator[Pause]:
        """The pauses that you own or may decide, newest first; for an admin, `everyone`'s.

        `status` is `all`, `closed`, or statuses with commas. `search` is text in the arguments, tool, people or ids.
        """
        filters = {"status": status, "agent": agent, "tool": tool, "mayDecide": may_decide, "q": search}
        cursor = None
        while True:
            pauses, cursor = self._request(routes.inbox(everyone, **filters, cursor=cursor))
            yield from pauses
            if cursor is None:
                return

    def pause(self, pause_id: str) -> Pause:
        """One pause as it is now. Its `data` also has the `messages` that led to it, and any `result`."""
        return self._request(routes.pause(pause_id))

    def answer(self, answer: Answer) -> Pause:
        """Answer one pause through the inbox. The run goes on by itself."""
        return self._request(routes.answer(answer))

    def answer_many(self, *answers: Answer) -> list[Pause | ClientError]:
        """Answer several pauses, of any threads. Each is a decision of its own, and gives its pause or its error."""
        return [each for request in routes.answers(answers) for each in self._request(request)]

    def settle(self, pause: Pause | str, outcome: Literal["succeeded", "failed"], note: str = "") -> Pause:
        """Record what really became of a call whose outcome is unknown."""
        return self._request(routes.settle(pause, outcome, note))

    def preview_grant(self, pause: Pause | str, grant: JsonObject) -> JsonObject:
        """What a grant would have done: of so many earlier `calls`, those `covered`, and of them those `rejected`."""
        return self._request(routes.preview_grant(pause, grant))

    def grants(self) -> list[JsonObject]:
        """The standing approvals that you gave or that cover your calls, with what is left of each."""
        return self._request(routes.grants())

    def end_grant(self, grant_id: str) -> None:
        """End a standing approval, so that the calls which it covered are asked about again."""
        self._request(routes.end_grant(grant_id))

    def audit(self) -> Iterator[JsonObject]:
        """The agent's CHAP entries, oldest first."""
        after = None
        while entries := self._request(routes.audit(self.agent(), after)):
            yield from entries
            after = entries[-1]["seq"]

    # Toolboxes

    def call(self, tool: str, arguments: JsonObject | None = None, *, key: str) -> "Call":
        """Call a toolbox's tool, under its policy, and return at once. `wait()` on the call gives its outcome.

        `key` names this call for good: the same key and arguments give the same call again, and run nothing.
        """
        toolbox = self._named or self._request(routes.first("toolboxes"))
        return Call(toolbox, self._request(routes.start_call(toolbox, tool, arguments, key)), self)

    # For admins

    def halt(self, reason: str, *, tool: str | None = None) -> JsonObject:
        """Let no call of the agent, or of one `tool`, start until `lift_halt`. Any that has started finishes."""
        return self._request(routes.halt(self.agent(), reason, tool))

    def lift_halt(self, *, tool: str | None = None) -> None:
        """Undo `halt`. The calls that it cancelled stay cancelled."""
        self._request(routes.lift_halt(self.agent(), tool))

    def halts(self) -> list[JsonObject]:
        """The halts in force, with their reasons. Anyone may ask."""
        return self._request(routes.halts())

    def running(self, *, agent: str | None = None) -> list[JsonObject]:
        """Everyone's threads that have a run in progress, each with its `agent`, `owner` and `threadId`."""
        return self._request(routes.running(agent))

    def erase(self, matching: str, reason: str, *, dry_run: bool = False, longer: bool = False) -> JsonObject:
        """Remove for good each of an erasable agent's values that contains this text, and report on it.

        With `dry_run`, only report. With `longer`, also take values where the text is part of a longer word,
        number or address. It reads the whole database, so it has no time-out.
        """
        return self._request(routes.erase(self.agent(), matching, reason, dry_run, longer))

    def _request(self, request: routes.Request[T]) -> T:
        timeout = httpx.Timeout(self.http.timeout.connect, read=None) if request.slow else self.http.timeout
        with connection.as_client_errors(self.url):
            response = self.http.request(
                request.method,
                request.path,
                params=request.query,
                timeout=timeout,
                **routes.content(request.body),
            )
        return request.read(connection.json_of(response))

    @contextmanager
    def _stream(self, method: str, path: str, body: Json = None) -> Iterator[Iterator[bytes]]:
        with (
            connection.as_client_errors(self.url),
            self.http.stream(method, path, **routes.content(body)) as response,
        ):
            if not response.is_success:
                response.read()
                connection.json_of(response)
            yield response.iter_bytes()

    def _events(self, exchange: Exchange) -> Iterator[JsonObject]:
        with self._stream("POST", exchange.path, exchange.body) as chunks:
            for data in chunks:
                yield from exchange.feed(data)
        exchange.check_ended()

    def _complete(self, exchange: Exchange) -> Run:
        for _ in self._events(exchange):
            pass
        stored: JsonObject | ClientError
        try:
            stored = self._request(routes.thread(exchange.agent, exchange.run.thread_id))
        except ClientError as error:
            stored = error
        return exchange.conclude(stored)


@dataclass(slots=True, repr=False)
class Call(BaseCall):
    """A call to a toolbox's tool. Check its `status` before you use its `result`."""

    _client: Client = field(compare=False)

    def wait(self, timeout: float | None = None) -> Self:
        """Wait until the call is `finished`, or for `timeout` seconds. The wait outlasts restarts of the server."""
        waiting, client = connection.Waiting(timeout), self._client
        while not self.finished:
            with waiting.attempt():
                seconds = waiting.long_poll(client.http.timeout.read)
                self.data = client._request(routes.call(self.toolbox, self.id, seconds))
                if self.finished or not waiting.seconds_left:
                    break
            time.sleep(waiting.next_sleep())
        return self

    def cancel(self) -> Self:
        """Withdraw the call if it still waits for a person. Its `status` then says whether that was in time."""
        self.data = self._client._request(routes.cancel_call(self.toolbox, self.id))
        return self
