"""What the server offers, and how it is doing."""

from importlib.metadata import version

from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import Response

from pausepoint.agents.agent import Agent, BaseAgent
from pausepoint.agui.emitter import PROTOCOL_VERSION
from pausepoint.errors import Unavailable
from pausepoint.http.deps import App, Caller, json_response
from pausepoint.jsonvalue import JsonObject
from pausepoint.pauses.views import present
from pausepoint.store import inbox
from pausepoint.store.database import ping

router = APIRouter(tags=["discovery"])


@router.get("/status")
async def status() -> dict[str, str]:
    return {"status": "available"}


@router.get("/health")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/ready")
async def ready(app: App) -> dict[str, str]:
    """The database answers, and the server is not draining."""
    if app.draining:
        raise Unavailable("The server is shutting down.")
    await app.database.read(ping)
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
async def metrics(app: App) -> Response:
    """Prometheus metrics of this process."""
    try:
        open_pauses = await app.database.read(inbox.count_open)
    except Unavailable:
        open_pauses = None
    return Response(app.metrics.render(open_pauses), media_type=CONTENT_TYPE_LATEST)


@router.get("/config")
async def config(request: Request, user: Caller, app: App) -> Response:
    """The agents, and who the server takes the caller for."""
    root = request.scope.get("root_path", "")
    agents = [
        {"name": agent.name, "description": agent.description, "url": f"{root}/{agent.name}/agui"}
        for agent in app.catalog.agents.values()
    ]
    return json_response(
        {
            "version": version("pausepoint"),
            "protocolVersion": PROTOCOL_VERSION,
            "authentication": app.settings.authenticates,
            "user": {"id": user.id, "roles": sorted(user.roles)},
            "agents": agents,
        }
    )


@router.get("/{agent}/capabilities")
async def capabilities(agent: str, user: Caller, app: App) -> Response:
    """The agent's AG-UI `AgentCapabilities`."""
    return json_response(await _capabilities(app.catalog.agent(agent)))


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
            "metadata": {"pausepoint": present(kind=tool.policy.kind)},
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
