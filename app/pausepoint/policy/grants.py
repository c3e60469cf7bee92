"""Grants: standing approvals with an expiry, and perhaps conditions, a number of uses and a budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

from pausepoint import jsonvalue
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.pauses.call import Call, GrantTerms, PolicyResult
from pausepoint.pauses.lifecycle import Status
from pausepoint.pauses.thread import ThreadKey
from pausepoint.pauses.views import present, timestamp
from pausepoint.policy import conditions
from pausepoint.policy.conditions import Comparison

# Every later call of the tool is tested against the terms, and they go into a record.
_MAX_TERMS_BYTES = 20_000
_MAX_BUDGET = 10**18


@dataclass(frozen=True, slots=True, kw_only=True)
class Grant:
    """A grant as it is stored, with what has been spent of it."""

    terms: GrantTerms
    agent: str
    owner: str
    owner_name: str | None = None
    member_path: tuple[str, ...]
    tool: str
    # Of the tool's parameters. Terms that name an argument say nothing about a tool that has changed.
    fingerprint: str | None
    approvers: tuple[str, ...]
    by: str
    by_name: str | None = None
    created_at: float
    used: int = 0
    # By budgeted argument, as exact fractions.
    spent: dict[str, str] = field(default_factory=dict)

    @classmethod
    def made_with(cls, key: ThreadKey, call: Call) -> Self:
        """The grant that came with this call's approval."""
        decision = call.decision
        assert decision is not None and decision.grant is not None
        return cls(
            terms=decision.grant,
            agent=key.agent,
            owner=key.owner,
            owner_name=call.owner_name,
            member_path=call.member_path,
            tool=call.name,
            fingerprint=call.tool.fingerprint,
            approvers=call.rules.first_approvers,
            by=decision.by,
            by_name=decision.name,
            created_at=decision.at,
        )

    @property
    def expires_at(self) -> float:
        return self.created_at + self.terms.expires_in

    def covers(self, call: Call, now: float) -> bool:
        """Whether the grant lets this call run. The caller has checked the thread's owner and agent."""
        if not (now < self.expires_at and is_like(call, self.member_path, self.tool, self.approvers)):
            return False
        uses_left = self.terms.uses is None or self.used < self.terms.uses
        same_tool = call.tool.fingerprint == self.fingerprint
        return uses_left and same_tool and fits(self.terms, call.arguments, self.spent)

    def spend(self, call: Call) -> Self:
        spent = {
            name: str(Fraction(self.spent.get(name, 0)) + _exact(conditions.value_at(call.arguments, path)))
            for name, path, _ in _budgets(self.terms)
        }
        return replace(self, used=self.used + 1, spent=spent)


def is_like(call: Call, member_path: tuple[str, ...], tool: str, approvers: Iterable[str]) -> bool:
    """Whether a grant for this tool, from these approvers, could stand in for the call's one approval."""
    rules = call.rules
    same = (call.member_path, call.name, set(rules.first_approvers)) == (member_path, tool, set(approvers))
    return same and rules.grantable and rules.single_approval


def fits(terms: GrantTerms, arguments: JsonObject, spent: dict[str, str]) -> bool:
    """Every test must hold, and every budgeted amount be a number that is not negative and fits what is left."""
    if not all(comparison.holds(arguments) for comparison in _comparisons(terms)):
        return False
    for name, path, budget in _budgets(terms):
        amount = conditions.value_at(arguments, path)
        if conditions.type_of(amount) != "number":
            return False
        if not 0 <= _exact(amount) <= _exact(budget) - Fraction(spent.get(name, 0)):
            return False
    return True


def use(grants: Sequence[Grant], calls: Iterable[Call], now: float) -> list[Call]:
    """The calls, with each pause that a grant covers turned into a claim. The commit spends the grants."""
    left = sorted(grants, key=lambda grant: grant.expires_at)
    result = []
    for call in calls:
        covering = (n for n, grant in enumerate(left) if call.grantable and grant.covers(call, now))
        if (n := next(covering, None)) is not None:
            grant = left[n] = left[n].spend(call)
            asked = call.policy or PolicyResult(outcome="asked", rules=call.rules)
            granted = replace(asked, outcome="granted", grant_id=grant.terms.id, granted_by=grant.by)
            call = replace(call, status=Status.CLAIMED, policy=granted, pause=None, pause_id=None)
        result.append(call)
    return result


def check_terms(terms: GrantTerms, call: Call, max_seconds: float) -> None:
    """Raises `InvalidValue` for terms that could not mean what their giver thinks."""
    if terms.expires_in > max_seconds:
        raise InvalidValue(
            f"grant.expiresIn: at most {max_seconds:,.0f} seconds (PAUSEPOINT_MAX_GRANT_SECONDS)"
        )
    if len(jsonvalue.encode([terms.when, terms.budget])) > _MAX_TERMS_BYTES:
        raise InvalidValue(f"grant: its terms must fit in {_MAX_TERMS_BYTES:,} bytes")
    for path, operand in conditions.leaves(terms.when):
        where = ".".join(("grant.when", *path))
        if len(path) < 2 or path[-1] not in conditions.TESTS:
            raise InvalidValue(
                f'{where}: write {{"amount": {{"at_most": 50}}}}; the tests are {", ".join(conditions.TESTS)}'
            )
        if problem := conditions.problem(path[-1], operand):
            raise InvalidValue(f"{where}: {problem.rstrip('.')}")
        if not _has_argument(call, path[:-1]):
            raise InvalidValue(f"{where}: {call.name} has no such argument")
        value = conditions.value_at(call.final_arguments, path[:-1])
        if value is not None and Comparison(path[:-1], path[-1], operand).holds(call.final_arguments) is None:
            raise InvalidValue(
                f"{where}: this argument is of another JSON type, so the test could never hold"
            )
    for name, path, budget in _budgets(terms):
        if conditions.type_of(budget) != "number" or not 0 < budget < _MAX_BUDGET:
            raise InvalidValue(f"grant.budget.{name}: must be a number above 0, and below 1e18")
        if not _has_argument(call, path):
            raise InvalidValue(f"grant.budget.{name}: {call.name} has no such argument")
        if conditions.type_of(conditions.value_at(call.final_arguments, path)) not in ("number", None):
            raise InvalidValue(f"grant.budget.{name}: this argument is not a JSON number")


def view(grant: Grant) -> JsonObject:
    terms = grant.terms
    left = {name: _exact(budget) - Fraction(grant.spent.get(name, 0)) for name, _, budget in _budgets(terms)}
    return present(
        id=terms.id,
        agent=grant.agent,
        tool=grant.tool,
        member="/".join(grant.member_path) or None,
        owner=grant.owner,
        ownerName=grant.owner_name,
        by=grant.by,
        byName=grant.by_name,
        approvers=list(grant.approvers),
        createdAt=timestamp(grant.created_at),
        expiresAt=timestamp(grant.expires_at),
        when=terms.when,
        uses=terms.uses,
        used=grant.used,
        usesLeft=None if terms.uses is None else terms.uses - grant.used,
        budget={name: budget for name, _, budget in _budgets(terms)},
        budgetLeft={name: int(n) if n.denominator == 1 else float(n) for name, n in left.items()},
    )


def _comparisons(terms: GrantTerms) -> list[Comparison]:
    return [Comparison(path[:-1], path[-1], operand) for path, operand in conditions.leaves(terms.when)]


def _budgets(terms: GrantTerms) -> list[tuple[str, tuple[str, ...], Json]]:
    return [(".".join(path), path, budget) for path, budget in conditions.leaves(terms.budget)]


def _exact(number: float) -> Fraction:
    """The number as it is written in JSON, so that 0.1 three times is 0.3."""
    return Fraction(repr(number))


def _has_argument(call: Call, path: tuple[str, ...]) -> bool:
    """Whether the call gives this argument, or its tool has such a parameter and the call left it out."""
    schema = (call.pause and call.pause.response_schema) or {}
    parameters = conditions.value_at(schema, ("properties", "editedArgs", "properties")) or {}
    if conditions.value_at(call.final_arguments, path) is not None:
        return True
    return path[0] in parameters and call.final_arguments.get(path[0]) is None
