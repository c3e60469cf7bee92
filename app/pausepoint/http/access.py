"""Which agents a user may use, audit or administer. Without authentication, the one user may do it all."""

from typing import Annotated

from fastapi import Depends

from pausepoint.agents.agent import BaseAgent
from pausepoint.errors import Forbidden, NotFound
from pausepoint.http.deps import App, Caller
from pausepoint.pauses.call import User
from pausepoint.runs.runtime import Runtime


def may_use(app: Runtime, user: User, agent: BaseAgent) -> bool:
    return not app.settings.authenticates or agent.admits(user)


def may_audit(app: Runtime, user: User, agent: BaseAgent) -> bool:
    return not app.settings.authenticates or not user.roles.isdisjoint(agent.auditors or ("auditor",))


def is_admin(app: Runtime, user: User) -> bool:
    return not app.settings.authenticates or app.settings.admin_role in user.roles


def no_such_agent(name: str) -> NotFound:
    """The one answer for an agent that is missing and for one that is hidden, so that neither gives itself away."""
    return NotFound(f"There is no agent named {name[:80]!r}. GET /config lists the agents.")


def open_agent(app: Runtime, user: User, name: str) -> BaseAgent:
    """The agent, if the user may use it."""
    agent = app.catalog.agents.get(name)
    if agent is None or not may_use(app, user, agent):
        raise no_such_agent(name)
    return agent


def audited_agent(app: Runtime, user: User, name: str | None) -> BaseAgent:
    """The agent, if the user may read its log. With no name, the first whose log they may read."""
    for agent in app.catalog.agents.values():
        if (not name or name == agent.name) and may_audit(app, user, agent):
            return agent
    roles = open_agent(app, user, name).auditors if name else None
    raise Forbidden(f"This needs the role {' or '.join(sorted(roles or ['auditor']))}.")


async def _open_agent(agent: str, user: Caller, app: App) -> BaseAgent:
    return open_agent(app, user, agent)


async def _admin(user: Caller, app: App) -> User:
    if is_admin(app, user):
        return user
    role = app.settings.admin_role
    raise Forbidden(
        f"This needs the role {role}." if role else "Nobody is an admin until PAUSEPOINT_ADMIN_ROLE is set."
    )


# For a route with `{agent}` in its path.
OpenAgent = Annotated[BaseAgent, Depends(_open_agent)]
Admin = Annotated[User, Depends(_admin)]
