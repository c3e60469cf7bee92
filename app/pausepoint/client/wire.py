"""The requests that both clients make and how their responses are read, with no I/O."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict
from urllib.parse import quote

import httpx

from pausepoint import jsonvalue
from pausepoint.client.values import Answer, ClientError, Pause, Run
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.sse import SseDecoder
from pausepoint.urls import is_web_url, proxy_for


class RunOptions(TypedDict, total=False):
    state: Json
    tools: Sequence[JsonObject]
    context: Sequence[JsonObject]
    forwarded_props: JsonObject
    # Called with each event as it arrives.
    on_event: Callable[[JsonObject], object]


def http_options(
    url: str, token: str | None, timeout: float, transport: Callable[..., object]
) -> dict[str, Any]:
    if not url.startswith(("http://", "https://")):
        raise ClientError(
            "unreachable", f"The server's URL must begin with http:// or https://, unlike {url!r}."
        )
    return {
        "base_url": url,
        "transport": transport(proxy=proxy_for(url) if is_web_url(url) else None),
        "timeout": timeout,
        "headers": {"authorization": f"Bearer {token}"} if token else {},
    }


def split_url(url: str, agent: str | None) -> tuple[str, str | None]:
    """People paste the run route as often as the server's root."""
    root = url.rstrip("/")
    if not root.endswith("/agui"):
        return root, agent
    root = root.removesuffix("/agui")
    if root.count("/") > 2 and agent is None:
        root, _, agent = root.rpartition("/")
    return root, agent


def thread_path(agent: str, thread_id: str) -> str:
    # Dots too, or an id such as ".." would be resolved as a path.
    return f"/api/agents/{agent}/threads/{quote(thread_id, safe='').replace('.', '%2E')}"


def pause_path(pause: Pause | str) -> str:
    return f"/api/pauses/{quote(pause if isinstance(pause, str) else pause.id, safe='')}"


def params(**values: object) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value is not None}


def json_of(response: httpx.Response) -> Json:
    """The body of a response that has been read. Raises `ClientError` for an error."""
    try:
        body = jsonvalue.loads(response.content or b"null")
    except ValueError:
        body = None
    if response.is_success and (body is not None or not response.content):
        return body
    if isinstance(body, dict) and {"code", "message"} <= body.keys():
        raise ClientError(body["code"], body["message"], status=response.status_code)
    message = f"{response.url} answered {response.status_code}, and not as Pausepoint does."
    raise ClientError("unreachable", message, status=response.status_code)


@contextmanager
def translated(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise ClientError("unreachable", f"Cannot reach {url} ({error}). Is the server running?") from error
    except httpx.TransportError as error:
        raise ClientError(
            "disconnected", f"The connection broke ({error!r}). It is safe to send again."
        ) from error


class Exchange:
    """One run: its request, and what has come back so far. The server keeps the conversation, not the client."""

    def __init__(self, agent: str, thread_id: str, options: RunOptions, **content: Json) -> None:
        self.path = f"/{agent}/agui"
        self.thread_path = thread_path(agent, thread_id)
        self.run = Run(thread_id)
        self.body = {
            "threadId": thread_id,
            "runId": new_id("run"),
            "protocolVersion": "1.0",
            "messages": [],
            "forwardedProps": {**options.get("forwarded_props", {}), "history": "stored"},
            **{key: value for key, value in options.items() if key in ("state", "tools", "context")},
            **content,
        }
        self._on_event = options.get("on_event", lambda event: None)
        self._decoder = SseDecoder()

    @classmethod
    def saying(
        cls, agent: str, message: str | list[JsonObject], thread_id: str | None, options: RunOptions
    ) -> "Exchange":
        said = {"id": new_id("msg"), "role": "user", "content": message}
        return cls(agent, thread_id or new_id("thread"), options, messages=[said])

    @classmethod
    def answering(cls, answers: Sequence[Answer], options: RunOptions) -> "Exchange":
        threads = {(answer.pause.agent, answer.pause.thread_id) for answer in answers}
        if len(threads) != 1:
            raise ValueError("resume takes one or more answers, all to the pauses of one thread")
        resume = [{"interruptId": a.pause.id, **a.entry()} for a in answers if a.error is None]
        failures = [
            {
                "id": new_id("msg"),
                "role": "tool",
                "toolCallId": a.pause.tool_call_id,
                "content": "",
                "error": a.error,
            }
            for a in answers
            if a.error is not None
        ]
        return cls(*threads.pop(), options, resume=resume, messages=failures)

    def feed(self, data: bytes) -> list[JsonObject]:
        events = [jsonvalue.loads(frame) for frame in self._decoder.feed(data)]
        self.run.events += events
        for event in events:
            self._on_event(event)
        return events

    def check_ended(self) -> None:
        if not self.run.events or self.run.events[-1]["type"] not in ("RUN_FINISHED", "RUN_ERROR"):
            raise ClientError(
                "disconnected", "The stream ended early. Restore the thread to see the rest.", run=self.run
            )

    def conclude(self, thread: httpx.Response) -> Run:
        """`thread` is the thread route's response, which also knows the pauses that are not interrupts."""
        if thread.is_success:
            stored = json_of(thread)
            self.run.pauses = [Pause.from_json(pause) for pause in stored["pauses"]]
            self.run.messages, self.run.state = stored["messages"], stored["state"]
        last = self.run.events[-1]
        if last["type"] == "RUN_ERROR":
            raise ClientError(last.get("code", "internal"), last["message"], run=self.run)
        if thread.status_code != 404:
            json_of(thread)
        return self.run
