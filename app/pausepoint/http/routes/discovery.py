"""What the server offers, and how it is doing."""

import hmac

from fastapi import APIRouter, Depends, Request
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import PlainTextResponse, Response

from pausepoint.agents.agent import Agent, BaseAgent
from pausepoint.agents.toolbox import Toolbox
from pausepoint.agui.emitter import PROTOCOL_VERSION
from pausepoint.core.views import present
from pausepoint.errors import Forbidden, Unauthorized, Unavailable
from pausepoint.http.access import OpenAgent, is_admin, may_audit, may_use
from pausepoint.http.deps import App, Caller, caller_of, json_response
from pausepoint.http.shapes import REFUSAL, Shape
from pausepoint.jsonvalue import JsonObject
from pausepoint.release import version
from pausepoint.store import inbox

router = APIRouter(tags=["discovery"], responses=REFUSAL)


class Probe(Shape):
    status: str


class Person(Shape):
    id: str
    name: str | None = None
    roles: list[str]


class ToolboxSummary(Shape):
    name: str
    description: str


class AgentSummary(ToolboxSummary):
    url: str
    """Where its runs are posted."""


class Config(Shape):
    version: str
    protocol_version: str
    """Of AG-UI."""
    authentication: bool
    user: Person
    roles_claims: list[str]
    """The claims in which the user's roles were looked for."""
    admin: bool
    agents: list[AgentSummary]
    toolboxes: list[ToolboxSummary]
    auditable: list[str]
    """The agents and toolboxes whose logs the user may read."""
    administered: list[str]
    """Those that the user may halt."""
    max_grant_seconds: int
    """The longest that a grant may last."""


class Capabilities(Shape):
    """The sections of AG-UI's `AgentCapabilities` that are filled in."""

    identity: JsonObject
    transport: JsonObject
    state: JsonObject
    human_in_the_loop: JsonObject
    tools: JsonObject | None = None
    output: JsonObject | None = None
    multi_agent: JsonObject | None = None
    reasoning: JsonObject | None = None
    execution: JsonObject | None = None


@router.get("/status")
async def status() -> Probe:
    """The server answers."""
    return Probe(status="available")


@router.get("/health")
async def health() -> Probe:
    """The process is alive."""
    return Probe(status="ok")


@router.get("/ready")
async def ready(app: App) -> Probe:
    """A decision could be recorded, the background tasks are alive, and the server is not draining."""
    if app.draining:
        raise Unavailable("The server is shutting down.")
    if app.failing:
        raise Unavailable(f"A background task has died: {app.failing}. The server's log says why.")
    await app.database.check()
    return Probe(status="ready")


async def _may_scrape(request: Request, app: App) -> None:
    """The metrics name every agent, closed ones included. A token that is set is needed without authentication too."""
    if token := app.settings.metrics_token:
        scheme, _, sent = request.headers.get("authorization", "").partition(" ")
        wanted = token.get_secret_value().strip().encode()
        if scheme.lower() == "bearer" and hmac.compare_digest(sent.strip().encode("latin-1"), wanted):
            return
        if not app.settings.authenticates:
            raise Unauthorized("Send PAUSEPOINT_METRICS_TOKEN in the header Authorization: Bearer <token>.")
    needed = "The metrics need PAUSEPOINT_METRICS_TOKEN, or an admin's token."
    try:
        user = await caller_of(request)
    except Unauthorized as error:
        raise Unauthorized(f"{needed} {error}") from None
    if not is_admin(app, user):
        raise Forbidden(needed)


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[Depends(_may_scrape)])
async def metrics(app: App) -> Response:
    """Prometheus metrics of this process. With authentication on, for the metrics' token or an admin."""
    try:
        open_pauses = await app.database.read(inbox.count_open)
    except Unavailable:
        open_pauses = None
    return Response(app.metrics.render(open_pauses), media_type=CONTENT_TYPE_LATEST)


@router.get("/config", response_model=Config)
async def config(request: Request, user: Caller, app: App) -> Response:
    """The agents that are open to the caller, and who the server takes the caller for."""
    root, settings = request.scope.get("root_path", ""), app.settings
    served = app.catalog.agents.values()
    usable = [agent for agent in served if may_use(user, agent)]
    admin = is_admin(app, user)
    return json_response(
        {
            "version": version(),
            "protocolVersion": PROTOCOL_VERSION,
            "authentication": settings.authenticates,
            "user": present(id=user.id, name=user.name, roles=sorted(user.roles)),
            "rolesClaims": settings.jwt_roles_claim if settings.checks_tokens else [],
            "admin": admin,
            "agents": [
                {"name": agent.name, "description": agent.description, "url": f"{root}/{agent.name}/agui"}
                for agent in usable
                if not isinstance(agent, Toolbox)
            ],
            "toolboxes": [
                {"name": agent.name, "description": agent.description}
                for agent in usable
                if isinstance(agent, Toolbox)
            ],
            "auditable": [agent.name for agent in served if may_audit(user, agent)],
            "administered": [agent.name for agent in served if admin],
            "maxGrantSeconds": settings.max_grant_seconds,
        }
    )


@router.get("/{agent}/capabilities", response_model=Capabilities)
async def capabilities(agent: OpenAgent) -> Response:
    """The agent's AG-UI `AgentCapabilities`."""
    return json_response(await _capabilities(agent))


async def _capabilities(agent: BaseAgent) -> JsonObject:
    common = {
        "identity": present(name=agent.name, type="pausepoint", description=agent.description or None),
        "transport": {"streaming": True},
        "state": {"snapshots": True, "deltas": True, "persistentState": True},
        "humanInTheLoop": dict.fromkeys(("supported", "approvals", "feedback", "interrupts"), True),
    }
    if not isinstance(agent, Agent):
        return common
    tools = [
        {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "metadata": {"pausepoint": present(kind=tool.options.kind)},
        }
        for tool in (await agent.current_tools()).values()
    ]
    members = [{"name": member.name, "description": member.description} for member in agent.members.values()]
    return common | {
        "humanInTheLoop": common["humanInTheLoop"] | {"approveWithEdits": True},
        "tools": {"supported": True, "items": tools, "parallelCalls": True, "clientProvided": True},
        "output": {"structuredOutput": agent.output is not None},
        "multiAgent": {"supported": bool(members), "delegation": bool(members), "subagents": members},
        "reasoning": {"supported": True, "streaming": True},
        "execution": {"maxIterations": agent.max_steps},
    }
