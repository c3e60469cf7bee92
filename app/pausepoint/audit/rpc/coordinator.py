"""The official coordinator, run on the part of a workspace that one request to `POST /chap` needs.

Its own store loads a whole log and commits on its own connection. Here it is given only the objects that the
request names, and what it changes is written to its own tables. That relies on its internals, so its version
is pinned.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from chap_coordinator import Coordinator, CoordinatorOptions
from chap_coordinator.coordinator import _rehydrate_workspace
from chap_coordinator.storage.store import COLLECTIONS, IDEMPOTENCY_KEYS
from chap_coordinator.types import AuditEntry, Workspace
from sqlalchemy import Connection

from pausepoint import jsonvalue
from pausepoint.audit import canonical
from pausepoint.audit.canonical import ZERO_HASH
from pausepoint.core.views import timestamp
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.store import chap
from pausepoint.store.chap import Meta, ObjectKey

CHAP_COLLECTIONS = (*COLLECTIONS, IDEMPOTENCY_KEYS)

_META_FIELDS = [field.name for field in fields(Workspace) if field.name not in (*CHAP_COLLECTIONS, "audit")]


class _Tail(list[AuditEntry]):
    """The new end of a log, with the length of the whole: the coordinator numbers entries by that."""

    stored = 0

    def __len__(self) -> int:
        return self.stored + super().__len__()


class _Coordinator(Coordinator):
    def __init__(self, now: str) -> None:
        super().__init__(CoordinatorOptions(enable_chain=True))
        self.now = now

    def _advance_clock(self) -> str:
        return self.now

    def _record_audit(self, ws: Workspace, envelope: JsonObject) -> None:
        # The coordinator's own entry and link, without its deep copy and its slow canonical form.
        previous = ws.chain_head or ZERO_HASH
        ws.audit.append(AuditEntry(len(ws.audit), self.now, envelope, previous))
        ws.chain_head = canonical.link(envelope, previous)

    def _record_refusal(self, envelope: Json, error: JsonObject) -> None:
        """A refusal leaves no entry: CHAP's TypeScript coordinator cannot verify a chain that holds one."""


class Slice:
    """A workspace with no entries and only some of its objects, in a coordinator of its own."""

    def __init__(self, workspace_id: str, meta: Meta, objects: Mapping[ObjectKey, str], now: float) -> None:
        self.id = workspace_id
        # A log's times never go back, even if the clock does.
        self.now = max(timestamp(now), meta.updated_at)
        self._loaded = objects
        self._log = _Tail()
        self._log.stored = meta.entry_count
        self._coordinator = _Coordinator(self.now)
        if meta.entry_count:
            self._restore(jsonvalue.loads(meta.data))

    @property
    def state(self) -> Workspace | None:
        return self._coordinator.workspaces.get(self.id)

    @property
    def count(self) -> int:
        return len(self.state.audit) if self.state else 0

    def dispatch(self, envelope: JsonObject) -> JsonObject:
        return self._coordinator.dispatch(envelope)

    def save(self, connection: Connection) -> None:
        """Write what has changed. The workspace must be locked, and as it was when it was loaded."""
        state = self.state
        if state is None or self.count == self._log.stored:
            return
        objects = {
            ObjectKey(collection, id_): jsonvalue.dumps(value)
            for collection in CHAP_COLLECTIONS
            for id_, value in getattr(state, collection).items()
        }
        meta = jsonvalue.dumps({name: getattr(state, name) for name in _META_FIELDS})
        chap.append(
            connection,
            self.id,
            Meta(meta, self.count, self.now),
            [jsonvalue.dumps(entry.to_dict()) for entry in state.audit],
            {key: data for key, data in objects.items() if data != self._loaded.get(key)},
        )
        for key in self._loaded.keys() - objects.keys():
            chap.remove_object(connection, self.id, key)

    def _restore(self, snapshot: dict[str, Any]) -> None:
        for key, data in self._loaded.items():
            snapshot.setdefault(key.collection, {})[key.id] = jsonvalue.loads(data)
        state = self._coordinator.workspaces[self.id] = _rehydrate_workspace(snapshot)
        state.audit = self._log
