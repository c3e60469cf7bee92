"""One process's feeds and mirrors, and the limits on its followers."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

from pausepoint.conversation.events import Ended, RunEvent, Subscriber
from pausepoint.conversation.following import entries
from pausepoint.conversation.following.entries import SHOWN, Commit, Entry, Holding, Said, Shown
from pausepoint.conversation.following.feed import Feed
from pausepoint.conversation.following.mirror import Follower, Mirror
from pausepoint.conversation.following.relay import FOLLOW_SECONDS, Relay
from pausepoint.conversation.readers import Readers
from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.errors import Overloaded, Unavailable
from pausepoint.gate.repeats import with_repeats
from pausepoint.gate.tasks import repeat
from pausepoint.settings import Settings
from pausepoint.store.database import Database

# A delta waits up to one tick to be sent, and up to one to be read.
TICK_SECONDS = 0.2
# How often mirrors are compared with the stored threads, in case a sender died before its tick.
CHECK_SECONDS = 2.0
# How long a join waits for the text so far. A run whose process is dead or frozen never sends it.
JOIN_SECONDS = 1.5
_FOLLOWERS_PER_AUTHENTICATED_USER = 100
_THIS_PROCESS = "local"


@dataclass(slots=True)
class _Followed:
    """A mirror, and how it stands with the relay."""

    mirror: Mirror
    follow: str = ""
    loading: asyncio.Task[None] | None = None
    # The number of batches that each sender has got through.
    received: dict[str, int] = field(default_factory=dict)
    # The mirror's thread when a check last found the stored one different.
    doubted: Thread | None = None


class _RunSubscriber:
    """Adds a run's deltas to its feed. Its commits come through `Hub.committed`, like any others."""

    # A follower does not count: the client that began the run must still be told what it missed.
    attended = False

    def __init__(self, feed: Feed, followed: Mapping[str, _Followed], thread_id: str, lease: str) -> None:
        self._feed, self._followed, self._thread_id, self._lease = feed, followed, thread_id, lease
        feed.runs += 1

    def receive(self, event: RunEvent) -> None:
        if type(event) in SHOWN:
            self._feed.recent.append(entry := Said(self._lease, cast("Shown", event)))
            if self._thread_id in self._followed:
                self._followed[self._thread_id].mirror.receive(_THIS_PROCESS, (entry,))
        elif isinstance(event, Ended):
            self._feed.runs -= 1


class Hub:
    """Every commit and every run's deltas come in here, and followers are given out."""

    def __init__(
        self, database: Database, settings: Settings, load: Callable[[ThreadKey], Awaitable[Thread]]
    ) -> None:
        self._relay = Relay(database)
        self._database = database
        self._load = load
        self._settings = settings
        self._feeds: dict[str, Feed] = {}
        self._followed: dict[str, _Followed] = {}
        self._by_follow: dict[str, _Followed] = {}
        self._by_owner: Counter[str] = Counter()
        self._draining = False
        self._followers = 0
        self.readers = Readers(settings)

    async def relay_forever(self) -> None:
        await asyncio.gather(
            repeat("relaying to followers", self._send, TICK_SECONDS),
            repeat("reading for followers", self._receive, TICK_SECONDS),
            repeat("checking followed threads", self._check, CHECK_SECONDS),
            repeat("renewing follows", self._relay.renew, FOLLOW_SECONDS / 4),
        )

    def committed(self, before: Thread, after: Thread) -> None:
        if after.progress.deleted and not after.holds_unknown:
            after = Thread(key=after.key, now=after.now)
        self._add(after.key.id, Commit(before, after))

    def subscriber(self, key: ThreadKey, lease: str) -> Subscriber:
        """For a run that has just taken its thread."""
        return _RunSubscriber(self._add(key.id, Said(lease, Holding())), self._followed, key.id, lease)

    async def follow(self, key: ThreadKey, commits: int) -> Follower:
        """Follow a thread from no earlier than its commit of this number. The caller must `leave`."""
        self._admit(key.owner)
        if key.id not in self._followed:
            self._followed[key.id] = _Followed(Mirror(key))
            self._reload(self._followed[key.id])
        follower = Follower(self._followed[key.id].mirror)
        follower.mirror.followers.add(follower)
        self._by_owner[key.owner] += 1
        self._followers += 1
        try:
            await self._catch_up(follower, commits)
        except BaseException:
            self.leave(follower)
            raise
        return follower

    def leave(self, follower: Follower) -> None:
        mirror, owner = follower.mirror, follower.mirror.key.owner
        if follower not in mirror.followers:
            return
        mirror.followers.remove(follower)
        self._followers -= 1
        self._by_owner[owner] -= 1
        if not self._by_owner[owner]:
            del self._by_owner[owner]
        if not mirror.followers:
            self._unfollow(self._followed.pop(mirror.key.id))

    def drain(self) -> None:
        """Refuse new followers, and ask the others to leave once their thread is idle."""
        self._draining = True
        for follower in self._all_followers():
            follower.draining = True
            follower.wake()

    def dismiss(self) -> None:
        """End every follower's stream."""
        for follower in self._all_followers():
            follower.closed = True
            follower.wake()

    async def aclose(self) -> None:
        """After the chores have stopped. Other processes get the last commits, and stop sending to this one."""
        for follower in self._all_followers():
            self.leave(follower)
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(JOIN_SECONDS):
                await self._send()
                await self._relay.register()
        self._draining = False

    def _all_followers(self) -> list[Follower]:
        return [follower for followed in self._followed.values() for follower in followed.mirror.followers]

    def _admit(self, owner: str) -> None:
        settings = self._settings
        most = settings.max_followers_per_user or (
            _FOLLOWERS_PER_AUTHENTICATED_USER if settings.authenticates else settings.max_followers
        )
        if self._draining:
            raise Unavailable("The server is shutting down. Send the request again.")
        if self._followers >= settings.max_followers:
            raise Unavailable(
                f"The server is at its limit of {settings.max_followers} followers (PAUSEPOINT_MAX_FOLLOWERS). "
                "Try again shortly."
            )
        if self._by_owner[owner] >= most:
            raise Overloaded(
                f"You have {most} streams that follow a thread (PAUSEPOINT_MAX_FOLLOWERS_PER_USER). Close one."
            )

    async def _catch_up(self, follower: Follower, commits: int) -> None:
        mirror = follower.mirror
        try:
            async with asyncio.timeout(self._settings.database_timeout + JOIN_SECONDS):
                await mirror.ready.wait()
        except TimeoutError:
            raise Unavailable("The database is unavailable. Send the same request again shortly.") from None
        # Another process's last commit may still be on its way.
        deadline = time.monotonic() + 2 * CHECK_SECONDS + JOIN_SECONDS
        while mirror.thread.progress.commits < commits and time.monotonic() < deadline:
            await asyncio.sleep(TICK_SECONDS / 4)

    def _add(self, thread_id: str, entry: Entry) -> Feed:
        feed = self._feeds.get(thread_id) or self._feeds.setdefault(thread_id, Feed())
        feed.recent.append(entry)
        if followed := self._followed.get(thread_id):
            followed.mirror.receive(_THIS_PROCESS, (entry,))
        return feed

    def _reload(self, followed: _Followed) -> None:
        """Under a new follow, so that every sender begins again with the text so far."""
        mirror = followed.mirror
        self._unfollow(followed)
        followed.follow, followed.received = self._relay.add(mirror.key.id), {}
        self._by_follow[followed.follow] = followed
        mirror.clear()
        if feed := self._feeds.get(mirror.key.id):
            mirror.receive(_THIS_PROCESS, feed.earlier() + feed.recent)
        followed.loading = asyncio.create_task(self._fill(mirror))

    def _unfollow(self, followed: _Followed) -> None:
        if followed.loading:
            followed.loading.cancel()
            self._relay.remove(followed.follow)
            del self._by_follow[followed.follow]

    async def _fill(self, mirror: Mirror) -> None:
        """If this fails, the mirror stays unready, and the next check begins again."""
        with suppress(Unavailable):
            await self._relay.register()
            mirror.load(await with_repeats(self._database, await self._load(mirror.key)))
            with suppress(TimeoutError):
                async with asyncio.timeout(JOIN_SECONDS):
                    await mirror.ready.wait()
            mirror.open()

    async def _send(self) -> None:
        try:
            if self._feeds:
                await self._relay.send(self._feeds)
        finally:
            self._feeds = {thread: feed for thread, feed in self._feeds.items() if feed.runs or feed.recent}

    async def _receive(self) -> None:
        await self._relay.register()
        for batch in await self._relay.receive() if self._followed else ():
            followed = self._by_follow.get(batch.follow)
            if followed is None:
                continue
            if batch.seq == followed.received.get(batch.sender, 0):
                followed.received[batch.sender] = batch.seq + 1
                followed.mirror.receive(batch.sender, entries.decode(batch.data))
            else:
                self._reload(followed)

    async def _check(self) -> None:
        """Load a thread again if its mirror differed from it at two checks, and has not moved between them."""
        stored = await self._relay.revisions() if self._followed else {}
        for followed in self._followed.values():
            mirror, doubted = followed.mirror, followed.doubted
            agrees = mirror.ready.is_set() and stored.get(followed.follow) == mirror.thread.revision
            followed.doubted = None if agrees else mirror.thread
            if followed.doubted is doubted is not None and followed.loading and followed.loading.done():
                self._reload(followed)
