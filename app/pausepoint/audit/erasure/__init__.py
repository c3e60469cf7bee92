"""Erasing a text from an agent's records, its threads, and the messages that wait to be sent. All of it blocks.

The search reads outside any write, so runs go on meanwhile. What it finds is then removed in transactions of a
bounded size, and each of those is an erasure on record.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from sqlalchemy import Connection

from pausepoint import jsonvalue
from pausepoint.audit import artefacts, folding, names
from pausepoint.audit.commitments import ERASED
from pausepoint.audit.erasure.matching import Matcher
from pausepoint.audit.ledger import Ledger
from pausepoint.audit.log import Log, parse
from pausepoint.audit.records import Removed, Shape
from pausepoint.audit.requests.actions import Erased
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses.actions import GrantEnded
from pausepoint.pauses.halts import Halt
from pausepoint.pauses.rules import User
from pausepoint.store import chap, erasure, halts, values
from pausepoint.store.database import Database
from pausepoint.store.erasure import StoredGrant, StoredMessage, StoredThread

_THREADS_AT_ONCE = 200
# This many commitments take well under an entry's megabyte.
_VALUES_AT_ONCE = 5000

# Of an entry's params, those that may hold what users wrote or are called. The rest is the server's own.
_USERS_PARAMS = (
    "input",
    "output",
    "artefact",
    "diff",
    "comment",
    "rationale",
    "tags",
    "display_name",
    "action",
)


class ErasedThread(Shape):
    owner: str
    thread_id: str


class Kept(Shape):
    """Something that still holds the text."""

    what: Literal["record", "thread", "file"]
    id: str
    why: str


class Erasure(Shape):
    """What an erasure removed or, in a dry run, would remove."""

    dry_run: bool
    values: int
    # The ids of the records that held those values.
    records: list[str]
    threads: list[ErasedThread]
    # Webhooks and announcements that had not been sent.
    messages: int
    # Grants that are ended, since their terms hold the text.
    grants: list[str]
    kept: list[Kept]


@dataclass(slots=True)
class _Found:
    commitments: list[str] = field(default_factory=list)
    threads: list[StoredThread] = field(default_factory=list)
    messages: list[StoredMessage] = field(default_factory=list)
    grants: list[StoredGrant] = field(default_factory=list)

    def batches(self) -> Iterator[Self]:
        """A part for each transaction. There is at least one, so that finding nothing is on record too."""
        needed = max(1, len(self.commitments) / _VALUES_AT_ONCE, len(self.threads) / _THREADS_AT_ONCE)
        for n in range(math.ceil(needed)):
            commitments = self.commitments[n * _VALUES_AT_ONCE : (n + 1) * _VALUES_AT_ONCE]
            threads = self.threads[n * _THREADS_AT_ONCE : (n + 1) * _THREADS_AT_ONCE]
            yield type(self)(commitments, threads, [] if n else self.messages, [] if n else self.grants)


class Eraser:
    """One erasure. Making it finds the text; `erase` then removes it."""

    def __init__(self, database: Database, agent: str, text: str) -> None:
        self._database = database
        self._agent = agent
        self._matcher = Matcher(text)
        self._log = Log(database, names.workspace(agent))
        self._found = _Found()
        self._records: list[str] = []
        self._kept: list[Kept] = []
        self._search_threads()
        self._search_values()
        self._search_chain()
        self._search_queues()

    def preview(self) -> Erasure:
        return self._report(self._found, dry_run=True)

    def erase(self, ledger: Ledger, reason: str, by: User) -> Erasure:
        removed = _Found()
        for batch in self._found.batches():
            with self._database.writing() as connection:
                gone = self._remove(connection, ledger, batch, self._matcher.without(reason), by)
            removed.commitments += gone.commitments
            removed.threads += gone.threads
            removed.messages += gone.messages
            removed.grants += gone.grants
            why = "It changed during the erasure. Erase again."
            self._kept += (
                _kept_thread(thread, why) for thread in batch.threads if thread not in gone.threads
            )
        self._erase_from_halts()
        if self._database.is_sqlite and not self._database.compact():
            why = "Another program is reading the database, so its WAL could not be emptied. Erase again."
            self._kept.append(Kept(what="file", id="WAL", why=why))
        return self._report(removed, dry_run=False)

    def _remove(self, connection: Connection, ledger: Ledger, found: _Found, reason: str, by: User) -> _Found:
        # Threads and grants are locked before the log, as in every other transaction, so that none deadlocks.
        threads = [thread for thread in found.threads if erasure.remove_thread(connection, thread)]
        grants = [grant for grant in found.grants if erasure.remove_grant(connection, grant)]
        erasure.remove_messages(connection, found.messages)
        erasure.forget_requests(connection, self._records if found.commitments else ())
        now, name = chap.now(connection), self._unless_erased(by.name)
        for grant in grants:
            ended = GrantEnded(grant_id=grant.id, tool=grant.tool, by=by.id, name=name)
            ledger.record_action(connection, self._agent, ended, now, erasable=True)
        counts = Removed(values=len(found.commitments), threads=len(threads), messages=len(found.messages))
        erased = Erased(commitments=found.commitments, removed=counts, reason=reason, by=by.id, name=name)
        seq = ledger.record_action(connection, self._agent, erased, now, erasable=True)
        values.erase(connection, self._log.workspace, found.commitments, seq)
        return _Found(found.commitments, threads, found.messages, grants)

    def _erase_from_halts(self) -> None:
        """A halt keeps a copy of its reason and of its admin's name, even once it is lifted."""

        def erased(halt: Halt) -> Halt:
            reason = ERASED if self._matcher.in_value(halt.reason) else halt.reason
            return replace(halt, reason=reason, name=self._unless_erased(halt.name))

        with self._database.writing() as connection:
            if stored := halts.lock(connection)[1]:
                halts.write(
                    connection, [erased(halt) if halt.agent == self._agent else halt for halt in stored]
                )

    def _unless_erased(self, name: str | None) -> str | None:
        return None if self._matcher.in_value(name) else name

    def _search_threads(self) -> None:
        after = ""
        while True:
            with self._database.reading() as connection:
                page = erasure.threads_of(connection, self._agent, after=after)
                holding = [thread for thread in page if self._is_in(connection, thread)]
            if not page:
                return
            for thread in holding:
                if thread.unsettled:
                    why = "It is running, or has a call that is unfinished or unknown. End that, and erase again."
                    self._kept.append(_kept_thread(thread, why))
                else:
                    self._found.threads.append(thread)
            after = page[-1].id

    def _is_in(self, connection: Connection, thread: StoredThread) -> bool:
        return self._matcher.in_value([thread.owner, thread.thread_id]) or any(
            map(self._matcher.in_json, erasure.contents(connection, thread))
        )

    def _search_values(self) -> None:
        seqs = set()
        for page in self._log.values():
            for value in page:
                if value.data and self._matcher.in_value(
                    artefacts.unpack(jsonvalue.loads(value.data))["value"]
                ):
                    self._found.commitments.append(value.commitment)
                    seqs.add(value.seq)
        with self._database.reading() as connection:
            entries = (parse(*row) for row in chap.entries_at(connection, self._log.workspace, seqs))
            self._records = list(dict.fromkeys(filter(None, map(folding.record_id, entries))))

    def _search_chain(self) -> None:
        holders: dict[str, None] = {}
        for page in self._log.pages():
            for seq, text in page:
                if self._matcher.may_be_in(text) and self._is_plain_in(entry := parse(seq, text)):
                    holders[folding.record_id(entry) or f"entry {seq}"] = None
        why = "The chain itself holds the text: as an id, or from when the agent was not erasable."
        self._kept += (Kept(what="record", id=holder, why=why) for holder in holders)

    def _is_plain_in(self, entry: JsonObject) -> bool:
        params = entry["envelope"]["params"]
        return self._matcher.in_value([names.user_id(params["from"]), *map(params.get, _USERS_PARAMS)])

    def _search_queues(self) -> None:
        with self._database.reading() as connection:
            grants = erasure.grants_of(connection, self._agent)
            self._found.grants = [grant for grant in grants if self._matcher.in_json(grant.data)]
            self._found.messages = [
                message
                for message in erasure.queued(connection)
                if self._matcher.in_json(message.body) and _agent_of(message) in (self._agent, None)
            ]

    def _report(self, found: _Found, *, dry_run: bool) -> Erasure:
        return Erasure(
            dry_run=dry_run,
            values=len(found.commitments),
            records=self._records,
            threads=[
                ErasedThread(owner=thread.owner, thread_id=thread.thread_id) for thread in found.threads
            ],
            messages=len(found.messages),
            grants=[grant.id for grant in found.grants],
            kept=self._kept,
        )


def _agent_of(message: StoredMessage) -> str | None:
    """A webhook has its pause under "data", and an announcement has one agent's pauses under "pauses"."""
    body = jsonvalue.loads(message.body)
    pause: JsonObject = body["pauses"][0] if "pauses" in body else body.get("data", {})
    return pause.get("agent")


def _kept_thread(thread: StoredThread, why: str) -> Kept:
    return Kept(what="thread", id=f"{thread.owner}/{thread.thread_id}", why=why)
