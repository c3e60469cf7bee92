"""A remote agent, as users declare it."""

from collections.abc import Iterable, Mapping
from typing import Any

from pausepoint import jsonvalue
from pausepoint.agents.tool import make_rules
from pausepoint.engines.protocol import Engine, EngineAgent
from pausepoint.engines.remote.engine import RemoteEngine
from pausepoint.engines.remote.link import Link
from pausepoint.engines.remote.policy import Policy
from pausepoint.engines.remote.proposals import RemoteSignature
from pausepoint.errors import ConfigurationError
from pausepoint.pauses.call import Call, Rules
from pausepoint.pauses.resolver import Signature

_RULES = ("approvers", "quorum", "expires_in")
# LangGraph resumes with the first and skips a node with the second, in either spelling. The last is ours to set.
_RESERVED_PROPS = ("command", "nodename", "userid")


class RemoteAgent(EngineAgent):
    """Another AG-UI server, whose pauses are decided and recorded here. docs/remote.md describes each argument."""

    def __init__(
        self,
        name: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        confirm: Iterable[str] = (),
        rules: Mapping[str, Mapping[str, Any]] | None = None,
        description: str = "",
        timeout: float = 300,
        external: Iterable[str] = (),
        forward_props: Iterable[str] = (),
        forward_state: bool = True,
        access: Iterable[str] | None = None,
        auditors: Iterable[str] | None = None,
        erasable: bool = False,
    ) -> None:
        super().__init__(name, description, access=access, auditors=auditors, erasable=erasable)
        self.url = url
        self.forward_state = forward_state
        try:
            self.confirm = _names("confirm", confirm)
            self.external = _names("external", external)
            self.forward_props = _names("forward_props", forward_props)
            self.rules = {tool: _rules(tool, given) for tool, given in _table("rules", rules).items()}
            self._check(timeout, _table("headers", headers))
            self._link = Link(url, headers or {}, timeout)
        except ConfigurationError as error:
            raise ConfigurationError(f"Agent {name}: {error}.") from None
        self.address = self._link.address
        self._policy = Policy(
            confirm=self.confirm,
            external=self.external,
            rules=self.rules,
            forward_props=self.forward_props,
            forward_state=forward_state,
            fingerprint=jsonvalue.fingerprint(self.address),
        )

    async def signature(self, call: Call) -> Signature | None:
        return RemoteSignature(call) if call.tool.fingerprint == self._policy.fingerprint else None

    def engine(self) -> Engine:
        return RemoteEngine(self._link, self._policy)

    def _check(self, timeout: float, headers: Mapping[str, Any]) -> None:
        _require(isinstance(self.url, str), "url must be a string")
        _require(all(isinstance(value, str) for value in headers.values()), "each header must be a string")
        _require(_is_number(timeout) and 0 < timeout < 1e9, "timeout must be a positive number of seconds")
        _require(isinstance(self.forward_state, bool), "forward_state must be true or false")
        for tool in self.external:
            _require(
                tool not in self.confirm and tool not in self.rules,
                f"the client runs {tool}, so it can be neither in confirm nor in rules",
            )
        for key in self.forward_props:
            _require(
                key.replace("_", "").lower() not in _RESERVED_PROPS,
                f"forward_props cannot have {key}: a client could get past a pause with it, or pose as another user",
            )


def _names(option: str, given: Iterable[str]) -> tuple[str, ...]:
    problem = f"{option} must be a list of names"
    _require(isinstance(given, Iterable) and not isinstance(given, str | Mapping), problem)
    names = tuple(given)
    _require(all(isinstance(name, str) and name for name in names), problem)
    return names


def _table(option: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    valid = given is None or (isinstance(given, Mapping) and all(isinstance(key, str) for key in given))
    _require(valid, f"{option} must map names to values")
    return given or {}


def _rules(tool: str, given: Mapping[str, Any]) -> Rules:
    given = _table(f"the rules of {tool}", given)
    for key in given:
        _require(key in _RULES, f"the rules of {tool} have {key!r}, but take only {', '.join(_RULES)}")
    try:
        _require(
            isinstance(given.get("approvers", ()), str | list | tuple), "approvers must be a list of roles"
        )
        _require(
            given.get("expires_in") is None or _is_number(given["expires_in"]),
            "expires_in must be a positive number of seconds",
        )
        return make_rules(**given)
    except ConfigurationError as error:
        raise ConfigurationError(f"in the rules of {tool}, {error}") from None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ConfigurationError(problem)
