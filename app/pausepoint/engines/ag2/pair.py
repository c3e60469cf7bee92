"""The two AG2 agents of one run: building them, putting them where a checkpoint left off, and one reply."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from pausepoint import jsonvalue
from pausepoint.agents import calling
from pausepoint.engines.ag2.seat import Asked, Conversable, Seat, needs_async
from pausepoint.errors import ConfigurationError, ModelError, PausepointError
from pausepoint.jsonvalue import Json, JsonObject

log = logging.getLogger(__name__)

Build = Callable[[], Sequence[Conversable]]

# The agent that speaks for the person, and the one that it talks to.
PROXY, ASSISTANT = 0, 1


class CannotResume(PausepointError):
    """The conversation holds something that a checkpoint cannot."""


class _AskedOutsideTurn(BaseException):
    """Something read AG2's console. Like `Asked`, it must get past AG2's `except Exception`."""


class _NoConsole:
    """Keeps AG2 from printing to the server's terminal, or reading from it."""

    def print(self, *_: Any, **__: Any) -> None:
        return

    def send(self, _: Any) -> None:
        return

    def input(self, *_: Any, **__: Any) -> NoReturn:
        raise _AskedOutsideTurn


class Pair:
    """Both agents of a chat, each with a `Seat` that catches its questions to a person."""

    def __init__(self, build: Build) -> None:
        """This blocks: it imports AG2, and runs the user's code."""
        from autogen import GroupChatManager

        agents = build()
        if not isinstance(agents, tuple | list) or len(agents) != 2:
            raise ConfigurationError(
                "build() must return two AG2 agents: the user's proxy, then the assistant."
            )
        if any(isinstance(agent, GroupChatManager) for agent in agents):
            raise CannotResume(
                "A group chat cannot be served: its manager runs the whole chat within one reply, so a turn "
                "could not be resumed. Serve two agents, or run it in a script with pausepoint.ag2.record_turns."
            )
        self.seats = [Seat(agent) for agent in agents]

    def history(self, side: int) -> list[JsonObject]:
        history: list[JsonObject] = self.agent(side).chat_messages[self.agent(1 - side)]
        return history

    def agent(self, side: int) -> Conversable:
        return self.seats[side].agent

    def save(self) -> list[JsonObject]:
        sides = [
            {
                "messages": self.history(side),
                "auto_replies": self.agent(side)._consecutive_auto_reply_counter[self.agent(1 - side)],
                "context": self.agent(side).context_variables.to_dict(),
            }
            for side in (PROXY, ASSISTANT)
        ]
        try:
            return list(jsonvalue.plain(sides))
        except ValueError as error:
            raise CannotResume(
                f"AG2's messages and context variables must be JSON to be kept: {error}."
            ) from None

    def restore(self, sides: list[JsonObject]) -> None:
        for side, saved in enumerate(jsonvalue.copy(sides)):
            agent = self.agent(side)
            self.history(side)[:] = saved["messages"]
            agent._consecutive_auto_reply_counter[self.agent(1 - side)] = saved["auto_replies"]
            agent.context_variables.clear()
            agent.context_variables.update(saved["context"])

    async def send(self, side: int, message: Json) -> None:
        """Add to both histories, and ask for no reply."""
        send, peer = self.agent(side).send, self.agent(1 - side)
        await _off_the_loop(lambda: send(message, peer, request_reply=False, silent=True))

    async def reply(self, side: int, options: dict[str, Any] | None = None) -> Any:
        """The agent's next message, None if it ends the chat, or `Asked`."""
        agent = self.agent(side)
        given = options or {"sender": self.agent(1 - side)}

        def generate() -> Any:
            if needs_async(agent):
                return asyncio.run(agent.a_generate_reply(**given))
            # Its own way to run an async tool starts a thread that would print to the console.
            agent._run_async_in_thread = asyncio.run
            # Preferred, since only AG2's sync path applies an agent's safeguards to its tools.
            return agent.generate_reply(**given)

        return await _off_the_loop(generate)


async def _off_the_loop(work: Callable[[], Any]) -> Any:
    """Even AG2's async path calls sync tools and reply functions directly, so all of it gets a thread."""

    def guarded() -> Any:
        from autogen.io import IOStream

        try:
            with IOStream.set_default(_NoConsole()):
                return work()
        except Asked as asked:
            return asked
        except _AskedOutsideTurn:
            raise CannotResume(
                "An AG2 tool, reply function or nested chat asked for input. Only the turns of the two agents "
                "themselves can be paused and resumed."
            ) from None
        except Exception as error:
            # Its text may hold anything, a provider's key included.
            log.exception("an AG2 agent raised")
            raise ModelError(
                f"An AG2 agent raised {type(error).__name__}; the server's log has more."
            ) from None

    return await calling.call(guarded)
