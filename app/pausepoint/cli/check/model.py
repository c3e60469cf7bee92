"""`pausepoint check --model`: one small real request to each model, with a tool."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing

from pausepoint import jsonvalue
from pausepoint.agents.agent import Agent, BaseAgent
from pausepoint.cli.text import visible
from pausepoint.engines.catalog import Catalog
from pausepoint.engines.loop import ServedModel
from pausepoint.engines.response import Response
from pausepoint.errors import ConfigurationError, ModelError
from pausepoint.models.choice import NO_MODEL
from pausepoint.models.offline import OfflineModel
from pausepoint.models.protocol import Closeable, Prompt, ToolSpec
from pausepoint.settings import Settings

_TOOL = ToolSpec(
    "send_greeting",
    "Send a greeting to someone.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)
_PROMPT = Prompt(
    system="Use the tool to do what the user asks.",
    messages=[{"id": "check", "role": "user", "content": "Send a greeting to Ada."}],
    tools=[_TOOL],
)


def check_models(agents: Sequence[BaseAgent], settings: Settings) -> int:
    """Checks the agents' models, or with no agents the one of the settings. Returns the exit code."""
    if not (agents or settings.model):
        raise ConfigurationError(f"There is no model to check. {NO_MODEL}.")
    catalog = Catalog(agents or [Agent("check")], settings)
    models = [served for served in catalog.models.values() if not isinstance(served.model, OfflineModel)]
    if not models:
        print("No agent here uses a language model.")
    distinct = {id(served): served for served in models}
    return 0 if all(asyncio.run(_check_each(list(distinct.values())))) else 1


async def _check_each(models: list[ServedModel]) -> list[bool]:
    results = []
    for served in models:
        print(f"Asking {visible(repr(served.model).strip('<>'))} to call a tool...", flush=True)
        works, verdict = await _verdict(served)
        print(visible(verdict), flush=True)
        results.append(works)
    return results


async def _verdict(served: ServedModel) -> tuple[bool, str]:
    """Whether the model calls the tool, and a sentence that says so or why not. No tool runs."""
    response = Response(served.settings, "msg", frozenset(), hold_text=True)
    started = time.monotonic()
    try:
        async with aclosing(response.read(served.model.stream(_PROMPT))) as outputs:
            async for _ in outputs:
                pass
    except ModelError as error:
        return False, f"It does not work. {error}"
    finally:
        if isinstance(served.model, Closeable):
            await served.model.aclose()
    if any(draft.name == _TOOL.name and _has_name(draft.pieces) for draft in response.drafts.values()):
        seconds = time.monotonic() - started
        return True, f"It works: the provider took the key, and the model called the tool in {seconds:.1f} s."
    if response.cut_because:
        problem = f"the model did not finish: {response.cut_because}"
    elif response.drafts:
        problem = "the model's call was not the one asked for. It may be too small to use tools"
    else:
        problem = (
            "the model answered without calling the tool. Choose one that supports tools; "
            "llama.cpp needs --jinja, and vLLM --enable-auto-tool-choice"
        )
    return False, f"The provider and the key work, but {problem}."


def _has_name(arguments: list[str]) -> bool:
    try:
        return isinstance(jsonvalue.loads("".join(arguments))["name"], str)
    except (ValueError, LookupError, TypeError):
        return False
