"""Another AG-UI server as an engine."""

from pausepoint.engines.remote.agent import RemoteAgent

__all__ = ["RemoteAgent"]
