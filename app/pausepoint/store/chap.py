"""The SQL for CHAP workspaces. Rows hold JSON text, which this module does not read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    case,
    delete,
    func,
    insert,
    inspect,
    literal,
    null,
    or_,
    select,
    text,
    union_all,
    update,
)

from pausepoint.store.database import Now
from pausepoint.store.prepared import Prepared
from pausepoint.store.tables import (
    audit_values,
    calls,
    chap_entries,
    chap_meta,
    chap_objects,
    threads,
    workspace_creators,
)

# A collection of our own, which CHAP's tools pass over: by a record's id, the seq of each entry about it.
INDEX = "pausepoint_calls"

# Well below either database's limit on parameters.
_BATCH = 512
# A page of entries stops growing at about this size. Those above `_SMALL` are read one at a time to keep it so.
_PAGE_CHARACTERS = 4_000_000
_SMALL = 20_000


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


class StoredCall(NamedTuple):
    id: str
    pause_id: str | None
    owner: str
    data: str


_META = select(chap_meta.c.data, chap_meta.c.version, chap_meta.c.updated_at).where(
    chap_meta.c.workspace == bindparam("of")
)
_UPDATE_META = Prepared(
    update(chap_meta).where(chap_meta.c.workspace == bindparam("of")), "data", "version", "updated_at"
)
_INSERT_ENTRY = Prepared(insert(chap_entries))

# Both databases spell ON CONFLICT alike, though SQLAlchemy builds it for one dialect at a time.
# This makes a missing row, and locks one that exists: PostgreSQL locks it even though nothing is updated.
_LOCK = Prepared(
    text(
        "INSERT INTO chap_meta (workspace, data, version, updated_at) VALUES (:of, '{}', 0, '') "
        "ON CONFLICT (workspace) DO UPDATE SET version = excluded.version WHERE false"
    )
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


def lock(
    connection: Connection, workspace: str, collections: tuple[str, ...] = (), ids: Collection[str] = ()
) -> tuple[Meta, dict[ObjectKey, str]]:
    """Lock a workspace until the transaction ends, and read it with the objects that have one of `ids`.

    A workspace with no entries is new: append to it, or roll back.
    """
    wanted = list(ids)
    first = _numbered(wanted[:_BATCH])
    _LOCK.queue(connection, {"of": workspace})
    # A statement of its own, so that it sees what the lock's last holder committed.
    rows = _meta_and_objects(collections, len(first)).rows(connection, {"of": workspace, **first})
    [head] = (Meta(data, count, updated_at) for _, updated_at, data, count in rows if count is not None)
    found = {ObjectKey(collection, id_): data for collection, id_, data, count in rows if count is None}
    return head, found | objects(connection, workspace, collections, wanted[_BATCH:])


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
    _INSERT_ENTRY.queue(
        connection, *({"workspace": workspace, "seq": seq, "data": data} for seq, data in numbered)
    )
    _PUT_OBJECT.queue(
        connection, *({"of": workspace, "data": data, **key._asdict()} for key, data in changed.items())
    )
    _UPDATE_META.queue(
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
        named = _numbered(ids[start : start + _BATCH])
        rows = _named_objects(collections, len(named)).rows(connection, {"of": workspace, **named})
        found |= {ObjectKey(collection, id_): data for collection, id_, data in rows}
    return found


def _numbered(ids: Sequence[str]) -> dict[str, str]:
    """Parameters for `_among`, padded to a power of two so that few statements have to be compiled."""
    size = 1 << max(len(ids) - 1, 7).bit_length()
    return {f"id{position}": ids[position] if position < len(ids) else "" for position in range(size)}


def _among(collections: tuple[str, ...], ids: int) -> Select[str, str, str]:
    return _OBJECTS.where(
        chap_objects.c.collection.in_([literal(collection) for collection in collections or ("",)]),
        chap_objects.c.id.in_([bindparam(f"id{position}") for position in range(ids)]),
    )


@cache
def _named_objects(collections: tuple[str, ...], ids: int) -> Prepared:
    return Prepared(_among(collections, ids))


@cache
def _meta_and_objects(collections: tuple[str, ...], ids: int) -> Prepared:
    head = select(null(), *chap_meta.c["updated_at", "data", "version"])
    head = head.where(chap_meta.c.workspace == bindparam("of"))
    return Prepared(union_all(head, _among(collections, ids).add_columns(null())))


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
    containing: Sequence[str] = (),
) -> list[tuple[int, str]]:
    """A page of (seq, entry), which may be short even though more follow.

    `containing` leaves out entries that hold none of those texts. Users' values may hold them too.
    """
    seq, data = chap_entries.c.seq, chap_entries.c.data
    query = select(seq, case((func.length(data) <= _SMALL, data))).filter_by(workspace=workspace)
    query = query.where(seq > after, seq < before).order_by(seq.desc() if newest_first else seq)
    if containing:
        query = query.where(or_(*(data.contains(each, autoescape=True) for each in containing)))
    page: list[tuple[int, str]] = []
    size = 0
    for position, small in connection.execute(query.limit(limit)).all():
        page += entries_at(connection, workspace, [position]) if small is None else [(position, small)]
        size += len(page[-1][1])
        if size > _PAGE_CHARACTERS:
            break
    return page


def find(
    connection: Connection, workspace: str, texts: Sequence[str], seqs: range, *, limit: int, values: bool
) -> list[int]:
    """The entries among `seqs` that may hold one of `texts` in any letter case, or whose `values` may."""
    found: list[int] = []
    for table in (chap_entries, audit_values) if values else (chap_entries,):
        query = select(table.c.seq).filter_by(workspace=workspace)
        query = query.where(table.c.seq >= seqs.start, table.c.seq < seqs.stop)
        query = query.where(or_(*(_may_hold(connection, table.c.data, each) for each in texts)))
        found += connection.execute(query.limit(limit)).scalars()
    return found


def _may_hold(connection: Connection, column: ColumnElement[str], wanted: str) -> ColumnElement[bool]:
    # Both databases ignore the case of ASCII letters alone, so any other letter matches any character.
    parts = (
        "_" if not c.isascii() and c.lower() != c.upper() else f"/{c}" if c in "%_/" else c for c in wanted
    )
    pattern = f"%{''.join(parts)}%"
    if connection.dialect.name == "postgresql":
        return column.collate("C").ilike(pattern, escape="/")
    return column.like(pattern, escape="/")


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


def stored_calls(connection: Connection, agent: str, *, after: str, limit: int) -> list[StoredCall]:
    """A page of an agent's calls, in the order of their ids."""
    query = select(calls.c.id, calls.c.pause_id, threads.c.owner, calls.c.data).join_from(calls, threads)
    # The concatenation keeps the planner on the primary key, which gives the order.
    query = query.where(calls.c.agent.concat("") == agent, calls.c.id > after).order_by(calls.c.id)
    return [StoredCall(*row) for row in connection.execute(query.limit(limit))]
