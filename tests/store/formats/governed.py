"""The agents behind 0002-governed.json, which has policies, a grant, a halt, keys and an erasure."""

from decimal import Decimal

from pausepoint import Agent, Allow, Ask, OutcomeUnknown, RunContext, Stage, Toolbox, tool
from pausepoint.testing import ScriptedModel
from tests.production.bank import respond

SETTINGS = {"admin_role": "admin", "max_grant_seconds": 10**9}


def rules(ctx, args):
    amount = Decimal(args["amount"])
    if amount < 5:
        return Allow("Small.")
    facts = {"basis": [args["order"], 1], "details": {"Paid": 900}}
    if amount > 500:
        return Ask(stages=[Stage(["lead"]), Stage(["finance"])], **facts)
    return Ask(["lead"], **facts)


def agents(effects):
    @tool(policy=rules)
    def refund(order: str, amount: Decimal) -> str:
        effects.append(("refund", order, amount))
        if order == "lost":
            raise OutcomeUnknown
        return "Refunded."

    @tool(requires_confirmation=True, approvers=["lead"], grantable=True)
    def tip(amount: int) -> str:
        effects.append(("tip", amount))
        return "Tipped."

    @tool(requires_confirmation=lambda ctx, args: False)
    def wire(amount: int) -> str:
        effects.append(("wire", amount))
        return "Wired."

    @tool(requires_confirmation=True)
    def deploy(ctx: RunContext, version: str) -> str:
        effects.append(("deploy", version, ctx.idempotency_key))
        return "Deployed."

    shop = Agent("shop", model=ScriptedModel(then=respond), tools=[refund, tip, wire], erasable=True)
    return [shop, Toolbox("box", [deploy])]
