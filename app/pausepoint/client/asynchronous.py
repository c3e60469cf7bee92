"""The asyncio client. `Client` has the same methods; a test keeps them alike."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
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


class AsyncClient:
    """A client of the Pausepoint server at `url`. Use it in an `async with` block, or close it.

    It talks to `agent`, which may also name a toolbox, or else to the server's first. `token` is a bearer
    token. `timeout` is the seconds of silence after which a request fails. Every method raises `ClientError`.
    """

    def __init__(
        self, url: str, agent: str | None = None, *, token: str | None = None, timeout: float = 60
    ) -> None:
        self.url, self._named = connection.split_url(url, agent)
        self.http = httpx.AsyncClient(
            **connection.http_options(self.url, token, timeout, httpx.AsyncHTTPTransport)
        )
        self._agent = self._named

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the connections. Runs and pauses go on without them."""
        await self.http.aclose()

    async def agent(self) -> str:
        """The name of the agent that this client talks to."""
        self._agent = self._agent or await self._request(routes.first("agents"))
        return self._agent

    # Threads

    async def send(
        self, message: str | list[JsonObject], thread_id: str | None = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Say something, in a new thread unless one is named, and wait for the run to end or pause."""
        return await self._complete(Exchange.saying(await self.agent(), message, thread_id, options))

    async def stream(
        self, message: str | list[JsonObject], thread_id: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[JsonObject]:
        """Like `send`, but gives the run's events as they come, a `RUN_ERROR` included."""
        exchange = Exchange.saying(await self.agent(), message, thread_id, options)
        async with aclosing(self._events(exchange)) as events:
            async for event in events:
                yield event

    async def resume(self, *answers: Answer, **options: Unpack[RunOptions]) -> Run:
        """Answer all of a run's pauses, and wait for the run that continues it."""
        return await self._complete(Exchange.answering(answers, options))

    async def restore(self, thread_id: str, **options: Unpack[RunOptions]) -> Run:
        """Wait for any run in progress, then get the thread's messages, state, pauses and last reply."""
        return await self._complete(Exchange(await self.agent(), thread_id, options))

    async def retry(self, thread_id: str, **options: Unpack[RunOptions]) -> Run:
        """Ask the model again after a run that failed or was lost. No tool runs a second time."""
        return await self._complete(Exchange.retrying(await self.agent(), thread_id, options))

    async def follow(self, thread_id: str) -> AsyncIterator[JsonObject]:
        """The thread's events without end: first what it holds, then every later run, whoever began it."""
        decoder = SseDecoder()
        async with self._stream("GET", routes.events_path(await self.agent(), thread_id)) as chunks:
            async for data in chunks:
                for event in map(jsonvalue.loads, decoder.feed(data)):
                    yield event
        raise stream_ended()

    async def wait(self, pause: Pause, timeout: float | None = None, **options: Unpack[RunOptions]) -> Run:
        """Wait until someone else closes a pause of yours, and then for the run that continues the thread.

        The wait outlasts restarts of the server. If `timeout` seconds pass first, the pause is still among the
        run's `pauses`.
        """
        await self._request(routes.thread(pause.agent, pause.thread_id))
        waiting = connection.Waiting(timeout)
        while True:
            with waiting.attempt():
                if (await self.pause(pause.id)).status != "open" or not waiting.seconds_left:
                    return await self._complete(Exchange(pause.agent, pause.thread_id, options))
            await asyncio.sleep(waiting.next_sleep())

    async def cancel(self, thread_id: str, *, owner: str | None = None) -> None:
        """Stop the thread's run. With `owner`, an admin stops that user's thread and cancels its pauses."""
        await self._request(routes.cancel(await self.agent(), thread_id, owner))

    async def delete(self, thread_id: str) -> None:
        """Delete the thread and cancel its pauses. Its records stay."""
        await self._request(routes.delete(await self.agent(), thread_id))

    # The inbox

    async def inbox(
        self,
        status: str = "open",
        *,
        agent: str | None = None,
        tool: str | None = None,
        may_decide: bool | None = None,
        search: str | None = None,
        everyone: bool = False,
    ) -> AsyncIterator[Pause]:
        """The pauses that you own or may decide, newest first; for an admin, `everyone`'s.

        `status` is `all`, `closed`, or statuses with commas. `search` is text in the arguments, tool, people or ids.
        """
        filters = {"status": status, "agent": agent, "tool": tool, "mayDecide": may_decide, "q": search}
        cursor = None
        while True:
            pauses, cursor = await self._request(routes.inbox(everyone, **filters, cursor=cursor))
            for pause in pauses:
                yield pause
            if cursor is None:
                return

    async def pause(self, pause_id: str) -> Pause:
        """One pause as it is now. Its `data` also has the `messages` that led to it, and any `result`."""
        return await self._request(routes.pause(pause_id))

    async def answer(self, answer: Answer) -> Pause:
        """Answer one pause through the inbox. The run goes on by itself."""
        return await self._request(routes.answer(answer))

    async def answer_many(self, *answers: Answer) -> list[Pause | ClientError]:
        """Answer several pauses, of any threads. Each is a decision of its own, and gives its pause or its error."""
        return [each for request in routes.answers(answers) for each in await self._request(request)]

    async def settle(
        self, pause: Pause | str, outcome: Literal["succeeded", "failed"], note: str = ""
    ) -> Pause:
        """Record what really became of a call whose outcome is unknown."""
        return await self._request(routes.settle(pause, outcome, note))

    async def preview_grant(self, pause: Pause | str, grant: JsonObject) -> JsonObject:
        """What a grant would have done: of so many earlier `calls`, those `covered`, and of them those `rejected`."""
        return await self._request(routes.preview_grant(pause, grant))

    async def grants(self) -> list[JsonObject]:
        """The standing approvals that you gave or that cover your calls, with what is left of each."""
        return await self._request(routes.grants())

    async def end_grant(self, grant_id: str) -> None:
        """End a standing approval, so that the calls which it covered are asked about again."""
        await self._request(routes.end_grant(grant_id))

    async def audit(self) -> AsyncIterator[JsonObject]:
        """The agent's CHAP entries, oldest first."""
        after = None
        while entries := await self._request(routes.audit(await self.agent(), after)):
            for entry in entries:
                yield entry
            after = entries[-1]["seq"]

    # Toolboxes

    async def call(self, tool: str, arguments: JsonObject | None = None, *, key: str) -> "AsyncCall":
        """Call a toolbox's tool, under its policy, and return at once. `wait()` on the call gives its outcome.

        `key` names this call for good: the same key and arguments give the same call again, and run nothing.
        """
        toolbox = self._named or await self._request(routes.first("toolboxes"))
        return AsyncCall(toolbox, await self._request(routes.start_call(toolbox, tool, arguments, key)), self)

    # For admins

    async def halt(self, reason: str, *, tool: str | None = None) -> JsonObject:
        """Let no call of the agent, or of one `tool`, start until `lift_halt`. Any that has started finishes."""
        return await self._request(routes.halt(await self.agent(), reason, tool))

    async def lift_halt(self, *, tool: str | None = None) -> None:
        """Undo `halt`. The calls that it cancelled stay cancelled."""
        await self._request(routes.lift_halt(await self.agent(), tool))

    async def halts(self) -> list[JsonObject]:
        """The halts in force, with their reasons. Anyone may ask."""
        return await self._request(routes.halts())

    async def running(self, *, agent: str | None = None) -> list[JsonObject]:
        """Everyone's threads that have a run in progress, each with its `agent`, `owner` and `threadId`."""
        return await self._request(routes.running(agent))

    async def erase(
        self, matching: str, reason: str, *, dry_run: bool = False, longer: bool = False
    ) -> JsonObject:
        """Remove for good each of an erasable agent's values that contains this text, and report on it.

        With `dry_run`, only report. With `longer`, also take values where the text is part of a longer word,
        number or address. It reads the whole database, so it has no time-out.
        """
        return await self._request(routes.erase(await self.agent(), matching, reason, dry_run, longer))

    async def _request(self, request: routes.Request[T]) -> T:
        timeout = httpx.Timeout(self.http.timeout.connect, read=None) if request.slow else self.http.timeout
        with connection.as_client_errors(self.url):
            response = await self.http.request(
                request.method,
                request.path,
                params=request.query,
                timeout=timeout,
                **routes.content(request.body),
            )
        return request.read(connection.json_of(response))

    @asynccontextmanager
    async def _stream(self, method: str, path: str, body: Json = None) -> AsyncIterator[AsyncIterator[bytes]]:
        with connection.as_client_errors(self.url):
            async with self.http.stream(method, path, **routes.content(body)) as response:
                if not response.is_success:
                    await response.aread()
                    connection.json_of(response)
                yield response.aiter_bytes()

    async def _events(self, exchange: Exchange) -> AsyncGenerator[JsonObject, None]:
        async with self._stream("POST", exchange.path, exchange.body) as chunks:
            async for data in chunks:
                for event in exchange.feed(data):
                    yield event
        exchange.check_ended()

    async def _complete(self, exchange: Exchange) -> Run:
        async for _ in self._events(exchange):
            pass
        stored: JsonObject | ClientError
        try:
            stored = await self._request(routes.thread(exchange.agent, exchange.run.thread_id))
        except ClientError as error:
            stored = error
        return exchange.conclude(stored)


@dataclass(slots=True, repr=False)
class AsyncCall(BaseCall):
    """A call to a toolbox's tool. Check its `status` before you use its `result`."""

    _client: AsyncClient = field(compare=False)

    async def wait(self, timeout: float | None = None) -> Self:
        """Wait until the call is `finished`, or for `timeout` seconds. The wait outlasts restarts of the server."""
        waiting, client = connection.Waiting(timeout), self._client
        while not self.finished:
            with waiting.attempt():
                seconds = waiting.long_poll(client.http.timeout.read)
                self.data = await client._request(routes.call(self.toolbox, self.id, seconds))
                if self.finished or not waiting.seconds_left:
                    break
            await asyncio.sleep(waiting.next_sleep())
        return self

    async def cancel(self) -> Self:
        """Withdraw the call if it still waits for a person. Its `status` then says whether that was in time."""
        self.data = await self._client._request(routes.cancel_call(self.toolbox, self.id))
        return self
