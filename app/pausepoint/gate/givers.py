"""Ending a grant once its giver turns up without the role that let them give it."""

import asyncio
import math
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from pausepoint.agents.roster import Roster
from pausepoint.audit.ledger import Ledger
from pausepoint.core.actions import GrantEnded
from pausepoint.core.rules import User
from pausepoint.errors import Unavailable
from pausepoint.gate.tasks import repeat
from pausepoint.policy.grants import Grant
from pausepoint.store import chap, grants
from pausepoint.store.database import Database

_REMEMBERED = 10_000
_AGAIN_SECONDS = 2.0
# A request that needs no database must not wait long for one that is away.
_PATIENCE_SECONDS = 1.0
_AT_ONCE = 500


class _Token(NamedTuple):
    """All that matters here of what a request said about its sender."""

    user_id: str
    roles: frozenset[str]
    times: tuple[tuple[str, float], ...]


class Givers:
    """Hears of every authenticated request.

    A token's first request waits while its user's grants are checked. Later ones cost no read: they are only
    noted, and checked together every few seconds, since an older token may have given a grant meanwhile.
    """

    def __init__(self, roster: Roster, database: Database, ledger: Ledger) -> None:
        self._roster = roster
        self._database = database
        self._ledger = ledger
        self._checked: dict[_Token, None] = {}
        # With when each was last seen, by `time.monotonic`.
        self._noted: dict[_Token, float] = {}

    async def see(self, user: User) -> None:
        token = _Token(user.id, user.roles, tuple(user.token_times.items()))
        self._noted[token] = seen_at = time.monotonic()
        if token in self._checked:
            return
        self._checked[token] = None
        if len(self._checked) > _REMEMBERED:
            del self._checked[next(iter(self._checked))]
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._check({token: seen_at})

    async def check_forever(self) -> None:
        await repeat("checking grants' givers", self.check_noted, _AGAIN_SECONDS)

    async def check_noted(self) -> None:
        noted = list(self._noted.items())
        for start in range(0, len(noted), _AT_ONCE):
            await self._check(dict(noted[start : start + _AT_ONCE]))

    async def _check(self, seen: Mapping[_Token, float]) -> None:
        database = self._database
        if lapsed := await database.read(partial(self._lapsed, seen=seen)):
            await database.write(partial(self._end, lapsed=lapsed))
        # Only now, so that what an outage has kept from being checked is checked after it.
        for token, seen_at in seen.items():
            if self._noted.get(token) == seen_at:
                del self._noted[token]

    def _lapsed(self, connection: Connection, seen: Mapping[_Token, float]) -> list[Grant]:
        given = grants.given_by(connection, list(self._roster.agents), {t.user_id for t in seen})
        to_database_time = chap.now(connection) - time.monotonic() if given else 0
        return [
            grant
            for grant in given
            if any(
                token.user_id == grant.by
                and not self._has_role(token, grant)
                and is_newer(dict(token.times), seen_at + to_database_time, grant)
                for token, seen_at in seen.items()
            )
        ]

    def _has_role(self, token: _Token, grant: Grant) -> bool:
        """A grant that owners give for their own calls rests on their access to the agent."""
        if grant.approvers:
            return not any(
                token.roles.isdisjoint(needed) for needed in (grant.approvers, grant.access) if needed
            )
        return self._roster.agent(grant.agent).admits(User(token.user_id, token.roles))

    def _end(self, connection: Connection, lapsed: Collection[Grant]) -> None:
        # Grants and then logs, each in the order in which every transaction locks them.
        ids = sorted(grant.terms.id for grant in lapsed)
        standing = [grant for grant_id in ids if (grant := grants.lock(connection, grant_id))]
        for grant in sorted(standing, key=lambda grant: grant.agent):
            grants.remove(connection, grant.terms.id)
            ended = GrantEnded(grant_id=grant.terms.id, tool=grant.tool, reason="role_lost")
            self._ledger.record_action(connection, grant.agent, ended, chap.now(connection))


def is_newer(times: Mapping[str, float], seen_at: float, grant: Grant) -> bool:
    """Whether a token with these times is later than the one that gave the grant.

    Tokens count whole seconds, and one from the same second is taken as later: a person is then asked again.
    """
    given = grant.terms.token_times
    if "iat" in times:
        return times["iat"] >= given.get("iat", math.floor(grant.created_at))
    if "exp" in times and "exp" in given:
        return times["exp"] >= given["exp"]
    # With no times, as from `authenticate=`, the roles are those of the moment.
    return seen_at >= grant.created_at
