"""A policy: small refunds are automatic, a missing order is refused, and the rest wait for the right people."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pausepoint import Agent, Allow, Ask, Deny, RunContext, Stage, tool
from pausepoint.demo.rules import Money
from pausepoint.models import OfflineModel, Prompt, Reply, Rule, call

_REFUND = r"\brefund\s+(\d{1,9}(?:\.\d\d?)?)\s+(?:on|for|of)\s+(?:order\s+)?(\w+)"


@dataclass
class Order:
    item: str
    paid: Decimal
    refunded: Decimal = Decimal(0)


@asynccontextmanager
async def open_shop() -> AsyncIterator[dict[str, Order]]:
    """What this yields is `ctx.deps`. A real shop would yield its database's pool."""
    yield {
        "A1": Order("Kettle", Decimal(60)),
        "B2": Order("Armchair", Decimal(480)),
        "C3": Order("Piano", Decimal(4200)),
    }


def build(offline: bool, authenticates: bool) -> Agent:
    """Without authentication there is one user and nobody has a role, so that user decides it all."""

    async def refund_rules(ctx: RunContext, args: dict[str, Any]) -> Allow | Deny | Ask:
        order, amount = ctx.deps.get(args["order"]), args["amount"]
        if order is None:
            return Deny(f"There is no such order. The demo has {', '.join(ctx.deps)}.")
        if amount > order.paid - order.refunded:
            return Deny(f"Only {order.paid - order.refunded} is left to refund.")
        # Refunds of one order share a basis, so they run one at a time. Other orders do not wait for them.
        basis = {"order": args["order"], "refunded": order.refunded}
        if amount < 20:
            return Allow("Under 20.", basis=basis)
        details = {"Item": order.item, "Paid": order.paid, "Refunded so far": order.refunded}
        facts: dict[str, Any] = {"details": details, "basis": basis}
        if amount <= 500:
            return Ask(["lead"] if authenticates else [], grantable=True, message="Pay this refund?", **facts)
        if not authenticates:
            return Ask(
                message="Pay this refund? With sign-in, a lead and then finance would decide.", **facts
            )
        stages = [Stage(["lead"], escalate_after=3600, escalate_to=["manager"]), Stage(["finance"])]
        return Ask(stages=stages, message="Pay this large refund?", **facts)

    @tool(policy=refund_rules)
    async def refund(ctx: RunContext, order: str, amount: Money) -> str:
        """Refund some or all of an order."""
        ctx.deps[order].refunded += amount
        return f"Refunded {amount} on {order}. The demo pays no real money."

    # The same rule three times, so that the model's help lists an example for each of the policy's answers.
    examples = ["refund 15 on A1", "refund 120 on B2", "refund 900 on C3"]
    rules = [Rule(_REFUND, _propose, example) for example in examples]
    return Agent(
        name="shop",
        description="Refunds under a policy. Say: refund 15 on A1, refund 120 on B2, or refund 900 on C3.",
        instructions="Refund orders when you are asked to. Call the tool at once: the server asks whom it must.",
        model=OfflineModel(rules) if offline else None,
        tools=[refund],
        lifespan=open_shop,
    )


def _propose(match: re.Match[str], prompt: Prompt) -> Reply:
    asked = match.re.findall(match.string)
    return [call("refund", order=order.upper(), amount=Decimal(amount)) for amount, order in asked]
