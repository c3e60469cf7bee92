"""AG2 conversations. Only `pair` imports AG2, and only once it is used: the rest reads it structurally."""

from pausepoint.engines.ag2.agent import AG2Agent

__all__ = ["AG2Agent"]
