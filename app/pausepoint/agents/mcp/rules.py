"""Who must approve each tool of a server."""

from collections.abc import Mapping
from dataclasses import replace

from pausepoint.agents.mcp.spelling import suggest
from pausepoint.agents.options import EVERY_TOOL, Rule, ToolOptions, confirmation, rule_for
from pausepoint.errors import ConfigurationError

# The rules that are about running a tool, and not about asking anyone.
_WITHOUT_A_PAUSE = {"timeout", "concurrent"}


class Rulebook:
    """Rules by tool, all checked when it is made. Its errors begin with `where`."""

    def __init__(self, rules: Mapping[str, Rule], where: str) -> None:
        self._rules = dict(rules)
        self._where = where
        for name, rule in rules.items():
            if not isinstance(rule, Mapping):
                raise self._mistake(name, 'must be a mapping, such as {"approvers": ["finance"]}.')
            for key in rule.keys() - Rule.__annotations__.keys():
                raise self._mistake(name, f"{key!r} is not a rule. {suggest(key, Rule.__annotations__)}")
        self._confirmations = {name: self._confirmation(name) for name in [EVERY_TOOL, *rules]}

    @property
    def names(self) -> list[str]:
        return [name for name in self._rules if name != EVERY_TOOL]

    def options(self, name: str, *, allowed: bool, timeout: float | None) -> ToolOptions:
        """`timeout` applies if the rules give none."""
        asks = self._confirmations.get(name, self._confirmations[EVERY_TOOL])
        timeout = asks.timeout or timeout
        if not allowed:
            return replace(asks, timeout=timeout)
        if unused := sorted(self._rules.get(name, {}).keys() - _WITHOUT_A_PAUSE):
            raise self._mistake(
                name,
                f"the tool is in allow, so nobody is asked. Take it out of allow, or remove {unused[0]}.",
            )
        return ToolOptions(timeout=timeout, concurrent=asks.concurrent)

    def _confirmation(self, name: str) -> ToolOptions:
        try:
            return confirmation(rule_for(self._rules, name))
        except ConfigurationError as error:
            raise self._mistake(name, f"{error}.") from None

    def _mistake(self, name: str, problem: str) -> ConfigurationError:
        shown = name if name.replace("-", "_").isidentifier() else f'"{ascii(name)[1:-1]}"'
        return ConfigurationError(f"{self._where}.{shown}: {problem}")
