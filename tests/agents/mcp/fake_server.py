"""An MCP server that can misbehave. It needs no SDK, so it starts at once.

`python fake_server.py FOLDER [PORT]` speaks over stdio, or over streamable HTTP if given a port. It reads its tools
from FOLDER/tools.json at each request and never announces a change. A call's `act` argument says how to answer it.
"""

import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
SESSION = str(os.getpid())


class Written(float):
    def __init__(self, text):
        self.text = text


def note(file, value):
    with (FOLDER / file).open("a") as log:
        log.write(json.dumps(value) + "\n")


def wait_while(file):
    while (FOLDER / file).exists():
        time.sleep(0.02)


def answer(message):
    params = message.get("params") or {}
    match message["method"]:
        case "initialize":
            about = {"name": "fake", "version": "1"}
            return {
                "result": {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": about,
                }
            }
        case "tools/list":
            wait_while(f"deaf-{SESSION}")
            if (FOLDER / "pages.json").exists():
                return json.loads((FOLDER / "pages.json").read_text())[params.get("cursor", "first")]
            tools, page = json.loads((FOLDER / "tools.json").read_text()), int(params.get("cursor", 0))
            more = {"nextCursor": str(page + 2)} if page + 2 < len(tools) else {}
            return {"result": {"tools": tools[page : page + 2], **more}}
        case "tools/call":
            note("calls.jsonl", [params["name"], params["arguments"]])
            act = params["arguments"].get("act") or {}
            if act.get("die"):
                os._exit(1)
            wait_while("hold")
            if act.get("echo") or act.get("cut"):
                text = params["arguments"]["amount"].text if act.get("echo") else "\ude00😀 \\ud83d \ud83d"
                return {"result": {"content": [{"type": "text", "text": text}]}}
            return act.get("answer") or {"result": {"content": [{"type": "text", "text": "done"}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def reply_to(message):
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer(message)}) + "\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])), parse_float=Written)
        note("headers.jsonl", {name.lower(): value for name, value in self.headers.items()})
        if self.path.startswith("/locked"):
            return self.send(401)
        if self.headers.get("mcp-session-id", SESSION) != SESSION:
            return self.send(404)
        if "id" not in message:
            return self.send(202)
        reply = reply_to(message)
        act = (message.get("params") or {}).get("arguments", {}).get("act") or {}
        return self.send(act["status"]) if "status" in act else self.send(200, reply)

    def do_GET(self):
        self.send(405)

    do_DELETE = do_GET

    def send(self, status, body=""):
        self.send_response(status)
        headers = {"content-type": "application/json", "mcp-session-id": SESSION, "location": self.path}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def serve_stdio():
    for line in sys.stdin:
        if "id" in (message := json.loads(line, parse_float=Written)):
            threading.Thread(target=lambda m=message: os.write(1, reply_to(m).encode()), daemon=True).start()


if (FOLDER / "broken").exists():
    sys.exit(1)
http = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler) if sys.argv[2:] else None
note("starts.jsonl", {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
http.serve_forever() if http else serve_stdio()
