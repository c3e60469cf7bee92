"""The agents' records, for auditors."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Query, Request
from starlette.responses import Response

from pausepoint.audit import names
from pausepoint.audit.chain import AgentChain, Head
from pausepoint.audit.log import Log, Tally
from pausepoint.audit.records import Filter, RecordStatus
from pausepoint.audit.verify import verify
from pausepoint.errors import InvalidRequest
from pausepoint.http.deps import App, Caller, at_most, json_response, require_role

T = TypeVar("T")

router = APIRouter(prefix="/api/audit", tags=["audit"])

# `seq` is a 32-bit column.
_MAX_SEQ = 2**31 - 2


class _Shared:
    """What the routes of one app have in common."""

    def __init__(self) -> None:
        # One of each at a time, so that reading whole logs never takes the threads and the CPU from runs.
        self.verifying = asyncio.Lock()
        self.counting = asyncio.Lock()
        self.tallies = defaultdict[str, Tally](Tally)


class _Audit:
    def __init__(self, app: App, agent: str, shared: _Shared) -> None:
        self.app = app
        self.agent = agent
        self.shared = shared

    async def read(self, work: Callable[[Log], T]) -> T:
        return await asyncio.to_thread(lambda: work(Log(self.app.database, names.workspace(self.agent))))


async def _audit(
    request: Request,
    user: Caller,
    app: App,
    agent: Annotated[str | None, Query(description="By default, the first agent")] = None,
) -> _Audit:
    require_role(app, user, "auditor")
    if not hasattr(request.app.state, "audit"):
        request.app.state.audit = _Shared()
    name = app.catalog.agent(agent).name if agent else next(iter(app.catalog.agents))
    return _Audit(app, name, request.app.state.audit)


Audit = Annotated[_Audit, Depends(_audit)]


@router.get("")
async def list_entries(
    audit: Audit,
    after: Annotated[int, Query(ge=-1, le=_MAX_SEQ, description="The last `seq` already read")] = -1,
    limit: Annotated[int, Query(ge=1), at_most(1000)] = 100,
) -> Response:
    """CHAP entries, oldest first."""
    entries = await audit.read(lambda log: list(log.entries(after=after, before=after + 1 + limit)))
    return json_response({"entries": entries})


@router.get("/verify")
async def verify_log(
    audit: Audit,
    count: Annotated[int | None, Query(ge=0, description="From an earlier verification")] = None,
    head: Annotated[str | None, Query(pattern="^sha256:[0-9a-f]{64}$", description="From the same")] = None,
) -> Response:
    """Check the whole chain, its signatures, and that it agrees with the stored pauses."""
    if (count is None) != (head is None):
        raise InvalidRequest("Give count and head together, as an earlier verification returned them.")
    earlier = None if count is None or head is None else Head(count, head)
    key = audit.app.ledger.public_key
    chain = AgentChain(earlier, [key] if key else [])
    async with audit.shared.verifying:
        result = await audit.read(lambda log: verify(log, audit.agent, chain))
    return json_response(result)


@router.get("/records")
async def list_records(
    audit: Audit,
    before: Annotated[int | None, Query(ge=0, description="`next` from the page before")] = None,
    limit: Annotated[int, Query(ge=1), at_most(200)] = 50,
    tool: str | None = None,
    user: Annotated[str | None, Query(description="The thread's owner, or anyone who decided")] = None,
    status: RecordStatus | None = None,
) -> Response:
    """The entries folded into one record for each call, newest first."""
    wanted = Filter(tool=tool or None, user=user or None, status=status)
    found = await audit.read(lambda log: list(islice(log.records(wanted, before), limit + 1)))
    following = found[limit - 1].seq if len(found) > limit else None
    return json_response({"records": found[:limit], "next": following})


@router.get("/stats")
async def count_decisions(audit: Audit) -> Response:
    """How many decisions approved, edited and rejected each tool's calls."""
    async with audit.shared.counting:
        return json_response({"tools": await audit.read(audit.shared.tallies[audit.agent].count)})
