"""The blocking client. `AsyncClient` has the same methods; a test keeps them alike."""

from collections.abc import Iterator
from typing import Any, Literal, Self, Unpack

import httpx

from pausepoint.client import calls
from pausepoint.client.calls import Exchange, RunOptions
from pausepoint.client.values import Answer, Pause, Run
from pausepoint.jsonvalue import Json, JsonObject


class Client:
    """Talks to `agent`, or else to the server's first. Every method raises `ClientError`."""

    def __init__(
        self, url: str, agent: str | None = None, *, token: str | None = None, timeout: float = 60
    ) -> None:
        self.url, self._agent = calls.split_url(url, agent)
        self.http = httpx.Client(**calls.http_options(self.url, token, timeout, httpx.HTTPTransport))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.http.close()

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
        """Answer all of a run's pauses, and follow the run that continues it."""
        return self._complete(Exchange.answering(answers, options))

    def restore(self, thread_id: str, **options: Unpack[RunOptions]) -> Run:
        """Wait for any run in progress, then get the thread's messages, state and pauses."""
        return self._complete(Exchange(self.agent(), thread_id, options))

    def cancel(self, thread_id: str) -> None:
        self._request("POST", f"{calls.thread_path(self.agent(), thread_id)}/cancel")

    def delete(self, thread_id: str) -> None:
        self._request("DELETE", calls.thread_path(self.agent(), thread_id))

    def inbox(
        self,
        status: str = "open",
        *,
        agent: str | None = None,
        tool: str | None = None,
        may_decide: bool | None = None,
    ) -> Iterator[Pause]:
        """The pauses that the caller owns or may decide, newest first."""
        cursor = None
        while True:
            query = calls.params(status=status, agent=agent, tool=tool, mayDecide=may_decide, cursor=cursor)
            page = self._request("GET", "/api/pauses", params=query)
            for pause in page["pauses"]:
                yield Pause.from_json(pause)
            if (cursor := page["next"]) is None:
                return

    def pause(self, pause_id: str) -> Pause:
        return Pause.from_json(self._request("GET", calls.pause_path(pause_id)))

    def answer(self, answer: Answer) -> Pause:
        """Answer one pause through the inbox. The run goes on by itself."""
        return Pause.from_json(
            self._request("POST", f"{calls.pause_path(answer.pause)}/answer", json=answer.entry())
        )

    def settle(self, pause: Pause | str, outcome: Literal["succeeded", "failed"], note: str = "") -> Pause:
        """Record what really became of a call whose outcome is unknown."""
        body = {"outcome": outcome, "note": note}
        return Pause.from_json(self._request("POST", f"{calls.pause_path(pause)}/outcome", json=body))

    def audit(self) -> Iterator[JsonObject]:
        """The agent's CHAP entries, oldest first."""
        agent, after = self.agent(), None
        while entries := self._request("GET", "/api/audit", params=calls.params(agent=agent, after=after))[
            "entries"
        ]:
            yield from entries
            after = entries[-1]["seq"]

    def agent(self) -> str:
        if self._agent is None:
            self._agent = str(self._request("GET", "/config")["agents"][0]["name"])
        return self._agent

    def _request(self, method: str, path: str, **options: Any) -> Json:
        with calls.translated(self.http.base_url):
            return calls.json_of(self.http.request(method, path, **options))

    def _events(self, exchange: Exchange) -> Iterator[JsonObject]:
        with (
            calls.translated(self.http.base_url),
            self.http.stream("POST", exchange.path, json=exchange.body) as response,
        ):
            if not response.is_success:
                response.read()
                calls.json_of(response)
            for data in response.iter_bytes():
                yield from exchange.feed(data)
        exchange.check_ended()

    def _complete(self, exchange: Exchange) -> Run:
        for _ in self._events(exchange):
            pass
        with calls.translated(self.http.base_url):
            return exchange.conclude(self.http.get(exchange.thread_path))
