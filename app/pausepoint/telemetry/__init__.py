"""Logs and spans. They carry ids, never the text of a conversation."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import Context, ContextVar
from datetime import UTC, datetime

from opentelemetry import context as otel_context
from opentelemetry import trace

# The agent, thread and run that the current task works for. It is empty in a request of ours, outside any run.
log_fields: ContextVar[Mapping[str, object] | None] = ContextVar("pausepoint_log_fields", default=None)
_encode = json.JSONEncoder(default=str).encode


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {**(log_fields.get() or {}), **getattr(record, "fields", {})}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info or record.exc_text:
            line["exception"] = self.formatException(record.exc_info) if record.exc_info else record.exc_text
        return _encode(line)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Values are quoted as JSON, so that a thread id cannot forge a line or move the cursor.
        fields = "".join(f" {name}={_encode(value)}" for name, value in _fields(record).items())
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():<7} {record.message}{fields}"


def configure_logging(style: str | None, level: str) -> None:
    """For `pausepoint serve`, which owns its process. Unless told, text at a terminal and JSON elsewhere."""
    # Neither format has these, and looking them up is much of the cost of a line.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    # The way that the logging HOWTO gives to skip the search for each line's caller.
    logging._srcfile = None
    handler = logging.StreamHandler()
    as_text = style == "text" or (style is None and sys.stderr.isatty())
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("pausepoint").setLevel(level.upper())


def trace_only_context(*, traced: bool = True) -> Context:
    """An empty context for a new task, in which spans and log lines still belong to the current request."""
    context = Context()
    if traced:
        context.run(log_fields.set, log_fields.get())
        if (current := trace.get_current_span()).get_span_context().is_valid:
            context.run(otel_context.attach, trace.set_span_in_context(current, otel_context.Context()))
    return context


def span(name: str, attributes: Mapping[str, str]) -> AbstractContextManager[None]:
    """An OpenTelemetry span, if an SDK is configured."""
    configured = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    return _span(name, attributes) if configured else nullcontext()


@contextmanager
def _span(name: str, attributes: Mapping[str, str]) -> Iterator[None]:
    tracer = trace.get_tracer("pausepoint")
    # An exception's message may quote a conversation, so only its type is kept.
    with tracer.start_as_current_span(
        name, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield
        except Exception as error:
            current.set_attribute("error.type", type(error).__name__)
            current.set_status(trace.StatusCode.ERROR)
            raise
