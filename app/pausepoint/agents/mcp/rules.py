"""Who must approve each tool of a server."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from pausepoint.agents.mcp.spelling import suggest
from pausepoint.agents.tool import Policy, Predicate, make_rules
from pausepoint.errors import ConfigurationError
from pausepoint.pauses.call import Kind

EVERY_TOOL = "*"


class Rule(TypedDict, total=False):
    approvers: Sequence[str]
    quorum: int
    expires_in: float | None
    message: str | None
    timeout: float | None
    when: Predicate | None


class Rulebook:
    """Rules by tool. A tool's own override those for every tool key by key, so a message drops no approvers."""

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

    def policy(self, name: str, *, allowed: bool, timeout: float | None) -> Policy:
        """`timeout` applies if the rules give none."""
        asks = self._confirmations.get(name, self._confirmations[EVERY_TOOL])
        timeout = asks.timeout or timeout
        if not allowed:
            return Policy(
                kind=asks.kind,
                predicate=asks.predicate,
                message=asks.message,
                rules=asks.rules,
                timeout=timeout,
            )
        if unused := sorted(self._rules.get(name, {}).keys() - {"timeout"}):
            raise self._mistake(
                name,
                f"the tool is in allow, so nobody is asked. Take it out of allow, or remove {unused[0]}.",
            )
        return Policy(timeout=timeout)

    def _confirmation(self, name: str) -> Policy:
        rule: Rule = {**self._rules.get(EVERY_TOOL, {}), **self._rules.get(name, {})}
        when, message = rule.get("when"), rule.get("message")
        if not (when is None or callable(when)):
            raise self._mistake(name, "when must be a function (ctx, args).")
        if not (message is None or isinstance(message, str)):
            raise self._mistake(name, "message must be a string.")
        try:
            rules = make_rules(rule.get("approvers", ()), rule.get("quorum", 1), rule.get("expires_in"))
            return Policy(
                kind=Kind.CONFIRMATION,
                predicate=when,
                message=message,
                rules=rules,
                timeout=rule.get("timeout"),
            )
        except ConfigurationError as error:
            raise self._mistake(name, f"{error}.") from None
        except TypeError:
            raise self._mistake(
                name, "approvers is a list, and expires_in and timeout are seconds."
            ) from None

    def _mistake(self, name: str, problem: str) -> ConfigurationError:
        shown = name if name.replace("-", "_").isidentifier() else f'"{ascii(name)[1:-1]}"'
        return ConfigurationError(f"{self._where}.{shown}: {problem}")
