"""The asyncio client. `Client` documents each method."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, Literal, Self, Unpack

import httpx

from pausepoint.client import calls
from pausepoint.client.calls import Exchange, RunOptions
from pausepoint.client.values import Answer, Pause, Run
from pausepoint.jsonvalue import Json, JsonObject


class AsyncClient:
    def __init__(
        self, url: str, agent: str | None = None, *, token: str | None = None, timeout: float = 60
    ) -> None:
        self.url, self._agent = calls.split_url(url, agent)
        self.http = httpx.AsyncClient(
            **calls.http_options(self.url, token, timeout, httpx.AsyncHTTPTransport)
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self.http.aclose()

    async def send(
        self, message: str | list[JsonObject], thread_id: str | None = None, **options: Unpack[RunOptions]
    ) -> Run:
        return await self._complete(Exchange.saying(await self.agent(), message, thread_id, options))

    async def stream(
        self, message: str | list[JsonObject], thread_id: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[JsonObject]:
        async with aclosing(
            self._events(Exchange.saying(await self.agent(), message, thread_id, options))
        ) as events:
            async for event in events:
                yield event

    async def resume(self, *answers: Answer, **options: Unpack[RunOptions]) -> Run:
        return await self._complete(Exchange.answering(answers, options))

    async def restore(self, thread_id: str, **options: Unpack[RunOptions]) -> Run:
        return await self._complete(Exchange(await self.agent(), thread_id, options))

    async def cancel(self, thread_id: str) -> None:
        await self._request("POST", f"{calls.thread_path(await self.agent(), thread_id)}/cancel")

    async def delete(self, thread_id: str) -> None:
        await self._request("DELETE", calls.thread_path(await self.agent(), thread_id))

    async def inbox(
        self,
        status: str = "open",
        *,
        agent: str | None = None,
        tool: str | None = None,
        may_decide: bool | None = None,
    ) -> AsyncIterator[Pause]:
        cursor = None
        while True:
            query = calls.params(status=status, agent=agent, tool=tool, mayDecide=may_decide, cursor=cursor)
            page = await self._request("GET", "/api/pauses", params=query)
            for pause in page["pauses"]:
                yield Pause.from_json(pause)
            if (cursor := page["next"]) is None:
                return

    async def pause(self, pause_id: str) -> Pause:
        return Pause.from_json(await self._request("GET", calls.pause_path(pause_id)))

    async def answer(self, answer: Answer) -> Pause:
        return Pause.from_json(
            await self._request("POST", f"{calls.pause_path(answer.pause)}/answer", json=answer.entry())
        )

    async def settle(
        self, pause: Pause | str, outcome: Literal["succeeded", "failed"], note: str = ""
    ) -> Pause:
        body = {"outcome": outcome, "note": note}
        return Pause.from_json(await self._request("POST", f"{calls.pause_path(pause)}/outcome", json=body))

    async def audit(self) -> AsyncIterator[JsonObject]:
        agent, after = await self.agent(), None
        while entries := (
            await self._request("GET", "/api/audit", params=calls.params(agent=agent, after=after))
        )["entries"]:
            for entry in entries:
                yield entry
            after = entries[-1]["seq"]

    async def agent(self) -> str:
        if self._agent is None:
            self._agent = str((await self._request("GET", "/config"))["agents"][0]["name"])
        return self._agent

    async def _request(self, method: str, path: str, **options: Any) -> Json:
        with calls.translated(self.http.base_url):
            return calls.json_of(await self.http.request(method, path, **options))

    async def _events(self, exchange: Exchange) -> AsyncGenerator[JsonObject, None]:
        with calls.translated(self.http.base_url):
            async with self.http.stream("POST", exchange.path, json=exchange.body) as response:
                if not response.is_success:
                    await response.aread()
                    calls.json_of(response)
                async for data in response.aiter_bytes():
                    for event in exchange.feed(data):
                        yield event
        exchange.check_ended()

    async def _complete(self, exchange: Exchange) -> Run:
        async for _ in self._events(exchange):
            pass
        with calls.translated(self.http.base_url):
            return exchange.conclude(await self.http.get(exchange.thread_path))
