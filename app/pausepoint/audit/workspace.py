"""An agent's CHAP workspace while a transaction appends to it.

Beside its entries, a workspace keeps the members and tasks that they add up to. The official coordinator would
work those out, at several times the cost and while the workspace is locked. So the few methods that agents use
are applied here, to objects in the coordinator's stored form. The tests replay whole logs through a stock
coordinator, and compare both the head and the objects.
"""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection

from pausepoint import jsonvalue
from pausepoint.audit import canonical
from pausepoint.audit.keys import SigningKey
from pausepoint.core.views import timestamp
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject
from pausepoint.store import chap
from pausepoint.store.chap import INDEX, Meta, ObjectKey

# The coordinator's limits on one envelope.
MAX_BYTES = 1 << 20
_MAX_DEPTH = 64


class RecordRefused(RuntimeError):
    """A request that CHAP does not allow. That is a fault in the server, and the transaction rolls back."""


class Workspace:
    """Locks the workspace, and loads only the members, tasks and index rows that have one of `ids`."""

    def __init__(self, connection: Connection, workspace_id: str, ids: Collection[str], now: float) -> None:
        meta, self._loaded = chap.lock(connection, workspace_id, ("members", "tasks", INDEX), ids)
        self.id = workspace_id
        self.count = meta.entry_count
        # `now` was read before the wait for the lock, and a log's times must not go back.
        self._now = max(timestamp(now), meta.updated_at)
        # A log's only numbers are integers, so there are no digits to keep.
        self._meta: JsonObject = jsonvalue.loads(meta.data, exact=False)
        self._entries: list[str] = []
        self._objects = defaultdict[str, JsonObject](dict)
        for key, data in self._loaded.items():
            self._objects[key.collection][key.id] = jsonvalue.loads(data, exact=False)
        self.members = self._objects["members"]
        self._tasks = self._objects["tasks"]

    def append(self, method: str, params: JsonObject, key: SigningKey | None) -> None:
        """Add one entry, and list it in the index under the call or the action that it is about."""
        head = self._meta.get("chain_head", canonical.ZERO_HASH)
        params = {"workspace": self.id, "ts": self._now, **params}
        if key:
            # Unless it names its place, a signed envelope could be dropped or moved and the chain redone.
            params["prev_hash"] = head
        envelope: JsonObject = {"jsonrpc": "2.0", "id": new_id("")[1:], "method": method, "params": params}
        content = canonical.encode(envelope)
        if key:
            envelope["sig"] = key.sign(content)
            # "sig" sorts last, so the signed envelope need not be encoded again.
            content = b'%s,"sig":"%s"}' % (content[:-1], envelope["sig"].encode())
        if len(content) > MAX_BYTES or jsonvalue.deeper_than(envelope, _MAX_DEPTH):
            raise RecordRefused(f"CHAP refuses {method}: the envelope is too large or too deep")
        self._apply(method, params, envelope["id"])
        if record_id := params.get("action_id") or params.get("call_id"):
            self._objects[INDEX].setdefault(record_id, []).append(self.count)
        entry = {"seq": self.count, "arrived": self._now, "envelope": envelope, "prev_hash": head}
        self._entries.append(jsonvalue.dumps(entry))
        self._meta["chain_head"] = canonical.sha256(content + head.encode())
        self.count += 1

    def save(self, connection: Connection) -> None:
        if not self._entries:
            return
        objects = {
            ObjectKey(collection, id_): jsonvalue.dumps(value)
            for collection, by_id in self._objects.items()
            for id_, value in by_id.items()
        }
        changed = {key: data for key, data in objects.items() if data != self._loaded.get(key)}
        meta = Meta(jsonvalue.dumps(self._meta), self.count, self._now)
        chap.append(connection, self.id, meta, self._entries, changed)

    def _apply(self, method: str, params: JsonObject, envelope_id: str) -> None:
        match method:
            case "task.create":
                self._create(params, params)
            case "task.update":
                self._move(self._task(params, "created", "in_progress"), params, "in_progress")
            case "task.complete":
                task = self._task(params, "created", "in_progress")
                task["output"] = params["output"]
                self._move(task, params, "completed")
            case "review.request":
                self._request_review(params)
            case "decide.approve" | "decide.reject":
                self._decide(params, method.removeprefix("decide."))
            case "decide.override":
                self._override(params, f"art_{envelope_id}")
            case "escalate.raise":
                self._escalate(params)
            case "control.cancel":
                task = self._task(params, "created", "in_progress", "review_requested")
                self._move(task, params, "cancelled", params["reason"])
            case "control.pause" | "control.resume":
                self.members[params["participant_uri"]]["paused"] = method == "control.pause"
            case "participant.join":
                self._join(params)
            case "participant.leave":
                # A member leaves only to join again under a new key, which rewrites its row.
                del self.members[params["from"]]
            case "workspace.create":
                self._meta = {"id": self.id, "created": self._now, "state": "active", "mode": "trial"}
                self._meta |= {"profiles": params["profiles"], "chain_enabled": True}
            case "workspace.set_profiles":
                self._meta["profiles"] = params["profiles"]
            case _:
                raise RecordRefused(f"an agent's log has no use for {method}")

    def _join(self, params: JsonObject) -> None:
        keys = params["jwks"]["keys"] if "jwks" in params else []
        self.members[params["from"]] = {
            "uri": params["from"],
            "type": params["type"],
            "role": params.get("role", "participant"),
            "joined": self._now,
            "capabilities": params.get("capabilities"),
            "keys": [{"jwk": jwk, "kid": jwk["kid"], "valid_from": self._now} for jwk in keys],
        }

    def _create(self, params: JsonObject, wanted: JsonObject, note: str | None = None) -> JsonObject:
        task = self._tasks[params["new_task_id"]] = {
            "id": params["new_task_id"],
            "kind": wanted["kind"],
            "assignee": wanted["assignee"],
            "delegator": params["from"],
            "input": wanted["input"],
            "created_at": self._now,
            "mode": "trial",
            "history": [],
        }
        self._move(task, params, "created", note)
        return task

    def _request_review(self, params: JsonObject) -> None:
        task = self._task(params, "created", "completed", "review_requested")
        if task["state"] == "review_requested":
            # The same request again adds a reviewer, and keeps the approvals so far.
            self._check_artefact(task, canonical.digest(params["artefact"]))
            if params["to"] not in task["review"]["requested_to"]:
                task["review"]["requested_to"].append(params["to"])
            task["updated_at"] = self._now
            return
        task["pending_artefact"] = params["artefact"]
        task["review"] = {
            "requested_at": self._now,
            "requested_to": [params["to"]],
            "rule": params.get("rule", "any_one_approves"),
            "deadline": params.get("deadline"),
            "decisions": [],
        }
        self._move(task, params, "review_requested")

    def _decide(self, params: JsonObject, kind: str) -> None:
        task = self._add_decision(params, kind, comment=params.get("comment"))
        review = task["review"]
        needed = int(review["rule"].partition(":")[2] or 1)
        if kind == "reject":
            self._move(task, params, "declined")
        elif len({decision["reviewer"] for decision in review["decisions"]}) < needed:
            self._move(task, params, "review_requested")
        else:
            task["output"] = task["pending_artefact"]
            self._move(task, params, "completed")

    def _override(self, params: JsonObject, artefact_id: str) -> None:
        from chap_coordinator import apply_json_patch

        task = self._add_decision(params, "override", override_artefact_id=artefact_id)
        task["output"] = apply_json_patch(task["pending_artefact"], params["diff"])
        self._objects["overrides"][artefact_id] = {
            "id": artefact_id,
            "task_id": task["id"],
            "reviewer": params["from"],
            "based_on_artefact": task["pending_artefact"],
            "result": task["output"],
            "tags": params.get("tags", []),
            "policy_refs": [],
            **{name: params[name] for name in ("diff", "rationale", "intent_preserved", "ts")},
        }
        self._move(task, params, "completed", "override applied")

    def _escalate(self, params: JsonObject) -> None:
        original = self._task({"task_id": params["original_task_id"]}, "created", "review_requested")
        successor = self._create(params, params["new_task"], f"escalated from {original['id']}")
        successor["supersedes"], original["superseded_by"] = original["id"], successor["id"]
        self._move(original, params, "escalated", f"-> {successor['id']}")

    def _add_decision(self, params: JsonObject, kind: str, **details: str | None) -> JsonObject:
        task = self._task(params, "review_requested")
        if params["from"] not in task["review"]["requested_to"]:
            raise RecordRefused(f"CHAP refuses a decision on {task['id']}: its review is not for that person")
        self._check_artefact(task, params["approved_artefact_digest"])
        decision = {"reviewer": params["from"], "kind": kind, "ts": self._now, "tags": params.get("tags", [])}
        task["review"]["decisions"].append(decision | details)
        return task

    def _check_artefact(self, task: JsonObject, digest: str) -> None:
        if digest != canonical.digest(task["pending_artefact"]):
            raise RecordRefused(f"CHAP refuses a request that does not match the artefact of {task['id']}")

    def _task(self, params: JsonObject, *states: str) -> JsonObject:
        task: JsonObject = self._tasks.get(params["task_id"], {"state": "missing"})
        if task["state"] not in states:
            raise RecordRefused(f"CHAP refuses a request about {params['task_id']}, which is {task['state']}")
        return task

    def _move(self, task: JsonObject, params: JsonObject, state: str, note: str | None = None) -> None:
        task["state"], task["updated_at"] = state, self._now
        task["history"].append({"ts": self._now, "from_": params["from"], "state": state, "note": note})
