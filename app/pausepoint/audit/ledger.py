"""Writing records, in the transaction that makes them true: no record, no execution."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pydantic import SecretStr
from sqlalchemy import Connection

from pausepoint.audit import canonical, names
from pausepoint.audit.keys import SigningKey
from pausepoint.audit.requests import Request, requests_for
from pausepoint.errors import ConfigurationError
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses.thread import ThreadKey, Transition
from pausepoint.store import chap
from pausepoint.store.chap import INDEX, Creator

if TYPE_CHECKING:
    from pausepoint.audit.workspace import Slice

PROFILES = ["core/1.0", "review/1.0", "control/1.0"]
SIGNED_PROFILE = "security-signed/1.0"

_COLLECTIONS = ("members", "tasks", INDEX)


class RecordRefused(RuntimeError):
    """The coordinator refused a request. That is a fault in the server, and the transaction rolls back."""


class Ledger:
    """Holds nothing but the key, so any thread may use it."""

    def __init__(self, signing_key: SecretStr | None = None) -> None:
        self._key = None if signing_key is None else SigningKey(signing_key.get_secret_value())
        self.public_key = self._key.public if self._key else None
        # Whichever envelope is the first under a key carries it, so a log can be checked in one pass.
        self._announcement: JsonObject = {"jwks": {"keys": [self._key.public.jwk]}} if self._key else {}

    def check(self, connection: Connection, agent_names: Iterable[str]) -> None:
        """At start: reserve the agents' workspaces, and bring in a new key or refuse to run without one."""
        # In one order, since replicas start together.
        for agent in sorted(agent_names):
            _reserve(connection, agent)
            if chap.meta(connection, names.workspace(agent)):
                workspace = _load(connection, agent, [], chap.now(connection))
                self._settle_key(workspace, agent)
                workspace.save(connection)

    def record(
        self, connection: Connection, key: ThreadKey, transitions: Sequence[Transition], now: float
    ) -> None:
        """Append what these transitions record. The caller has locked the thread."""
        requests = [request for transition in transitions for request in requests_for(key, transition)]
        if not requests:
            return
        workspace = _load(connection, key.agent, requests, now)
        if workspace.state is None:
            _reserve(connection, key.agent)
            params = {"profiles": PROFILES, **self._announcement}
            self._send(workspace, Request("workspace.create", names.SERVICE, params))
        self._settle_key(workspace, key.agent)
        for request in requests:
            self._join(workspace, request.sender)
            if request.addressee:
                self._join(workspace, request.addressee)
            workspace.index.setdefault(request.params["call_id"], []).append(workspace.count)
            self._send(workspace, request)
        workspace.save(connection)

    def _settle_key(self, workspace: Slice, agent: str) -> None:
        """A log's key is the one that the service last joined with. It may be replaced, never removed."""
        service = workspace.member(names.SERVICE)
        current = service.keys[0].kid if service and service.keys else None
        wanted = self._key.public.id if self._key else None
        if service and current == wanted:
            return
        retired = service.capabilities["retired_keys"] if service and service.capabilities else []
        if current and (wanted is None or wanted in retired):
            problem = f"holds key {wanted}, which that one replaced" if wanted else "is not set"
            raise ConfigurationError(
                f'The records of "{agent}" are signed with key {current}, and PAUSEPOINT_SIGNING_KEY '
                f"{problem}. Set it to that key or, if that is lost, to a new one from `pausepoint keygen`."
            )
        details: JsonObject = {"role": "admin"}
        if current:
            details["capabilities"] = {"retired_keys": [*retired, current]}
        self._join(workspace, names.SERVICE, details)
        if wanted and not current:
            profiles = {"profiles": [*PROFILES, SIGNED_PROFILE]}
            self._send(workspace, Request("workspace.set_profiles", names.SERVICE, profiles))

    def _join(self, workspace: Slice, participant: str, details: JsonObject | None = None) -> None:
        member = workspace.member(participant)
        if member and (self._key is None or any(key.kid == self._key.public.id for key in member.keys)):
            return
        if member:
            # CHAP takes keys only at a first join, and its rotation needs the old key, which may be lost.
            self._send(workspace, Request("participant.leave", participant, self._announcement))
        params = {"type": participant.partition(":")[0], **(details or {}), **self._announcement}
        self._send(workspace, Request("participant.join", participant, params))

    def _send(self, workspace: Slice, request: Request) -> None:
        params = {"workspace": workspace.id, "from": request.sender, "ts": workspace.now, **request.params}
        envelope = {"jsonrpc": "2.0", "id": new_id("")[1:], "method": request.method, "params": params}
        if self._key:
            # Unless it names its place, a signed envelope could be dropped or moved and the chain redone.
            params["prev_hash"] = workspace.head
            envelope["sig"] = self._key.sign(canonical.encode(envelope))
        response = workspace.dispatch(envelope, new_task_id=params.get("new_task_id"))
        if "error" in response:
            raise RecordRefused(f"CHAP refused {request.method}: {response['error']['message']}")


def _load(connection: Connection, agent: str, requests: Sequence[Request], now: float) -> Slice:
    from pausepoint.audit.workspace import Slice

    ids = {names.SERVICE}
    for _, sender, params, addressee in requests:
        ids.update((sender, addressee or sender, params["call_id"], params.get("task_id", sender)))
    workspace_id = names.workspace(agent)
    meta = chap.lock(connection, workspace_id)
    return Slice(workspace_id, meta, chap.objects(connection, workspace_id, _COLLECTIONS, list(ids)), now)


def _reserve(connection: Connection, agent: str) -> None:
    workspace_id = names.workspace(agent)
    if not chap.reserve(connection, workspace_id, Creator(agent, is_agent=True)).is_agent:
        raise ConfigurationError(
            f'The agent "{agent}" needs the workspace {workspace_id}, which another program has made through '
            "POST /chap. Give the agent another name."
        )
