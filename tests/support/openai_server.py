"""A scriptable OpenAI-compatible server on loopback.

    with OpenAIServer() as server:
        server.queue(calls(("send_email", {"to": "ada@example.com"})), failure(500), text("Sent."))
        model = OpenAIModel("test", base_url=server.url)
        ...
        assert server.requests[0].messages[-1]["role"] == "user"

It runs on threads, so sync tests, async tests and other processes can all use it.
"""

import json
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


@dataclass
class Reply:
    """Each step is bytes to send, seconds to sleep, or a `threading.Event` to wait for."""

    steps: list = field(default_factory=list)
    # None closes the connection without an answer.
    status: int | None = 200
    headers: dict = field(default_factory=dict)
    # Close the connection after the last step, without ending the body.
    cut: bool = False


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    # Equal for requests that shared a connection.
    peer: tuple
    # Set if the client hangs up before the reply has ended.
    aborted: threading.Event = field(default_factory=threading.Event)

    @property
    def messages(self):
        return self.body["messages"]


def event(value):
    return b"data: " + json.dumps(value, ensure_ascii=False).encode() + b"\n\n"


def delta(finish_reason=None, **fields):
    return event({"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]})


def call_delta(name=None, arguments=None, **fields):
    function = {key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None}
    return delta(tool_calls=[{**fields, "function": function}])


def ending(finish_reason="stop", usage=USAGE):
    return delta(finish_reason) + (event({"choices": [], "usage": usage}) if usage else b"") + DONE


def raw(*steps, cut=False):
    return Reply(list(steps), cut=cut)


def text(*tokens, reasoning=None, usage=USAGE):
    """Tokens may have sleeps and events between them."""
    thinking = [delta(reasoning_content=reasoning)] if reasoning else []
    steps = [delta(content=token) if isinstance(token, str) else token for token in tokens]
    return raw(*thinking, *steps, ending("stop", usage))


def calls(*named_arguments, usage=USAGE):
    """Each call is (name, arguments). Arguments that are a string are sent as they are."""
    steps = []
    for index, (name, arguments) in enumerate(named_arguments):
        encoded = arguments if isinstance(arguments, str) else json.dumps(arguments)
        steps.append(call_delta(name, "", index=index, id=f"call_{index}", type="function"))
        steps.append(call_delta(arguments=encoded, index=index))
    return raw(*steps, ending("tool_calls", usage))


def failure(status, message="Scripted failure", headers=None):
    body = json.dumps({"error": {"message": message}}).encode()
    return Reply([body], status, {"Content-Type": "application/json", **(headers or {})})


def hang_up():
    return Reply(status=None)


class OpenAIServer:
    """Answers from its queue, then with `respond(request)` if there is one."""

    def __init__(self, respond=None, *, tls=None):
        self.respond = respond
        self.requests = []
        self._replies = deque()
        self._http = _HttpServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self._http.connections = set()
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}/v1"

    def queue(self, *replies):
        """Bytes stand for a whole stream, and a string for a text response."""
        self._replies.extend(replies)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def reply_to(self, request):
        self.requests.append(request)
        try:
            reply = self._replies.popleft()
        except IndexError:
            reply = self.respond(request) if self.respond else failure(400, "The script has no reply left")
        if isinstance(reply, str):
            return text(reply)
        return raw(reply) if isinstance(reply, bytes) else reply


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def server_bind(self):
        # The base class looks up its own host name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, body, self.client_address)
        reply = self.server.script.reply_to(request)
        self.close_connection = reply.status is None or reply.cut
        try:
            if reply.status is not None:
                self._send(reply)
        except OSError:
            request.aborted.set()
            self.close_connection = True

    def _send(self, reply):
        self.send_response(reply.status)
        for name, value in {"Content-Type": "text/event-stream", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for position, step in enumerate(reply.steps, 1):
            if isinstance(step, threading.Event):
                self._wait_for(step)
            elif not isinstance(step, bytes):
                time.sleep(step)
            elif step:
                chunk = b"%x\r\n%s\r\n" % (len(step), step)
                # One write, so that a client which has the last event has a free connection too.
                if position == len(reply.steps) and not reply.cut:
                    self.wfile.write(chunk + b"0\r\n\r\n")
                    return
                self.wfile.write(chunk)
        if not reply.cut:
            self.wfile.write(b"0\r\n\r\n")

    def _wait_for(self, gate):
        watcher = select.poll()
        watcher.register(self.connection, select.POLLIN)
        while not gate.wait(0.01):
            # A client sends nothing during a response, so a readable socket has been closed.
            if watcher.poll(0):
                raise ConnectionAbortedError

    def log_message(self, *_):
        pass
