"""The requests that `pausepoint reconcile` makes."""

from urllib.parse import quote

from pausepoint.audit.lost import Proof
from pausepoint.client import Client
from pausepoint.client.routes import Request
from pausepoint.jsonvalue import Json, JsonObject

_RESTORES = "/api/admin/restores"


class Server:
    def __init__(self, client: Client) -> None:
        self._client = client

    def restores(self) -> tuple[dict[str, JsonObject], str | None]:
        """Each agent's latest restore, and the server's public key."""
        listed = self._send("GET", _RESTORES)
        return {restore["agent"]: restore for restore in listed["restores"]}, listed["key"]

    def in_doubt(self, restores: dict[str, JsonObject]) -> list[JsonObject]:
        """These agents' pauses that a restore found open, and their unknown calls from before it. Oldest first."""
        pauses: list[JsonObject] = []
        query = {"status": "open,unknown", "limit": "200"}
        while True:
            page = self._send("GET", "/api/admin/pauses", query)
            pauses += (
                pause
                for pause in page["pauses"]
                if pause["agent"] in restores
                and ("restoredAt" in pause or pause["createdAt"] < restores[pause["agent"]]["at"])
            )
            if page["next"] is None:
                return pauses[::-1]
            query["cursor"] = page["next"]

    def admins_halts(self, agent: str) -> set[str | None]:
        """The tools that admins have halted, with None for the whole agent."""
        halts = self._client.halts()
        return {halt.get("tool") for halt in halts if halt["agent"] == agent and not halt.get("restored")}

    def halt(self, agent: str, tool: str | None, reason: str) -> None:
        self._send("PUT", f"/api/agents/{quote(agent, safe='')}/halt", body={"reason": reason, "tool": tool})

    def record_export(self, agent: str, count: int, head: str) -> None:
        self._send("POST", f"{_RESTORES}/exports", body={"agent": agent, "count": count, "head": head})

    def record_proof(self, pause_id: str, proof: Proof) -> str:
        """Returns the call's new status."""
        return str(self._send("POST", f"{_RESTORES}/pauses/{pause_id}", body=proof._asdict())["status"])

    def lift(self, agent: str | None) -> None:
        self._send("DELETE", f"{_RESTORES}/halt", {"agent": agent} if agent else None)

    def _send(self, method: str, path: str, query: dict[str, str] | None = None, body: Json = None) -> Json:
        return self._client._request(Request(method, path, lambda given: given, query, body, slow=True))
