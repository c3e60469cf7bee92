"""CHAP's JSON-RPC for other programs' records, on the same tables as the agents'."""

import asyncio
import re
from collections.abc import Iterable, Iterator

from chap_coordinator import E, is_valid_envelope, make_response, rpc_error
from sqlalchemy import Connection

from pausepoint import jsonvalue
from pausepoint.audit.chain import BrokenLog, Chain
from pausepoint.audit.log import Log
from pausepoint.audit.workspace import CHAP_COLLECTIONS, Slice
from pausepoint.errors import Forbidden
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.store import chap
from pausepoint.store.chap import Creator, Meta, ObjectKey
from pausepoint.store.database import Database

PARSE_ERROR = make_response(None, error=rpc_error(E.PARSE, "The body is not JSON, or repeats a key"))

_READS = frozenset(
    {
        "workspace.describe",
        "audit.read",
        "audit.verify_chain",
        "audit.verify_receipt",
        "audit.submit_to_scitt",
    }
)
MAX_ENTRIES_READ = 100_000

_WORKSPACE = re.compile(r"wsp_[A-Za-z0-9_-]{1,500}")
# What PostgreSQL can have in a primary key.
_STORABLE_ID = re.compile("[^\0\ud800-\udfff]{0,500}")
_NO_WORKSPACE = Meta("{}", 0, "")


class _Refused(Exception):
    """Carries a JSON-RPC error out through the transaction, which it rolls back."""

    def __init__(self, error: JsonObject) -> None:
        self.error = error


def is_read(envelope: Json) -> bool:
    method = envelope.get("method") if isinstance(envelope, dict) else None
    return isinstance(method, str) and method in _READS


async def call(database: Database, envelope: Json, user_id: str | None) -> JsonObject:
    """Answer one request. `user_id` is None when nobody is authenticated, so that anybody may write."""
    request_id = envelope.get("id") if isinstance(envelope, dict) else None
    if not isinstance(request_id, str | int):
        request_id = None
    try:
        if not is_valid_envelope(envelope) or not isinstance(envelope.get("method"), str):
            raise _refusal("Invalid JSON-RPC 2.0 request", E.REQUEST)
        if is_read(envelope):
            result = await asyncio.to_thread(_read, database, envelope)
        else:
            result = await database.write(lambda connection: _write(connection, envelope, user_id))
    except _Refused as refused:
        return make_response(request_id, error=refused.error)
    except BrokenLog as error:
        return make_response(request_id, error=rpc_error(E.PARAMS, str(error)))
    return make_response(request_id, result=result)


def _write(connection: Connection, envelope: JsonObject, user_id: str | None) -> Json:
    workspace_id = _workspace_of(envelope)
    # Before the lock, so that no caller can hold up an agent's decisions.
    creator = chap.reserve(connection, workspace_id, Creator(user_id or "local", is_agent=False))
    if creator.is_agent:
        raise Forbidden(f"{workspace_id} holds an agent's records, and is read-only here.")
    if user_id not in (None, creator.name):
        raise Forbidden(f"Only the user who made {workspace_id} may write to it.")
    meta = chap.lock(connection, workspace_id)
    workspace = Slice(workspace_id, meta, _objects(connection, workspace_id, envelope), chap.now(connection))
    result = _dispatch(workspace, envelope)
    if workspace.state is None:
        raise _refusal("Unknown workspace")
    for collection in CHAP_COLLECTIONS:
        if not all(map(_is_storable_id, getattr(workspace.state, collection))):
            raise _refusal("An id must be a string of at most 500 characters, none of them NUL")
    workspace.save(connection)
    return result


def _read(database: Database, envelope: JsonObject) -> Json:
    """The coordinator checks the request on a slice; what a slice cannot know is then filled in."""
    workspace_id, method = _workspace_of(envelope), envelope["method"]
    if method == "audit.submit_to_scitt":
        raise _refusal(f"Unknown method: {method}", E.METHOD)
    with database.reading() as connection:
        meta = chap.meta(connection, workspace_id) or _NO_WORKSPACE
        members = chap.all_objects(connection, workspace_id, ("members",))
        workspace = Slice(workspace_id, meta, members, chap.now(connection))
        if method == "workspace.describe":
            return _dispatch(workspace, envelope) | {
                "audit_count": meta.entry_count,
                "task_count": chap.count_objects(connection, workspace_id, "tasks"),
                "override_count": chap.count_objects(connection, workspace_id, "overrides"),
            }
    if method == "audit.verify_chain" and workspace.state:
        # A chain with no entries passes, which leaves the coordinator only the request to judge.
        workspace.state.audit, workspace.state.chain_head = [], None
    result = _dispatch(workspace, envelope)
    if method == "audit.read":
        return _entries(Log(database, workspace_id), envelope["params"])
    if method == "audit.verify_chain":
        return result | _verified(Log(database, workspace_id))
    return result


def _entries(log: Log, params: JsonObject) -> JsonObject:
    span = params.get("range") or {}
    start, end, _ = slice(int(span.get("from_seq", 0)), int(span.get("to_seq", log.size))).indices(log.size)
    if end - start > MAX_ENTRIES_READ:
        raise _refusal(f"The log has {log.size} entries: give a range of at most {MAX_ENTRIES_READ}")
    wanted = params["filter"] if isinstance(params.get("filter"), dict) else {}
    entries = () if wanted.get("outcome") == "refused" else log.entries(after=start - 1, before=end)
    return {"entries": [entry for entry in entries if _matches(log, entry, wanted)], "next_seq": end}


def _matches(log: Log, entry: JsonObject, wanted: JsonObject) -> bool:
    method, params = entry["envelope"]["method"], entry["envelope"]["params"]
    found = {"method": method, "from": params.get("from"), "task_id": params.get("task_id")}
    if method == "whisper.answer" and wanted.get("task_id"):
        with log.database.reading() as connection:
            for whisper in chap.objects(
                connection, log.workspace, ("whispers",), [params["whisper_id"]]
            ).values():
                found["task_id"] = jsonvalue.loads(whisper)["task_id"]
    return all(wanted[name] == value for name, value in found.items() if wanted.get(name))


def _verified(log: Log) -> JsonObject:
    chain = Chain()
    chain.follow(log.entries())
    chain.finish(log.head)
    count = chain.count
    return {"entries_total": count, "entries_checked": count, "checked_from_seq": 0, "chain_head": chain.head}


def _dispatch(workspace: Slice, envelope: JsonObject) -> Json:
    response = workspace.dispatch(envelope)
    if "error" in response:
        raise _Refused(response["error"])
    return response.get("result")


def _workspace_of(envelope: JsonObject) -> str:
    params = envelope.get("params")
    if envelope["method"] == "workspace.create" and (params is None or isinstance(params, dict)):
        # The coordinator would make up a name too, but would then log nothing under it.
        params = envelope["params"] = {"workspace": new_id("wsp"), **(params or {})}
    workspace_id = params.get("workspace") if isinstance(params, dict) else None
    if isinstance(workspace_id, str) and _WORKSPACE.fullmatch(workspace_id):
        return workspace_id
    # An unknown method, or params of the wrong type, is reported first.
    error = Slice("", _NO_WORKSPACE, {}, 0).dispatch(envelope).get("error", {})
    if error.get("code") in (E.METHOD, E.REQUEST):
        raise _Refused(error)
    raise _refusal('params.workspace must be "wsp_" followed by letters, digits, "_" or "-"')


def _objects(connection: Connection, workspace_id: str, envelope: JsonObject) -> dict[ObjectKey, str]:
    """The members, whatever the request names, and whatever those objects name: a handoff's tasks, say."""
    if envelope["method"] == "control.snapshot":
        return chap.all_objects(connection, workspace_id, ("members", "tasks"))

    def named_in(values: Iterable[Json]) -> dict[ObjectKey, str]:
        ids = {text for value in values for text in _strings(value, levels=3) if _is_storable_id(text)}
        return chap.objects(connection, workspace_id, CHAP_COLLECTIONS, list(ids))

    named = named_in([envelope["params"]])
    members = chap.all_objects(connection, workspace_id, ("members",))
    return members | named | named_in(map(jsonvalue.loads, named.values()))


def _strings(value: Json, levels: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif levels and isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child, levels - 1)


def _is_storable_id(value: Json) -> bool:
    return isinstance(value, str) and _STORABLE_ID.fullmatch(value) is not None


def _refusal(message: str, code: int = E.PARAMS) -> _Refused:
    return _Refused(rpc_error(code, message))
