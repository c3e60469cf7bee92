"""CHAP's names for our agents, people and calls. Different things never share a name."""

import hashlib
import re
from functools import lru_cache
from urllib.parse import quote, unquote

SERVICE = "service:pausepoint"

# A name is part of a primary key, and PostgreSQL limits the size of those.
_MAX_LENGTH = 400
_UNFIT_FOR_WORKSPACE = re.compile(r"[^A-Za-z0-9_-]")


def workspace(agent: str) -> str:
    slug = _UNFIT_FOR_WORKSPACE.sub("_", agent[:_MAX_LENGTH])
    # A changed name gets "--" and a hash. So does any name that holds "--", so that the two kinds never meet.
    return f"wsp_{agent}" if agent and slug == agent and "--" not in agent else f"wsp_{slug}--{_hash(agent)}"


def agent(name: str) -> str:
    return f"agent:{_escaped(name)}"


def tools(agent_name: str, tool: str | None) -> str:
    """What a halt pauses: one of an agent's tools, or all of them."""
    return f"{agent(agent_name)}#{'*' if tool is None else _escaped(tool)}"


def restored(agent_name: str) -> str:
    """What a restore's halt pauses. No tool has this name, since a tool's "*" is escaped."""
    return f"{tools(agent_name, None)}restored"


def human(user_id: str) -> str:
    return f"human:{_escaped(user_id)}"


def user_id(participant: str) -> str | None:
    """The user behind a participant, if it is a person."""
    scheme, _, name = participant.partition(":")
    return unquote(name) if scheme == "human" else None


def task(our_id: str) -> str:
    """The task of a pause, a call or a grant."""
    return f"tsk_{our_id.rpartition('_')[2]}"


@lru_cache(maxsize=1024)
def _escaped(name: str) -> str:
    escaped = quote(name, safe="@|+:/=", errors="surrogatepass")
    # A long name is cut and hashed. Percent-encoding never writes "%-", so this can equal no other name.
    return escaped if 0 < len(escaped) <= _MAX_LENGTH else f"{escaped[:64]}%-{_hash(name)}"


def _hash(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
