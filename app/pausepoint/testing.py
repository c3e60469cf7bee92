"""Helpers for testing your own agents: a scripted model, and a real server on a free port."""

import asyncio
import copy
import inspect
import socket
import tempfile
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeAlias

import uvicorn
from starlette.types import ASGIApp

from pausepoint.agents.agent import Agent, BaseAgent
from pausepoint.client import Client
from pausepoint.errors import ModelError
from pausepoint.http.app import create_app
from pausepoint.models.protocol import Chunk, Model, Prompt, Reasoning
from pausepoint.models.replies import Reply, ToolCall, call, chunks_of
from pausepoint.settings import Settings

__all__ = ["Reasoning", "ScriptedModel", "ToolCall", "call", "serve", "serve_app"]

Line: TypeAlias = Reply | Exception | Callable[[Prompt], Reply | Awaitable[Reply]]


class ScriptedModel:
    """Gives its responses in order, and keeps the prompts that it got.

    A response is text, a `call(...)`, a list of those, an exception to raise, or a function of the prompt.
    `then` is given again and again once the others are used up.
    """

    def __init__(self, *responses: Line, then: Line | None = None) -> None:
        self.responses = deque(responses)
        self.prompts: list[Prompt] = []
        self._then = ModelError("The scripted model has no response left.") if then is None else then

    async def stream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        self.prompts.append(prompt)
        line = self.responses.popleft() if self.responses else self._then
        if isinstance(line, Exception):
            raise line
        reply = line(prompt) if callable(line) else line
        for chunk in chunks_of(await reply if inspect.isawaitable(reply) else reply):
            yield chunk


@contextmanager
def serve(*agents: BaseAgent, model: Model | None = None, **settings: Any) -> Iterator[Client]:
    """Serve agents on a new database, and give a client for the first.

    `model` stands in for the agents' own. `settings` are fields of `Settings`; the environment is not read.
    """
    with tempfile.TemporaryDirectory() as folder:
        chosen: dict[str, Any] = {
            "database_url": f"sqlite:///{folder}/pausepoint.db",
            "drain_seconds": 1,
        } | settings
        app = create_app([_with_model(agent, model) for agent in agents], _GivenSettings(**chosen))
        with serve_app(app) as url, Client(url, agents[0].name) as client:
            yield client


@contextmanager
def serve_app(app: ASGIApp) -> Iterator[str]:
    """Run any ASGI app in a thread, on a real socket, and give its URL."""
    started: Future[None] = Future()

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            started.set_result(None)

    async def run(listening: socket.socket) -> None:
        try:
            await server.serve([listening])
        except BaseException as error:
            if not started.done():
                started.set_exception(
                    RuntimeError(f"The server did not start; its log says why. ({error!r})")
                )

    server = Server(
        uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1)
    )
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        thread = threading.Thread(target=asyncio.run, args=(run(listening),), daemon=True)
        thread.start()
        started.result()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


class _GivenSettings(Settings):
    @classmethod
    def settings_customise_sources(
        cls, settings_cls: Any, init_settings: Any, *_: Any, **__: Any
    ) -> tuple[Any, ...]:
        return (init_settings,)


def _with_model(agent: BaseAgent, model: Model | None) -> Any:
    if model is None or not isinstance(agent, Agent):
        return agent
    clone = copy.copy(agent)
    clone.model = model
    clone.members = {name: _with_model(member, model) for name, member in agent.members.items()}
    return clone
