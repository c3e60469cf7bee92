"""An MCP client that is only JSON-RPC over HTTP, so that tests see exactly what is sent."""

import json
import uuid

import pytest

from pausepoint import Toolbox, jsonvalue, tool

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
CURRENT = "2026-07-28"

both_eras = pytest.mark.parametrize("version", [CURRENT, "2025-06-18"])


def till(paid, *more, **options):
    @tool(requires_confirmation=True, **options)
    def pay(amount: int) -> dict:
        """Pay out."""
        paid.append(amount)
        return {"paid": amount}

    return Toolbox("till", [pay, *more], description="The till.")


def envelope(capabilities=None):
    return {
        "io.modelcontextprotocol/protocolVersion": CURRENT,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
        "io.modelcontextprotocol/clientInfo": {"name": "Wire", "version": "1.2"},
    }


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def about(result):
    return result["_meta"]["pausepoint/call"]


def answer(http, result, **payload):
    body = {"status": "resolved", "payload": {"approved": True} | payload}
    return http.post(f"/api/pauses/{about(result)['pauseId']}/answer", json=body).raise_for_status()


class Wire:
    def __init__(self, http, version=CURRENT, capabilities=None, toolbox="till"):
        self.http = http
        self.notifications = []
        self.next_id = None
        self.headers = {"accept": "application/json, text/event-stream", "mcp-protocol-version": version}
        self._envelope = envelope(capabilities) if version == CURRENT else {}
        self._path = f"/{toolbox}/mcp"

    def post(self, method, meta=None, **params):
        params["_meta"] = self._envelope | (meta or {})
        name = params.get("name") or params.get("taskId")
        routing = {"mcp-method": method} | ({"mcp-name": name} if name else {}) if self._envelope else {}
        message = {
            "jsonrpc": "2.0",
            "id": self.next_id or uuid.uuid4().hex,
            "method": method,
            "params": params,
        }
        headers = self.headers | routing | {"content-type": "application/json"}
        return self.http.post(self._path, content=jsonvalue.encode(message), headers=headers)

    def send(self, method, meta=None, **params):
        """The answer's result, or else its error."""
        response = self.post(method, meta, **params)
        events = [line[5:] for line in response.text.splitlines() if line.startswith("data:")]
        *self.notifications, last = map(json.loads, events or [response.text])
        return last["result"] if "result" in last else last["error"]

    def call(self, name, meta=None, **arguments):
        return self.send("tools/call", meta, name=name, arguments=arguments)

    def fetch(self, result, wait=30):
        return self.call("pausepoint_result", id=about(result)["id"], wait=wait)
