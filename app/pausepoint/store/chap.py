"""The SQL for CHAP workspaces. Rows hold JSON text, which this module does not read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import (
    Connection,
    bindparam,
    delete,
    func,
    insert,
    inspect,
    literal,
    select,
    text,
    update,
)

from pausepoint.store.database import Now
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import calls, chap_entries, chap_meta, chap_objects, threads, workspace_creators

# A collection of our own, which CHAP's tools pass over: by a call's id, the seq of each entry about it.
INDEX = "pausepoint_calls"

# Well below either database's limit on parameters.
_BATCH = 500


class Meta(NamedTuple):
    data: str
    entry_count: int
    updated_at: str


class Creator(NamedTuple):
    name: str
    is_agent: bool


class ObjectKey(NamedTuple):
    collection: str
    id: str


class StoredPause(NamedTuple):
    pause_id: str
    call_id: str
    owner: str
    data: str


_META = select(chap_meta.c.data, chap_meta.c.version, chap_meta.c.updated_at).where(
    chap_meta.c.workspace == bindparam("of")
)
_LOCK_META = Prepared(_META.with_for_update())
_UPDATE_META = Prepared(
    update(chap_meta).where(chap_meta.c.workspace == bindparam("of")), "data", "version", "updated_at"
)
_INSERT_ENTRY = Prepared(insert(chap_entries))

# Both databases spell ON CONFLICT alike, though SQLAlchemy builds it for one dialect at a time.
_INSERT_META = text(
    "INSERT INTO chap_meta (workspace, data, version, updated_at) VALUES (:of, '{}', 0, '') "
    "ON CONFLICT DO NOTHING"
)
_PUT_OBJECT = Prepared(
    text(
        "INSERT INTO chap_objects (workspace, collection, id, data) VALUES (:of, :collection, :id, :data) "
        "ON CONFLICT (workspace, collection, id) DO UPDATE SET data = excluded.data"
    )
)
_RESERVE = text(
    "INSERT INTO workspace_creators (workspace, creator, is_agent) VALUES (:of, :creator, :is_agent) "
    "ON CONFLICT DO NOTHING"
)

_OBJECTS = select(chap_objects.c.collection, chap_objects.c.id, chap_objects.c.data).where(
    chap_objects.c.workspace == bindparam("of")
)
_ENTRIES = select(chap_entries.c.seq, chap_entries.c.data).where(chap_entries.c.workspace == bindparam("of"))


def has_tables(connection: Connection) -> bool:
    return inspect(connection).has_table(workspace_creators.name)


def now(connection: Connection) -> float:
    return connection.execute(select(Now())).scalar_one()


def meta(connection: Connection, workspace: str) -> Meta | None:
    row = connection.execute(_META, {"of": workspace}).first()
    return Meta(*row) if row else None


def lock(connection: Connection, workspace: str) -> Meta:
    """Lock a workspace until the transaction ends. With no entries it is new: append to it, or roll back."""
    where = {"of": workspace}
    rows = _LOCK_META.rows(connection, where)
    if not rows:
        # Of two replicas that create it at once, the second waits here and then finds the first one's row.
        connection.execute(_INSERT_META, where)
        rows = _LOCK_META.rows(connection, where)
    return Meta(*rows[0])


def append(
    connection: Connection,
    workspace: str,
    after: Meta,
    entries: Sequence[str],
    changed: Mapping[ObjectKey, str],
) -> None:
    """Add entries to a locked workspace, with the state that they leave."""
    first = after.entry_count - len(entries)
    numbered = enumerate(entries, first)
    _INSERT_ENTRY.run(
        connection, *({"workspace": workspace, "seq": seq, "data": data} for seq, data in numbered)
    )
    _PUT_OBJECT.run(
        connection, *({"of": workspace, "data": data, **key._asdict()} for key, data in changed.items())
    )
    _UPDATE_META.run(
        connection,
        {"of": workspace, "data": after.data, "version": after.entry_count, "updated_at": after.updated_at},
    )


def remove_object(connection: Connection, workspace: str, key: ObjectKey) -> None:
    connection.execute(delete(chap_objects).filter_by(workspace=workspace, **key._asdict()))


def objects(
    connection: Connection, workspace: str, collections: tuple[str, ...], ids: Sequence[str]
) -> dict[ObjectKey, str]:
    """The objects that have one of these ids, in any of these collections."""
    found: dict[ObjectKey, str] = {}
    for start in range(0, len(ids), _BATCH):
        named = {f"id{position}": id_ for position, id_ in enumerate(ids[start : start + _BATCH])}
        rows = _named_objects(collections, len(named)).rows(connection, {"of": workspace, **named})
        found |= {ObjectKey(collection, id_): data for collection, id_, data in rows}
    return found


@lru_cache(maxsize=64)
def _named_objects(collections: tuple[str, ...], ids: int) -> Prepared:
    return Prepared(
        _OBJECTS.where(
            chap_objects.c.collection.in_([literal(collection) for collection in collections]),
            chap_objects.c.id.in_([bindparam(f"id{position}") for position in range(ids)]),
        )
    )


def all_objects(connection: Connection, workspace: str, collections: tuple[str, ...]) -> dict[ObjectKey, str]:
    rows = connection.execute(_OBJECTS.where(chap_objects.c.collection.in_(collections)), {"of": workspace})
    return {ObjectKey(collection, id_): data for collection, id_, data in rows}


def count_objects(connection: Connection, workspace: str, collection: str) -> int:
    query = select(func.count()).select_from(chap_objects)
    return connection.execute(query.filter_by(workspace=workspace, collection=collection)).scalar_one()


def next_seq(connection: Connection, workspace: str) -> int:
    last = connection.scalar(select(func.max(chap_entries.c.seq)).filter_by(workspace=workspace))
    return 0 if last is None else int(last) + 1


def entries(
    connection: Connection,
    workspace: str,
    *,
    after: int = -1,
    before: int,
    limit: int,
    newest_first: bool = False,
    containing: str | None = None,
) -> list[tuple[int, str]]:
    """A page of (seq, entry). `containing` only narrows the search: users' text may hold it too."""
    seq = chap_entries.c.seq
    query = _ENTRIES.where(seq > after, seq < before).order_by(seq.desc() if newest_first else seq)
    if containing:
        query = query.where(chap_entries.c.data.contains(containing, autoescape=True))
    return [(seq, data) for seq, data in connection.execute(query.limit(limit), {"of": workspace})]


def entries_at(connection: Connection, workspace: str, seqs: Collection[int]) -> Iterator[tuple[int, str]]:
    ordered = sorted(seqs)
    for start in range(0, len(ordered), _BATCH):
        query = _ENTRIES.where(chap_entries.c.seq.in_(ordered[start : start + _BATCH]))
        yield from connection.execute(query.order_by(chap_entries.c.seq), {"of": workspace}).all()


def reserve(connection: Connection, workspace: str, wanted: Creator) -> Creator:
    """Claim a workspace's name if it is free, and return whoever has it."""
    connection.execute(_RESERVE, {"of": workspace, "creator": wanted.name, "is_agent": wanted.is_agent})
    return creator(connection, workspace) or wanted


def creator(connection: Connection, workspace: str) -> Creator | None:
    query = select(workspace_creators.c.creator, workspace_creators.c.is_agent)
    row = connection.execute(query.filter_by(workspace=workspace)).first()
    return Creator(*row) if row else None


def agents(connection: Connection) -> list[str]:
    """Every agent that has been served from this database."""
    query = select(workspace_creators.c.creator).where(workspace_creators.c.is_agent)
    return sorted(connection.execute(query).scalars())


def pauses(connection: Connection, agent: str, *, after: str, limit: int) -> list[StoredPause]:
    """A page of an agent's pauses, in the order of their ids."""
    query = (
        select(calls.c.pause_id, calls.c.id, threads.c.owner, calls.c.data)
        .join_from(calls, threads)
        .where(calls.c.agent == agent, calls.c.pause_id > after)
        .order_by(calls.c.pause_id)
        .limit(limit)
    )
    return [StoredPause(*row) for row in connection.execute(query)]
