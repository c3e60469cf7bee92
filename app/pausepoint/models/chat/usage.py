"""A provider's token counts in AG-UI's accounting."""

from pausepoint.jsonvalue import Json, JsonObject

_MAX_SAFE_INTEGER = 2**53 - 1


def token_usage(frame: JsonObject, model: str, provider: str | None) -> JsonObject | None:
    """Only what the frame reports, or what follows from it by arithmetic."""
    usage = frame["usage"]
    inputs, outputs = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    total = _count(usage, "total_tokens")
    if inputs is not None and outputs is not None:
        # Gemini leaves reasoning out of the completion but not out of the total; AG-UI counts it as output.
        outputs = max(outputs, (total or 0) - inputs)
        total = min(inputs + outputs, _MAX_SAFE_INTEGER)
    counts = {
        "inputTokens": inputs,
        "outputTokens": outputs,
        "totalTokens": total,
        "reasoningTokens": _count(usage, "completion_tokens_details", "reasoning_tokens"),
        "cachedInputTokens": _count(usage, "prompt_tokens_details", "cached_tokens"),
        "cacheWriteInputTokens": _count(usage, "prompt_tokens_details", "cache_write_tokens"),
    }
    if all(count is None for count in counts.values()):
        return None
    served_by = frame.get("model")
    labels = {"provider": provider, "model": served_by if served_by and type(served_by) is str else model}
    return {name: value for name, value in {**labels, **counts}.items() if value is not None}


def _count(value: Json, *path: str) -> int | None:
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value if type(value) is int and 0 <= value <= _MAX_SAFE_INTEGER else None
