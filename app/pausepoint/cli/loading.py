"""Finding the agents that a command names."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from dotenv import load_dotenv

from pausepoint.agents.agent import Agent, BaseAgent
from pausepoint.errors import ConfigurationError
from pausepoint.settings import Settings


def export_dotenv() -> None:
    """Put `.env` in the environment, where users' own code looks for it."""
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except UnicodeEncodeError:
        raise ConfigurationError(
            ".env has a character that this locale cannot hold. Set PYTHONUTF8=1, or use a UTF-8 locale."
        ) from None


def load_agents(target: str | None, settings: Settings) -> list[BaseAgent]:
    """Every agent in a file or a module, in the order of their declaration; with no target, the demo's."""
    agents = _declared(target, settings)
    settings.check_variables()
    return agents


def _declared(target: str | None, settings: Settings) -> list[BaseAgent]:
    if not target:
        from pausepoint.demo import demo_agents

        return demo_agents(settings)
    if target.lower().endswith(".toml"):
        from pausepoint import config

        agents = config.load(target, settings)
    else:
        agents = _declared_in_python(target)
    # In Python, members have to be declared before their leader, who is the one meant to answer at /agui.
    members = {member for agent in agents if isinstance(agent, Agent) for member in agent.members.values()}
    return sorted(agents, key=lambda agent: agent in members)


def _declared_in_python(target: str) -> list[BaseAgent]:
    module = _import_file(Path(target)) if target.endswith(".py") else _import_module(target)
    groups = (value if isinstance(value, list | tuple) else [value] for value in vars(module).values())
    agents = list({item: None for group in groups for item in group if isinstance(item, BaseAgent)})
    if not agents:
        raise ConfigurationError(f"{target} declares no agent. Assign one to a name: support = Agent(...)")
    return agents


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise ConfigurationError(f"There is no file {path}.")
    # As `python FILE` does, so that the file can import its neighbours.
    sys.path.insert(0, str(path.resolve().parent))
    name = f"{path.stem}_agents" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    missing = ConfigurationError(f"{name} is not a .py file, a .toml file or a module that can be imported.")
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise
