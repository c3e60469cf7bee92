"""A scripted AG-UI server, and the events to script it with."""

import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

YES, NO = {"approved": True}, {"approved": False}
ARGUMENTS = {"order": "A1", "amount": 10}
APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


def event(kind, **fields):
    return {"type": kind, **fields}


def text(words, message_id="m1"):
    return [
        event("TEXT_MESSAGE_START", messageId=message_id, role="assistant"),
        event("TEXT_MESSAGE_CONTENT", messageId=message_id, delta=words),
        event("TEXT_MESSAGE_END", messageId=message_id),
    ]


def call(name="refund", arguments=ARGUMENTS, call_id="c1", parent="m0"):
    return [
        event("TOOL_CALL_START", toolCallId=call_id, toolCallName=name, parentMessageId=parent),
        event(
            "TOOL_CALL_ARGS",
            toolCallId=call_id,
            delta=arguments if isinstance(arguments, str) else json.dumps(arguments),
        ),
        event("TOOL_CALL_END", toolCallId=call_id),
    ]


def result(content="Refunded", call_id="c1"):
    return event("TOOL_CALL_RESULT", messageId=f"r-{call_id}", toolCallId=call_id, content=content)


def interrupt(schema=APPROVAL, **fields):
    return {"id": "i1", "reason": "tool_call", "toolCallId": "c1", "responseSchema": schema, **fields}


def finished(*interrupts, **fields):
    outcome = {"outcome": {"type": "interrupt", "interrupts": interrupts}} if interrupts else {}
    return event("RUN_FINISHED", threadId="t", runId="r", **outcome | fields)


ASKS = [*call(), finished(interrupt())]
REFUNDS = [result(), *text("Done"), finished()]


class Upstream:
    """Each run is an HTTP status, or a list of events, raw bytes and `threading.Event`s to wait for."""

    def __init__(self):
        self.requests = []
        self.headers = []
        self._runs = deque()
        self._gates = []
        self._port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for gate in self._gates:
            gate.set()
        self.stop()

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}/agui"

    @property
    def resumes(self):
        return [entry for request in self.requests for entry in request.get("resume", ())]

    def will(self, *runs):
        """After these it says "Hello"."""
        self._runs += runs

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    def start(self):
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):
                    upstream._answer(self)

            def do_GET(self):
                upstream.requests.append({"fetched": self.path})
                self.send_error(404)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, http):
        self.requests.append(json.loads(http.rfile.read(int(http.headers["content-length"]))))
        self.headers.append(http.headers)
        run = self._runs.popleft() if self._runs else [*text("Hello"), finished()]
        http.send_response(run if isinstance(run, int) else 200)
        http.send_header("content-type", "text/event-stream")
        http.send_header("location", self.url)
        http.end_headers()
        for item in () if isinstance(run, int) else [event("RUN_STARTED", threadId="t", runId="r"), *run]:
            if isinstance(item, threading.Event):
                item.wait()
            else:
                http.wfile.write(
                    item if isinstance(item, bytes) else f"data: {json.dumps(item)}\r\n\r\n".encode()
                )
