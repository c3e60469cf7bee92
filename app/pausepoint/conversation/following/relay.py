"""Carrying feeds to the mirrors of other processes, through two tables.

A process adds a row to `follows` for each thread that it mirrors. At every tick, a process that has changed
some threads asks who else follows them, and writes one batch for each; a process that follows any reads its
batches and deletes them. It all takes plain transactions, so it works on SQLite and behind a pooler.

A mirror registers before it loads, and a sender cuts its feeds before it asks. So each commit is either in what
the mirror loaded, or in a batch that was cut after the registration.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from pausepoint.conversation.following import entries
from pausepoint.conversation.following.entries import Commit, Entry, Holding, Said
from pausepoint.conversation.following.preview import Preview
from pausepoint.ids import new_id
from pausepoint.store import follows
from pausepoint.store.database import Database
from pausepoint.store.follows import Batch, Follow

# A follow that its process has not renewed for this long is taken to be dead.
FOLLOW_SECONDS = 60.0


class Feed:
    """What this process has lately done to one thread, kept in case anyone turns out to follow it.

    A token costs one append. At every tick the relay sends the entries, and folds them into a preview.
    """

    def __init__(self) -> None:
        # A mirror keeps each feed's entries in order. Those of different feeds it orders by their commits.
        self.id = new_id("feed")
        self.recent: list[Entry] = []
        # The runs of this process that may still add to it.
        self.runs = 0
        # The number of batches sent to each follow.
        self.sent: dict[str, int] = {}
        # As it was before `recent`.
        self._preview = Preview()

    def earlier(self) -> list[Entry]:
        """What a newcomer needs, ahead of `recent`, to catch up with the run in progress."""
        lease = self._preview.lease
        return [Said(lease, delta) for delta in (Holding(), *self._preview.deltas())] if lease else []

    def fold(self, count: int) -> None:
        """Move the oldest `count` entries into the preview."""
        for entry in self.recent[:count]:
            if isinstance(entry, Said):
                if isinstance(entry.delta, Holding):
                    self._preview = Preview(entry.lease)
                elif entry.lease == self._preview.lease:
                    self._preview.add(entry.delta)
            elif isinstance(entry, Commit) and entry.after.lease == self._preview.lease is not None:
                self._preview.forget_stored(entry.before, entry.after)
        del self.recent[:count]


class Relay:
    """This process's feeds, and its rows in the two tables."""

    def __init__(self, database: Database) -> None:
        self.feeds: defaultdict[str, Feed] = defaultdict(Feed)
        self._database = database
        self._process = new_id("process")
        self._added: list[Follow] = []
        self._removed: list[str] = []
        self._registering = asyncio.Lock()

    def add(self, thread_id: str) -> str:
        """A new follow's id. It takes effect with `register`."""
        self._added.append(Follow(new_id("follow"), thread_id, self._process))
        return self._added[-1].id

    def remove(self, follow: str) -> None:
        self._removed.append(follow)

    async def register(self) -> None:
        """Store what was added and removed. Those who ask together, as after a restart, share a transaction."""
        async with self._registering:
            added, removed = self._added[:], self._removed[:]
            if added or removed:
                await self._database.write(
                    partial(follows.change, added=added, removed=removed, seconds=FOLLOW_SECONDS)
                )
                del self._added[: len(added)], self._removed[: len(removed)]

    async def renew(self) -> None:
        if await self._database.read(follows.in_use):
            await self._database.write(partial(follows.renew, process=self._process, seconds=FOLLOW_SECONDS))

    async def send(self) -> None:
        """Send what the feeds have gained since the last tick. A failure leaves a gap, which each mirror notices."""
        cuts = {thread: (feed, len(feed.recent)) for thread, feed in self.feeds.items()}
        if not cuts:
            return
        interested = partial(follows.of_others, process=self._process, thread_ids=list(cuts))
        try:
            batches = [
                batch
                for follow in await self._database.read(interested)
                if (batch := self._batch(follow, *cuts[follow.thread]))
            ]
        except BaseException:
            for feed, _ in cuts.values():
                feed.sent = {follow: count + 1 for follow, count in feed.sent.items()}
            raise
        finally:
            for thread, (feed, count) in cuts.items():
                feed.fold(count)
                if not (feed.runs or feed.recent):
                    del self.feeds[thread]
        if batches:
            await self._database.write(partial(follows.send, batches=batches))

    async def receive(self) -> list[Batch]:
        if not await self._database.read(partial(follows.any_waiting, process=self._process)):
            return []
        return await self._database.write(partial(follows.take, process=self._process))

    async def revisions(self) -> Mapping[str, str]:
        return await self._database.read(partial(follows.revisions, process=self._process))

    def _batch(self, follow: Follow, feed: Feed, count: int) -> Batch | None:
        seq = feed.sent.get(follow.id, 0)
        news = feed.recent[:count] if seq else feed.earlier() + feed.recent[:count]
        if not news:
            return None
        feed.sent[follow.id] = seq + 1
        return Batch(follow.process, follow.id, feed.id, seq, entries.encode(news))
