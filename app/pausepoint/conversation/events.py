"""What a run publishes. It knows nothing of who listens, or in which protocol."""

from dataclasses import dataclass
from typing import Protocol, TypeAlias

from pausepoint.conversation.thread import Thread
from pausepoint.engines.protocol import Delta
from pausepoint.errors import PausepointError


@dataclass(frozen=True, slots=True)
class Committed:
    """The thread as the run has just stored it. New calls and results are read from this, never sooner."""

    thread: Thread


@dataclass(frozen=True, slots=True)
class Ended:
    """The last event of every run."""

    thread: Thread
    # A newer message or the cancel route stopped it.
    stopped: bool = False
    error: PausepointError | None = None


# A delta comes from the engine as it happens, or from a running tool.
RunEvent: TypeAlias = Delta | Committed | Ended


class Subscriber(Protocol):
    """Gets a run's events in order. The run never waits for it."""

    @property
    def attended(self) -> bool:
        """Whether the owner's client is reading. If none is, its next request is told what it missed."""
        ...

    def receive(self, event: RunEvent) -> None: ...
