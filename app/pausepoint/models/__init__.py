"""Language models, behind one protocol."""

from pausepoint.models.offline import OfflineModel, Rule, latest_results
from pausepoint.models.protocol import (
    CallArguments,
    CallFields,
    CallStart,
    Chunk,
    Model,
    Notice,
    Prompt,
    Reasoning,
    Text,
    ToolSpec,
    Truncated,
    Usage,
)
from pausepoint.models.replies import Reply, ToolCall, call

__all__ = [
    "CallArguments",
    "CallFields",
    "CallStart",
    "Chunk",
    "Model",
    "Notice",
    "OfflineModel",
    "Prompt",
    "Reasoning",
    "Reply",
    "Rule",
    "Text",
    "ToolCall",
    "ToolSpec",
    "Truncated",
    "Usage",
    "call",
    "latest_results",
]
